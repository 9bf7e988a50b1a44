#!/bin/sh
# Prints the path of the program that the checks try: RINGTRACE_BIN, or else a fresh release build.
set -eu
[ -z "${RINGTRACE_BIN:-}" ] || exec realpath "$RINGTRACE_BIN"
cd "$(dirname "$0")/.."
cargo build --locked --quiet --release -p ringtrace-cli >&2
realpath "${CARGO_TARGET_DIR:-target}/release/ringtrace"
