#!/bin/sh
# Compares the calls that --patch counts with callgrind's, function by function, on Lua, SQLite and jaq.
# It also says how many of the functions that run are patched, and how many with all their exits.
set -eu
cd "$(dirname "$0")/.."
scripts/need.sh valgrind jq binutils
ringtrace=$(scripts/program.sh)
programs=$(scripts/real-programs.sh)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$programs"/work.* .

# Every list has a function's address and a number. A stripped copy has its functions named by address.
ours() {
    timeout 600 "$ringtrace" record --quiet --patch "$@" >ours.out
    cmp ours.out theirs.out
    "$ringtrace" report --strict --json --only methods trace.rtrace |
        jq -r '.methods[] | select(.calls > 0) | "\(.name | sub(".*\\+"; "")) \(.calls) \(.timed_calls)"' | sort
}

check() {
    name=$1
    shift
    cp "$programs/$name" .
    timeout 3000 valgrind -q --tool=callgrind --dump-instr=yes --compress-pos=no --compress-strings=no \
        --callgrind-out-file=callgrind.out "./$name" "$@" >theirs.out
    # To callgrind, a jump to a cold part is a call. The C runtime's few helpers have no size, and no unwind table.
    # jaq splits and hashes its environment, to which each tool adds variables of its own.
    nm --defined-only --print-size "$name" | grep -v -e memchr_aligned -e hash_bytes_medium |
        awk 'NF == 4 && $3 ~ /[tTW]/ && $4 !~ /\.cold/ && $4 != "_start" { sub(/^0*/, "0x", $1); print $1 }' >functions
    awk -F '[= ]' -v file="$work/$name" '
        NR == FNR { is_function[$1] = 1; next }
        $1 == "ob" { caller = callee = $2 }
        $1 == "cob" { callee = $2 }
        $1 == "calls" { if (callee == file && $3 in is_function) calls[$3] += $2; callee = caller }
        END { for (address in calls) printf "%s %.0f\n", address, calls[address] }' functions callgrind.out | sort >theirs
    strip "$name"
    ours -- "./$name" "$@" >timed
    ours --adaptive -- "./$name" "$@" | cut -d' ' -f1,2 >adaptive
    join theirs timed | join - adaptive | awk -v name="$name" -v running="$(wc -l <theirs)" '
        $2 != $3 || $2 != $5 { print $1 ": callgrind " $2 ", timed " $3 ", adaptive " $5; wrong++ }
        { calls += $2; timed += $4 > 0 }
        END {
            printf "%s: %d functions ran, %d were patched, and %d with all exits; %.0f calls; %d counts differ\n",
                name, running, NR, timed, calls, wrong
            exit wrong || running < 100 || NR <= running * 0.99 || timed <= running * 0.97
        }'
}

check lua work.lua
check sqlite
check jaq -n -f work.jq
