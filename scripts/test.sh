#!/bin/sh
# Installs what the tests need, then checks formatting and lints, and runs every test.
set -eu
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
# Incremental state costs time and gigabytes, and a fresh checkout has no use for it.
[ -z "${CI:-}" ] || export CARGO_INCREMENTAL=0

start=$(date +%s)
step() {
    printf '\n== %s (at %s s)\n' "$1" "$(($(date +%s) - start))"
}

# Downloads and tests leave the processors partly idle, so one job at a time runs beside them.
side_log=$(mktemp)
trap 'wait; rm -f "$side_log"' EXIT
start_beside() {
    "$1" > "$side_log" 2>&1 &
    side_job=$!
}
finish_beside() {
    status=0
    wait "$side_job" || status=$?
    cat "$side_log"
    return $status
}

packages_and_their_lints() {
    step "packages"
    scripts/need.sh mono-devel mono-utils libmono-profiler mono-runtime-boehm g++ clang valgrind \
        libjemalloc2 libmimalloc2.0 lcov libxml2-utils chromium sqlite3 binutils bsdutils gzip \
        bubblewrap man-db git gdb nunit-console libnunit-cil-dev pkg-config
    command -v python3 >/dev/null && python3 -c 'import ensurepip' 2>/dev/null || scripts/need.sh python3 python3-venv
    command -v npm >/dev/null || scripts/need.sh nodejs npm

    step "lints of JavaScript and Python"
    scripts/lint-web.sh
    scripts/lint-python.sh
}

other_builds() {
    # First, since it builds in a folder of its own and so leaves the tests free to start.
    step "instructions for an enter and a leave"
    nice scripts/count-instructions.sh

    step "lints of the benchmark"
    nice cargo clippy --locked --manifest-path benches/peers/Cargo.toml -- -D warnings

    step "with tracing compiled out"
    nice cargo test --locked --workspace --features tracing,off --test rust_off \
        --config profile.dev.package.ringtrace.opt-level=0

    step "lints of the back end of macOS and Windows, whose tests scripts/check-platforms.sh runs"
    nice cargo clippy --locked -p ringtrace --features tracing,unstable-portable -- -D warnings
}

# The fuzz targets are built with it, so it cannot wait for the other packages.
scripts/need.sh g++
start_beside packages_and_their_lints

step "formatting"
for package in . benches/peers; do
    cargo fmt --manifest-path $package/Cargo.toml --all --check
done

step "lints"
cargo clippy --locked --workspace --all-targets --features tracing -- -D warnings
cargo clippy --locked -p ringtrace --features off,tracing -- -D warnings
# The shared library is built with this setting. Given this way, it has no dependency checked anew.
cargo clippy --locked -p ringtrace -p ringtrace-hooks -- --cfg ringtrace_library -D warnings
RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps -p ringtrace --features tracing

step "building the tests and the fuzz targets"
cargo build --locked --workspace --features tracing --bins --tests
finish_beside

step "tests, loom models and doc tests"
start_beside other_builds
cargo test --locked --workspace --features tracing --no-fail-fast

step "Debian's programs, plainly and under each mode"
RINGTRACE_BIN=$CARGO_TARGET_DIR/debug/ringtrace scripts/check-programs.sh quick
finish_beside

step "all passed"
