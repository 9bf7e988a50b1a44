#!/bin/sh
# Compiles the ringtrace crate with the oldest direct dependencies that its manifests allow, and then with
# zstd-safe 7.2.1, which fails to compile if anything turns on its `experimental` feature.
set -eu
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}/oldest"
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R --parents Cargo.toml build.rs README.md docs/rust.md src crates/macros crates/trace "$copy"
cd "$copy"
# A user's project has neither our tests nor what they depend on.
sed -i 's/, "fuzz".*]/]/; /^\[dev-dependencies\]/,/^$/d; /^\[\[/,/^$/d; /^\[profile\.dev\.package/,/^$/d' Cargo.toml crates/*/Cargo.toml
RUSTC_BOOTSTRAP=1 timeout 600 cargo generate-lockfile --quiet -Z direct-minimal-versions
timeout 1800 cargo check --quiet --locked --features tracing
timeout 600 cargo update --quiet zstd-safe --precise 7.2.1
timeout 1800 cargo check --quiet --locked --features tracing
echo "ok  the oldest dependencies compile"
