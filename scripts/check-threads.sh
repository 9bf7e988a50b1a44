#!/bin/sh
# Runs the runtime's tests under ThreadSanitizer. Usage: scripts/check-threads.sh [ARGUMENTS OF cargo test]
# The standard library must be rebuilt for it, which takes its source and a few minutes.
set -eu
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}/thread-sanitizer"
host=$(rustc -vV | sed -n 's/^host: //p')

if [ ! -d "$(rustc --print sysroot)/lib/rustlib/src" ] && ! rustup component add rust-src; then
    # conda-forge has the same source. Cargo is pointed to it, so the toolchain stays as it is.
    source=$CARGO_TARGET_DIR/rust-src
    version=$(rustc -vV | sed -n 's/^release: //p')
    [ -d "$source/lib/rustlib/src" ] ||
        micromamba create --quiet --yes --no-deps --prefix "$source" --channel conda-forge "rust-src=$version"
    export __CARGO_TESTS_ONLY_SRC_ROOT="$source/lib/rustlib/src/rust/library"
fi

# The loom models are left out: their threads are coroutines, and loom checks their orderings itself.
# So are the tests of the format, which use one thread and would take very long.
# shellcheck disable=SC2046
[ $# -gt 0 ] || set -- --lib $(cargo metadata --locked --no-deps --format-version 1 | jq -r '
    .packages[] | select(.name == "ringtrace").targets[] | select(.kind == ["test"] and .name != "loom" and .name != "format") |
    "--test=" + .name')

export RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=thread CARGO_PROFILE_DEV_DEBUG=line-tables-only
# Forked children start threads, and one test asks for too much memory. The sanitizer refuses both by default.
export TSAN_OPTIONS="die_after_fork=0 allocator_may_return_null=1 ${TSAN_OPTIONS:-}"
timeout 3600 cargo test --locked -Zbuild-std --target "$host" -p ringtrace --features tracing --no-fail-fast "$@"
