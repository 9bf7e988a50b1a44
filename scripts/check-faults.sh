#!/bin/sh
# The long forms of the fault tests, and those that need a quiet machine or user namespaces.
# Usage: scripts/check-faults.sh [stress] [lag] [shm] [crowd]
# Needs gcc and jq. `stress` takes a quarter of an hour, and 10 GB in TMPDIR.
set -eu
cd "$(dirname "$0")/.."
programs=$PWD/crates/cli/tests/programs
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

calls() {
    "$ringtrace" report --json --only methods "$work/trace.rtrace" 2>/dev/null |
        jq -s --arg name "$1" '[.[].methods[] | select(.name == $name) | .calls] | add // 0'
}

[ $# -gt 0 ] || set -- stress lag shm crowd
for check in "$@"; do
    case $check in
    stress)
        STRESS_KILLS=1000 STRESS_EVENTS=10000000000 cargo test --locked --release -p ringtrace-cli \
            --test whole faults::stress -- --nocapture --test-threads 1
        ;;
    lag)
        ringtrace=$(scripts/program.sh)
        library=$("$ringtrace" lib-dir)/libringtrace.so
        cc -O2 -finstrument-functions "$programs/faults/beat.c" -o "$work/beat"
        for beats in $(seq 3 3 300); do
            rm -f "$work/trace.rtrace"
            { timeout 60 env LD_PRELOAD="$library" RINGTRACE="output=$work/trace.rtrace" "$work/beat" "$beats"; } \
                2>/dev/null || true
            echo $((beats - $(calls beat)))
        done | sort -n | awk '{ lost[NR] = $1 } END {
            print "without record, " NR " kills lost the last " lost[NR / 2] " ms (median) and " lost[NR] " ms (worst)"
            exit lost[NR] > 100 }'
        ;;
    shm)
        ringtrace=$(scripts/program.sh)
        cc -finstrument-functions "$programs/cases/flood.c" -o "$work/flood"
        # shellcheck disable=SC2016
        timeout 120 unshare --map-root-user --mount sh -ec 'mount -t tmpfs -o size=4k none /dev/shm; exec "$@"' sh \
            "$ringtrace" record -o "$work/trace.rtrace" -- "$work/flood" 5000000 9 || [ $? = 137 ]
        [ "$(calls work)" = 5000000 ]
        echo "with 4 KiB of /dev/shm, all 5,000,000 calls of a killed program are in its trace"
        ;;
    crowd)
        ringtrace=$(scripts/program.sh)
        cc -O1 -finstrument-functions -pthread "$programs/harm/tree.c" -o "$work/tree"
        # crowd LIMIT COUNT: all are alive at once. Sets `idle` to the clock ticks that `record` uses in 5 s of that.
        crowd() {
            rm -f "$work/crowd" "$work/said"
            (cd "$work" && exec sh -c "ulimit $1; exec timeout 600 '$ringtrace' record -q -- ./tree crowd $2" > said) &
            until [ -s "$work/said" ]; do kill -0 $! && sleep 0.1; done
            record=$(tr -d ' ' < "/proc/$!/task/$!/children")
            used() { awk '{ print $14 + $15 }' "/proc/$record/stat"; }
            sleep 2 && before=$(used) && sleep 5 && idle=$(($(used) - before))
            peak=$(awk '/VmHWM/ { print int($2 / 1024) }' "/proc/$record/status")
            touch "$work/crowd" && wait $!
            "$ringtrace" report --strict "$work/trace.rtrace" > /dev/null
            [ "$(calls early) $(calls late)" = "$2 $2" ]
            echo "ulimit $1: all $2 processes are recorded; record takes $peak MiB, and $((idle * 2)) thousandths of a core while they sleep"
        }
        crowd "-n 1024" 5000
        crowd "-v 4000000" 40
        crowd "-n 1024" 200
        [ "$idle" -lt 10 ]
        ;;
    *)
        echo "unknown check: $check" >&2
        exit 2
        ;;
    esac
done
