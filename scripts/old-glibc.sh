#!/bin/sh
# Prints a folder that holds the oldest glibc that the tarball runs on, as the root of a system. It comes from conda-forge.
set -eu
command -v micromamba >/dev/null || { echo "micromamba is needed, to fetch an old glibc" >&2 && exit 2; }
prefix=$(realpath -m "${CARGO_TARGET_DIR:-$(dirname "$0")/../target}/old-glibc")
root=$prefix/$(uname -m)-conda-linux-gnu/sysroot
if [ ! -e "$root/lib64/libgcc_s.so.1" ]; then
    platform=$(uname -m | sed s/x86_//)
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "sysroot_linux-$platform=2.28" libgcc >&2
    cp "$prefix/lib/libgcc_s.so.1" "$root/lib64"
fi
echo "$root"
