#!/bin/sh
# Installs the committed source in each of the three ways, and traces Mono and C with each, outside the
# checkout, with a read-only home. As root, it traces as the user nobody.
# Usage: scripts/check-install.sh [git] [crates] [tarball]
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
programs=$checkout/crates/cli/tests/programs
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
scripts/need.sh mono-devel pkg-config
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
mkdir "$scratch/home" "$scratch/work"
chmod 755 "$scratch"
chmod 555 "$scratch/home"
chmod 777 "$scratch/work"
cc -finstrument-functions "$programs/cases/flood.c" -o "$scratch/flood"
mcs "$programs/cases/flood.cs" -out:"$scratch/flood.exe"

as_user() {
    set -- env -i PATH=/usr/bin:/bin HOME="$scratch/home" TMPDIR="$scratch/work" timeout 120 "$@"
    [ "$(id -u)" != 0 ] || set -- setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"
    (cd "$scratch/work" && "$@")
}

traces() {
    for command in "$scratch/flood" "mono $scratch/flood.exe"; do
        # shellcheck disable=SC2086
        as_user "$1" record -- $command 12345
        as_user "$1" report --json --strict trace.rtrace | grep -Eq '"calls": ?12345\b'
    done
    echo "ok: $1"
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
        cargo package --locked --workspace --exclude ringtrace-fuzz --no-verify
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
        ;;
    *)
        echo "unknown way: $way" >&2
        exit 2
        ;;
    esac
done
