#!/bin/sh
# Checks at length that samples never abort a Mono program, and that they land where perf's do.
#
#   scripts/check-mono-samples.sh [RUNS]     # 200 runs of each case by default
#
# RINGTRACE_BIN names the program; by default it is built. MONO names another Mono.
set -eu

runs=${1:-200} mono=${MONO:-mono}
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/scripts/need.sh" mono-devel linux-perf jq
RINGTRACE_BIN=$("$root/scripts/program.sh")
LD_LIBRARY_PATH=$("$RINGTRACE_BIN" lib-dir)
export LD_LIBRARY_PATH MONO_DEBUG=no-gdb-backtrace MONO_CRASH_NOFILE=1

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mcs -warn:0 "$root/crates/cli/tests/programs/mono/Sampled.cs" -out:Sampled.exe

# repeat NAME COMMAND...
repeat() {
    name=$1 failed=0
    shift
    cd "$(mktemp -d -p .)"
    for _ in $(seq "$runs"); do
        timeout 120 "$@" >printed 2>&1 && continue
        echo "$name: status $?: $(head -n 5 printed)" >>"$work/failures"
        failed=$((failed + 1))
    done
    echo "$name: $failed of $runs runs failed"
}

# The cases mostly wait, so they run side by side.
# shellcheck disable=SC2086
for case in "exit 20" "abort 50" "unload 1"; do
    repeat "$case, record --sample" "$RINGTRACE_BIN" record --sample -- "$mono" "$work/Sampled.exe" $case &
    repeat "$case, log,sample-real=1000" "$mono" --profile=ringtrace:log,sample-real=1000 "$work/Sampled.exe" $case &
done
wait

# Mono writes the names of its code to /tmp/perf-PID.map, where perf looks for them.
timeout 120 perf record -q -o perf.data -- sh -c 'echo $$ >pid; exec "$0" --jitmap Sampled.exe bursty 3000' "$mono"
theirs=$(perf report -i perf.data --stdio --sort symbol 2>/dev/null | awk '/Sampled:Burn/ { print $1 + 0 }')
rm -f "/tmp/perf-$(cat pid).map"
timeout 120 "$RINGTRACE_BIN" record -q --sample -- "$mono" Sampled.exe bursty 3000
ours=$("$RINGTRACE_BIN" report --json trace.rtrace |
    jq '.samples | .count as $all | .methods[] | select(.name == "Sampled:Burn ()") | .total * 1000 / $all | round / 10')
echo "bursts of work: $ours% of the samples, and $theirs% of perf's"
[ "$(jq -n "$ours - $theirs | fabs <= 10")" = true ] || echo "the shares differ by more than 10 points" >>failures

[ ! -e failures ] || { head -n 40 failures >&2; exit 1; }
