#!/bin/sh
# Installs what the tests need, then checks formatting and lints, and runs every test.
set -eu
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
# Incremental state costs time and gigabytes, and a fresh checkout has no use for it.
[ -z "${CI:-}" ] || export CARGO_INCREMENTAL=0

step() {
    printf '\n== %s (at %s s)\n' "$1" "$(($(date +%s) - start))"
}
start=$(date +%s)

step "packages"
scripts/need.sh mono-devel mono-utils libmono-profiler mono-runtime-boehm g++ clang valgrind \
    libjemalloc2 libmimalloc2.0 lcov libxml2-utils chromium sqlite3 binutils bsdutils gzip
command -v python3 >/dev/null && python3 -c 'import ensurepip' 2>/dev/null || scripts/need.sh python3 python3-venv
command -v npm >/dev/null || scripts/need.sh nodejs npm

step "formatting"
for package in . fuzz benches/peers; do
    cargo fmt --manifest-path $package/Cargo.toml --all --check
done

step "lints"
cargo clippy --locked --workspace --all-targets --features tracing -- -D warnings
cargo clippy --locked -p ringtrace --features off,tracing -- -D warnings
# The shared library is built with this setting. Given this way, it has no dependency checked anew.
cargo clippy --locked -p ringtrace -p ringtrace-hooks -- --cfg ringtrace_library -D warnings
cargo clippy --locked --manifest-path fuzz/Cargo.toml -- -D warnings
cargo clippy --locked --manifest-path benches/peers/Cargo.toml -- -D warnings
RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps -p ringtrace --features tracing
scripts/lint-web.sh
scripts/lint-python.sh

step "tests, loom models and doc tests"
cargo test --locked --workspace --features tracing --no-fail-fast

step "Debian's programs, plainly and under each mode"
RINGTRACE_BIN=$CARGO_TARGET_DIR/debug/ringtrace scripts/check-programs.sh quick

step "with tracing compiled out"
cargo test --locked --workspace --features tracing,off --test rust_off

step "fuzz targets"
cargo build --locked --manifest-path fuzz/Cargo.toml

step "instructions for an enter and a leave"
scripts/count-instructions.sh

step "all passed"
