#!/bin/sh
# Unpacks Debian packages instead of installing them, since Debian starts a server when it is installed.
# Usage: scripts/unpack.sh FOLDER PACKAGE...
set -eu
folder=$1
shift
downloads=${CARGO_TARGET_DIR:-$(dirname "$0")/../target}/packages-$1
mkdir -p "$downloads/partial" "$folder"
downloads=$(cd "$downloads" && pwd)
fetch() {
    apt-get install -qq -y --download-only --reinstall --no-install-recommends \
        -o Debug::NoLocking=1 -o APT::Sandbox::User=root -o "Dir::Cache::archives=$downloads" "$@" >/dev/null
}
fetch "$@" || { $([ "$(id -u)" = 0 ] || echo sudo) apt-get update -qq && fetch "$@"; }
for package in "$downloads"/*.deb; do dpkg-deb --extract "$package" "$folder"; done
