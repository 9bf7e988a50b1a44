#!/bin/sh
# Installs the committed source in each of the three ways. With each it patches a program, traces Mono and C, and serves the
# viewer: outside the checkout, with a read-only home, and if this is root, as the user nobody.
# Usage: scripts/check-install.sh [git] [crates] [tarball]
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
programs=$checkout/crates/cli/tests/programs
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
scripts/need.sh mono-devel pkg-config curl bubblewrap
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
mkdir "$scratch/home" "$scratch/work"
chmod 755 "$scratch"
chmod 555 "$scratch/home"
chmod 777 "$scratch/work"
cc -finstrument-functions "$programs/cases/flood.c" -o "$scratch/flood"
cc "$programs/cases/flood.c" -o "$scratch/plain"
mcs "$programs/cases/flood.cs" -out:"$scratch/flood.exe"

as_user() {
    set -- env -i PATH=/usr/bin:/bin HOME="$scratch/home" TMPDIR="$scratch/work" timeout 120 "$@"
    [ "$(id -u)" != 0 ] || set -- setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"
    (cd "$scratch/work" && "$@")
}

counts() {
    program=$1
    shift
    as_user "$program" record "$@" 12345
    as_user "$program" report --json --strict trace.rtrace | grep -Eq '"calls": ?12345\b'
}

traces() {
    counts "$1" -- "$scratch/flood"
    counts "$1" -- mono "$scratch/flood.exe"
    [ "$(uname -m)" != x86_64 ] || counts "$1" --patch -- "$scratch/plain"
    # shellcheck disable=SC2016
    as_user sh -ec '
        "$0" view --no-open trace.rtrace > url &
        trap "kill $!; rm url" EXIT
        until [ -s url ]; do sleep 0.1; done
        curl --silent --fail --noproxy 127.0.0.1 "$(cat url)page" | grep -q 12345' "$1"
    echo "ok: $1"
}

# In a root that has nothing but the oldest glibc: patching, allocations, and samples with their callers.
traces_on_old_glibc() {
    old=$(scripts/old-glibc.sh)
    cc -O1 -fno-inline --sysroot="$old" -B"$old/usr/lib64" -L"$old/usr/lib64" -L"$old/lib64" \
        "$programs/sampling/owners.c" -o "$scratch/owners"
    on_old() {
        timeout 120 bwrap --ro-bind "$old/lib64" /lib64 --symlink lib64 /lib --proc /proc --dev /dev --bind "$scratch" /tmp \
            --chdir /tmp/work --clearenv /tmp/tarball/bin/ringtrace "$@"
    }
    [ "$(uname -m)" = x86_64 ] && set -- --patch || set --
    on_old record -o old.rtrace "$@" --alloc --calls -- /tmp/owners 8
    on_old export old.rtrace --format folded --weight bytes -o - | grep -q 'main;allocate '
    on_old record -o old.rtrace --sample -- /tmp/owners
    on_old export old.rtrace --format folded --weight samples -o - | grep -q 'main;call'
    echo "ok: the tarball on the oldest glibc"
}

[ $# -gt 0 ] || set -- git crates tarball
for way in "$@"; do
    case $way in
    git)
        (cd "$scratch" && cargo install --locked --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)" \
            --root "$scratch/git" ringtrace-cli)
        traces "$scratch/git/bin/ringtrace"
        ;;
    crates)
        cargo package --locked --workspace --exclude ringtrace-fuzz --exclude ringtrace-everywhere --no-verify
        mkdir "$scratch/crates"
        set --
        for crate in "$CARGO_TARGET_DIR"/package/ringtrace*.crate; do
            tar -C "$scratch/crates" -xzf "$crate"
            folder=$(basename "$crate" .crate)
            case $folder in ringtrace-cli-*) cli=$folder ;; *) set -- "$@" --config "patch.crates-io.${folder%-*}.path='$scratch/crates/$folder'" ;; esac
        done
        (cd "$scratch" && cargo install "$@" --path "$scratch/crates/$cli" --root "$scratch/packaged")
        traces "$scratch/packaged/bin/ringtrace"
        ;;
    tarball)
        mkdir "$scratch/tarball"
        tar -C "$scratch/tarball" --strip-components=1 -xzf "$(scripts/release.sh)"
        traces "$scratch/tarball/bin/ringtrace"
        # shellcheck disable=SC2046
        cc examples/interpreter/*.c -o "$scratch/interpreter" \
            $(PKG_CONFIG_PATH="$scratch/tarball/lib/pkgconfig" pkg-config --cflags --libs ringtrace)
        ldd "$scratch/interpreter" | grep -q "$scratch/tarball/lib"
        traces_on_old_glibc
        ;;
    *)
        echo "unknown way: $way" >&2
        exit 2
        ;;
    esac
done
