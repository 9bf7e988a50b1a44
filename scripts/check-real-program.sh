#!/bin/sh
# Traces the Lua interpreter and checks every function's call count against uftrace's.
# Needs gcc, uftrace, jq, and cargo to fetch Lua's source.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
ringtrace=$("$root/scripts/program.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cargo init --quiet --vcs none --lib --name fetch
cargo add --quiet lua-src@=551.1.1
manifest=$(cargo metadata --quiet --format-version 1 | jq -r '.packages[] | select(.name == "lua-src") | .manifest_path')
source=$(echo "$(dirname "$manifest")"/lua-5.4.*)

cat >main.c <<'END'
#include "lauxlib.h"
#include "lualib.h"

int main(void) {
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    int failed = luaL_dofile(lua, "work.lua");
    lua_close(lua);
    return failed;
}
END
# Errors and coroutines both go through longjmp.
cat >work.lua <<'END'
local words = {}
for i = 1, 20000 do words[i] = string.format("%05d", i * 7919 % 20011) end
table.sort(words)
local sum = 0
for number in coroutine.wrap(function() for _, word in ipairs(words) do coroutine.yield(tonumber(word)) end end) do
  if not pcall(function() assert(number % 10 ~= 0) end) then sum = sum + number end
end
print(sum, #table.concat(words):gsub("00", "-"))
END
# Lua's hashes and caches follow the time and addresses; these settings make every run the same.
gcc -O1 -finstrument-functions -no-pie -fno-pie -I"$source" '-Dluai_makeseed(L)=1' '-Dl_randomizePivot()=1' \
    -DSTRCACHE_N=1 -DSTRCACHE_M=1 main.c "$source"/*.c -lm -o lua

timeout 300 "$ringtrace" record -o lua.rtrace -- ./lua >ours.out
# uftrace follows longjmp only if it also records calls into libraries, which are left out below.
timeout 300 uftrace record --no-event ./lua >theirs.out
cmp ours.out theirs.out
"$ringtrace" report --strict --json lua.rtrace >report.json
jq -r '.methods[] | "\(.name) \(.calls)"' report.json | sort >ours
nm --defined-only lua >defined
uftrace dump | awk '
    NR == FNR { is_defined[$3] = 1; next }
    $3 == "[entry]" { sub(/\(.*/, "", $4); calls[$4]++ }
    END { for (name in calls) if (name in is_defined) print name, calls[name] }' defined - | sort >theirs
diff ours theirs
awk '{ calls += $2 } END { print NR " functions and " calls " calls agree"; exit NR < 100 }' ours
