#!/bin/sh
# Builds a release tarball, and prints its path. It works wherever it is unpacked, on glibc 2.28 or later.
set -eu
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
old=$(scripts/old-glibc.sh)
target=$(uname -m)-unknown-linux-gnu
# The compiler would look among this machine's libraries first.
RUSTFLAGS=$(printf -- '-Clink-arg=%s ' "--sysroot=$old" "-B$old/usr/lib64" "-L$old/usr/lib64" "-L$old/lib64") \
    TARGET_CFLAGS="--sysroot=$old" cargo build --locked --release --target "$target" -p ringtrace-cli >&2
built=$CARGO_TARGET_DIR/$target/release
program=$built/ringtrace
version=$("$program" --version | cut -d' ' -f2)
name=ringtrace-$version-$(uname -m)-linux
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/$name
libraries=$(XDG_CACHE_HOME=$scratch/cache "$program" lib-dir)

install -D -t "$root/bin" "$program" "$built/cargo-ringtrace"
install -D -m 644 "$libraries/libringtrace.so" "$root/lib/libringtrace.so"
ln -s libringtrace.so "$root/lib/libmono-profiler-ringtrace.so"
install -D -m 644 "$libraries/ringtrace.h" "$root/include/ringtrace.h"
mkdir -p "$root/lib/pkgconfig" "$root/share/man/man1" "$root/share/doc/ringtrace" \
    "$root/share/bash-completion/completions" "$root/share/zsh/site-functions" "$root/share/fish/vendor_completions.d"
cat > "$root/lib/pkgconfig/ringtrace.pc" <<END
prefix=\${pcfiledir}/../..

Name: ringtrace
Description: A lock-free tracing runtime
Version: $version
Cflags: -I\${prefix}/include
Libs: -L\${prefix}/lib -Wl,-rpath,\${prefix}/lib -lringtrace
END
"$program" manual > "$root/share/man/man1/ringtrace.1"
"$program" completions bash > "$root/share/bash-completion/completions/ringtrace"
"$program" completions zsh > "$root/share/zsh/site-functions/_ringtrace"
"$program" completions fish > "$root/share/fish/vendor_completions.d/ringtrace.fish"
cp -r README.md DESIGN.md LICENSE-MIT LICENSE-APACHE docs "$root/share/doc/ringtrace"

newest=$(objdump -p "$root"/bin/* "$root/lib/libringtrace.so" | grep -o 'GLIBC_2[.0-9]*' | sort -V | tail -1)
[ "$(printf '%s\n' "$newest" GLIBC_2.28 | sort -V | tail -1)" = GLIBC_2.28 ] || { echo "it needs $newest" >&2 && exit 1; }

tar -C "$scratch" --owner=0 --group=0 --mode=go+rX -czf "$CARGO_TARGET_DIR/$name.tar.gz" "$name"
echo "$CARGO_TARGET_DIR/$name.tar.gz"
