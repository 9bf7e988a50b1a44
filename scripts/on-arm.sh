#!/bin/sh
# Runs a command on an x86-64 machine as if that were an Arm one: Arm programs start through qemu, and `cc`, `gcc`,
# `g++`, `clang` and `mono` are Arm's. It needs Linux 6.7, where a namespace can have binary formats of its own.
# Usage: scripts/on-arm.sh COMMAND...
set -eu
scripts=$(realpath "$(dirname "$0")")
root=$(realpath -m "${CARGO_TARGET_DIR:-$scripts/../target}/arm")

if [ ! -d "$root" ]; then
    "$scripts/need.sh" gcc-aarch64-linux-gnu g++-aarch64-linux-gnu clang mono-devel
    new=$root.new
    rm -rf "$new"
    mkdir -p "$new/apt/lists/partial" "$new/path"
    # An apt state of our own, so that the machine's never hears of arm64.
    set_apart="-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State=$new/apt -o Dir::Cache=$new/apt"
    # shellcheck disable=SC2086
    (cd "$new/apt" && apt-get $set_apart -o APT::Sandbox::User=root update &&
        apt-get $set_apart -o APT::Sandbox::User=root download libc6 libgcc-s1 libstdc++6 zlib1g libjemalloc2 \
            mono-runtime-sgen mono-runtime-common libmono-profiler libgssapi-krb5-2 libkrb5-3 libk5crypto3 libcom-err2 \
            libkrb5support0 libkeyutils1)
    for package in "$new"/apt/*.deb; do dpkg-deb --extract "$package" "$new/system"; done
    # Unpacked, since installing it would register qemu for the whole machine.
    "$scripts/unpack.sh" "$new/qemu" qemu-user-static
    rm -rf "$new/apt" "$new/system/etc" "$new/system/usr/share" "$new/system/usr/lib/mono"
    # These are laid over the namespace's /usr/lib, where no name of theirs is taken.
    mv "$new/system/lib" "$new/libraries"
    cp -a "$new/system/usr/lib/aarch64-linux-gnu" "$new/libraries"
    ln -s /usr/lib/mono "$new/system/usr/lib/mono"
    ln -s ../system/usr/bin/mono-sgen "$new/path/mono"
    for tool in gcc g++ as ld strip objcopy objdump nm; do ln -s "/usr/bin/aarch64-linux-gnu-$tool" "$new/path/$tool"; done
    ln -s gcc "$new/path/cc"
    ln -s g++ "$new/path/c++"
    # Its programs sign their return addresses, as those of newer distributions do.
    for tool in clang clang++; do
        printf '#!/bin/sh\nexec /usr/bin/%s --target=aarch64-linux-gnu -mbranch-protection=standard "$@"\n' $tool > "$new/path/$tool"
        chmod +x "$new/path/$tool"
    done
    mv "$new" "$root"
fi

# The start of an ELF header for Arm, and which of its bits count.
magic='\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00'
mask='\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff'
export PATH="$root/path:$PATH" MONO_CFG_DIR=/etc
# shellcheck disable=SC2016
exec unshare --user --map-root-user --mount sh -ec '
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    mount -t overlay -o "lowerdir=$0/libraries:/usr/lib" none /usr/lib
    printf %s "$1" > /proc/sys/fs/binfmt_misc/register
    shift
    exec "$@"' "$root" ":arm:M::$magic:$mask:$root/qemu/usr/bin/qemu-aarch64-static:FP" "$@"
