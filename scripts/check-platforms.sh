#!/bin/sh
# Checks the platforms other than x86-64 Linux with glibc, from one that is. It installs what it needs.
# Usage: scripts/check-platforms.sh [types] [wasm] [static] [off] [portable] [windows] [arm]
# On a real Arm, macOS or Windows machine: scripts/check-platforms.sh here
set -eu
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
runtime_tests="--lib --test session --test allocator --test allocator_missing --test rust_front_end --test released"

# These need no patching, perf events, ptrace, seccomp or robust futexes, so they pass under qemu too.
whole_tests_for_arm() {
    "$@" --test-threads 3 $(grep -v '^#' tests/everywhere/tests-for-arm.txt)
}

# Builds `everywhere` for a target, and sets `built` to its folder.
build_for() {
    target=$1
    shift
    rustup --quiet target add "$target"
    cargo build --quiet --locked --target "$target" -p ringtrace-everywhere "$@"
    built=$CARGO_TARGET_DIR/$target/debug
}

# Checks a command for `everywhere`, with this machine's own `ringtrace`.
check_recording() {
    python3 tests/everywhere/verify.py "$1" "$(scripts/program.sh)"
}

lint_for() {
    target=$1
    shift
    rustup --quiet target add "$target"
    # The setting spares us a C compiler for the target.
    cargo clippy --quiet --locked --target "$target" --config "target.$target.zstd.rustc-link-lib=[]" "$@" -- -D warnings
}

types() {
    for system in aarch64-apple-darwin x86_64-apple-darwin x86_64-pc-windows-msvc aarch64-unknown-linux-gnu; do
        lint_for $system -p ringtrace-cli -p ringtrace-everywhere
    done
    for system in wasm32-unknown-unknown i686-unknown-linux-gnu aarch64-apple-darwin x86_64-pc-windows-msvc; do
        lint_for $system -p ringtrace --features tracing
        lint_for $system -p ringtrace --features tracing,off
    done
}

wasm() {
    command -v node >/dev/null || scripts/need.sh nodejs
    build_for wasm32-wasip1
    timeout 60 node --no-warnings -e '
        const system = new (require("wasi").WASI)({ version: "preview1" });
        const module = new WebAssembly.Module(require("fs").readFileSync(process.argv[1]));
        system.start(new WebAssembly.Instance(module, { wasi_snapshot_preview1: system.wasiImport }));
    ' "$built/everywhere.wasm" | grep 'records only on 64-bit'
}

static() {
    scripts/need.sh musl-tools
    build_for x86_64-unknown-linux-musl
    check_recording "$built/everywhere"
    build_for x86_64-unknown-linux-gnu --config 'target.x86_64-unknown-linux-gnu.rustflags=["-Ctarget-feature=+crt-static"]'
    check_recording "$built/everywhere"
}

off() {
    for features in ringtrace/tracing ringtrace/off; do
        cargo build --quiet --locked --release -p ringtrace-everywhere --features $features
        # `count_allocations` works on, and reads a flag of the thread's.
        found=$(nm --demangle "$CARGO_TARGET_DIR/release/everywhere" | grep -v 'Recorder::current::VALUE' |
            grep -cE 'ringtrace::(drain|recorder|interner|shared|sys|unwind|current|session::(lifecycle|state))|ZSTD_') || true
        echo "$features: $found symbols of the runtime"
        case $features-$found in */tracing-0 | */off-[1-9]*) exit 1 ;; esac
    done
}

# The back end of macOS and Windows, on Linux.
portable() {
    cargo test --quiet --locked -p ringtrace --features tracing,unstable-portable $runtime_tests
}

windows() {
    scripts/need.sh gcc-mingw-w64-x86-64-win32 wine wine64
    export WINEPREFIX="$CARGO_TARGET_DIR/wine" WINEDEBUG=-all CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER="timeout 600 wine"
    [ -d "$WINEPREFIX" ] || timeout 300 wine wineboot --init
    x86_64-w64-mingw32-gcc -shared tests/everywhere/bcryptprimitives.c -ladvapi32 \
        -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
    build_for x86_64-pc-windows-gnu -p ringtrace-cli
    python3 tests/everywhere/verify.py "wine $built/everywhere.exe" "wine $built/ringtrace.exe"
    cargo test --quiet --locked --target "$target" -p ringtrace --features tracing $runtime_tests
}

arm() {
    scripts/on-arm.sh true
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="timeout 1800 $PWD/scripts/on-arm.sh"
    build_for aarch64-unknown-linux-gnu -p ringtrace-cli
    scripts/on-arm.sh python3 tests/everywhere/verify.py "$built/everywhere" "$built/ringtrace"
    echo "Left out: the test of recycled rings. It measures the process's memory, and qemu keeps some for each ended thread."
    cargo test --quiet --locked --target "$target" -p ringtrace --features tracing $runtime_tests -- --skip rings_are_recycled
    whole_tests_for_arm cargo test --quiet --locked --target "$target" -p ringtrace-cli --test whole --
}

here() {
    cargo test --locked -p ringtrace --features tracing $runtime_tests
    cargo install --locked --path crates/cli --root target/installed
    cargo build --locked -p ringtrace-everywhere
    # As Python spells it, which differs on Windows.
    folder=$(python3 -c 'import pathlib; print(pathlib.Path.cwd().as_posix())')
    python3 tests/everywhere/verify.py "'$folder/target/debug/everywhere'" "'$folder/target/installed/bin/ringtrace'"
    [ "$(uname -sm)" = "Linux aarch64" ] || return 0
    scripts/need.sh mono-devel mono-utils libmono-profiler g++ clang libjemalloc2 libmimalloc2.0
    whole_tests_for_arm cargo test --locked -p ringtrace-cli --test whole --
}

[ $# -gt 0 ] || set -- types wasm static off portable windows arm
for check in "$@"; do
    case $check in
    types | wasm | static | off | portable | windows | arm | here)
        echo "== $check"
        $check
        ;;
    *) echo "unknown check: $check" >&2 && exit 2 ;;
    esac
done
