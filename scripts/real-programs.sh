#!/bin/sh
# Builds three programs from crates.io as their users would, optimized and with symbols: Lua, SQLite and jaq.
# Usage: scripts/real-programs.sh [FOLDER]. It prints the folder, and keeps what is there already.
# In that folder, run `./lua work.lua`, `./sqlite` and `./jaq -n -f work.jq`.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
workloads=$root/crates/cli/tests/programs/workloads
folder=${1:-${CARGO_TARGET_DIR:-$root/target}/real-programs}
mkdir -p "$folder"
cd "$folder"
# Outside the workspace, so that cargo takes none of its settings.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [ ! -x lua ] || [ ! -x sqlite ]; then
    (cd "$work" && cargo init --quiet --vcs none --lib --name fetch &&
        cargo add --quiet lua-src@=547.1.0 libsqlite3-sys@=0.30.1 && cargo vendor --quiet >/dev/null)
    lua=$work/vendor/lua-src/lua-5.4.7 sqlite=$work/vendor/libsqlite3-sys/sqlite3
    # Lua's hashes and pivots follow the time. These settings make every run the same.
    ${CC:-cc} -O2 -g -I"$lua" -DLUA_USE_POSIX '-Dluai_makeseed(L)=1' '-Dl_randomizePivot()=1' \
        "$workloads/lua_main.c" "$lua"/*.c -lm -o lua
    ${CC:-cc} -O2 -g -I"$sqlite" "$workloads/sqlite_main.c" "$sqlite/sqlite3.c" -lm -o sqlite
fi
if [ ! -x jaq ]; then
    (cd "$work" && CARGO_PROFILE_RELEASE_STRIP=false CARGO_TARGET_DIR="$work/target" \
        cargo install --quiet --locked --no-default-features --root . jaq@2.3.0 2>"$work/said") ||
        { cat "$work/said" >&2 && exit 1; }
    cp "$work/bin/jaq" .
fi
cp "$workloads/work.lua" "$workloads/work.jq" .
pwd
