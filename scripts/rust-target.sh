#!/bin/sh
# Gets the standard library for a target, and prints the folder of a toolchain that has it.
# Usage: scripts/rust-target.sh build|check TARGET
#
# Where rustup cannot fetch it, it is built from conda-forge's rust-src, into a copy of the toolchain.
# With `check`, that is only enough for type checks.
set -eu
command=$1 target=$2
own=$(rustc --print sysroot)
copy=$(realpath -m "${CARGO_TARGET_DIR:-$(dirname "$0")/../target}/toolchain-$(rustc --version | cut -d' ' -f2)")
libraries=$copy/lib/rustlib/$target/lib
if [ -d "$libraries" ]; then
    echo "$copy"
    exit
elif [ -d "$own/lib/rustlib/$target" ] || timeout 300 rustup target add "$target" >/dev/null 2>&1; then
    echo "$own"
    exit
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if [ ! -d "$copy" ]; then
    micromamba create --quiet --yes --prefix "$scratch/source" --channel conda-forge --no-deps \
        "rust-src=$(rustc --version | cut -d' ' -f2)" >&2
    mkdir -p "$copy.new/lib/rustlib"
    cp -a "$own/bin" "$own/lib" "$copy.new"
    cp -aL "$scratch/source/lib/rustlib/src" "$copy.new/lib/rustlib"
    mv "$copy.new" "$copy"
fi
source=$copy/lib/rustlib/src/rust
export PATH="$copy/bin:$PATH" RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR="$scratch/target" CARGO_PROFILE_RELEASE_OPT_LEVEL=1
unset RUSTFLAGS
cd "$scratch"
cargo init --quiet --lib --vcs none --name empty
case $target in wasm*) crates=std,panic_abort ;; *) crates=std,panic_abort,test ;; esac
cargo "$command" --quiet --release -Zbuild-std=$crates --target "$target" >&2
mkdir -p lib/self-contained
find "target/$target" -name 'lib*.r*' ! -name 'libempty*' -exec cp -t lib {} +

# The start-up objects and C libraries that rustup's package would hold.
case $command-$target in
build-*-windows-gnu)
    for name in rsbegin rsend; do
        rustc --target "$target" --emit obj -O -o "lib/$name.o" "$source/library/rtstartup/$name.rs"
    done
    ;;
build-*-musl)
    cp -t lib/self-contained /usr/lib/*-linux-musl/*.o /usr/lib/*-linux-musl/libc.a \
        "$(dirname "$(cc -print-libgcc-file-name)")"/crt*.o
    unwind=$source/src/llvm-project/libunwind
    musl-gcc -c -O2 -fPIC -funwind-tables -w -DNDEBUG -D_LIBUNWIND_IS_NATIVE_ONLY -I"$unwind/include" -fexceptions \
        "$unwind"/src/UnwindLevel1*.c "$unwind"/src/*.S
    musl-gcc -c -O2 -fPIC -funwind-tables -w -DNDEBUG -D_LIBUNWIND_IS_NATIVE_ONLY -I"$unwind/include" -fno-exceptions \
        -fno-rtti -nostdinc++ "$unwind/src/libunwind.cpp"
    ar rc lib/self-contained/libunwind.a ./*.o
    ;;
esac
mkdir -p "$(dirname "$libraries")"
mv lib "$libraries"
echo "$copy"
