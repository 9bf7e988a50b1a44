#!/bin/sh
# Checks the Mono module on runtimes that the tests leave out: each Mono given, with the JIT and
# with the interpreter.
#
#   micromamba create -y -p /tmp/mono-6.12 -c conda-forge mono=6.12
#   scripts/check-mono-versions.sh /usr/bin/mono /tmp/mono-6.12/bin/mono
#
# Needs mcs, mprof-report, aprofutil and jq. RINGTRACE_BIN names the program; by default it is built.
set -eu

[ $# -gt 0 ] || { echo "usage: $0 MONO..." >&2; exit 2; }
root=$(cd "$(dirname "$0")/.." && pwd)
RINGTRACE_BIN=$("$root/scripts/program.sh")
LD_LIBRARY_PATH=$("$RINGTRACE_BIN" lib-dir)
export LD_LIBRARY_PATH MONO_DEBUG=no-gdb-backtrace MONO_CRASH_NOFILE=1

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
for source in cases/deep cases/ending cases/exc_corlib cases/generics cases/leak mono/Events aot/Shapes; do
    mcs -warn:0 -unsafe "$root/crates/cli/tests/programs/$source.cs" -out:"$work/${source#*/}.exe"
done
mcs -warn:0 "$root/crates/cli/tests/programs/mono/Guest.cs" -out:"$work/Guest.exe"
failures=0

# expect WHAT EXPECTED FOUND
expect() {
    if [ "$2" = "$3" ]; then
        echo "  ok      $1"
    else
        echo "  FAILED  $1: expected $2, found $3"
        failures=$((failures + 1))
    fi
}

# profile STATUS OPTIONS PROGRAM [ARGUMENT...]
profile() {
    wanted=$1 options=$2 program=$3
    shift 3
    rm -f "$work/out"
    status=0
    timeout 300 "$mono" "$engine" "--profile=ringtrace:$options,output=$work/out" "$work/$program.exe" "$@" \
        >"$work/printed" 2>&1 || status=$?
    [ "$status" = "$wanted" ] || expect "$program $* exits" "$wanted" "$status"
}

query() { "$RINGTRACE_BIN" report --json --strict "$work/out" | jq -r "$@"; }
calls() { query "[.methods[] | select(.name | startswith(\"$1\")) | .calls] | add"; }
allocated() { query "[.allocations.types[] | select(.name == \"$1\") | .count] | add"; }
mprof() { mprof-report --verbose --traces "$work/out"; }
listed() { "$RINGTRACE_BIN" aot show --json "$work/out" | jq -r ".methods[] | select(.image == \"$1\") | .full_name"; }

for mono in "$@"; do
    for engine in -O=aot --interp; do
        echo "$("$mono" --version | head -n 1 | cut -d ' ' -f 5) $engine"

        profile 0 calls,alloc deep
        expect "recursion" "501 1000 1000" "$(calls P:Down) $(calls P:Leaf) $(allocated Item)"
        expect "an allocation's stack" 501 "$(query '[.allocations.sites[] | select(.stack[0] == "P:Leaf ()")][0]
            | [.stack[] | select(. == "P:Down (int)")] | length')"

        profile 0 calls exc_corlib
        expect "calls after exceptions" "P:Main () 1000" \
            "$(query '.methods[] | select(.name == "P:After ()") | .callers[] | "\(.name) \(.calls)"')"

        profile 3 calls ending exit
        expect "exit on a worker" 1000 "$(calls P:Work)"
        profile 1 calls ending mainthrow
        expect "an unhandled exception" 1000 "$(calls P:Work)"

        profile 0 alloc generics
        expect "exact types" "100 300" "$(allocated 'Box<System.Int32>') $(allocated 'Box<System.Uri>')"

        profile 0 heapshot leak
        expect "the path to a leak" Bus.Tick "$("$RINGTRACE_BIN" report "$work/out" | grep -o Bus.Tick | head -n 1)"

        profile 0 calls Events domains "$work/Guest.exe"
        expect "unloads" 33 "$(calls First.Guest:Visit)"

        profile 0 log,legacy,calls,alloc,jit,heapshot,sample-real=500,ring-size=4K Events storm
        expect "the log, with tiny rings" "80000 80000" "$(calls Events:Work) $(allocated Item)"
        expect "mprof-report's count" 80000 "$(mprof | awk '$4 == "Events:Work" { print $3 }')"
        expect "mprof-report's complaints" 0 "$(mprof | grep -c 'unmatched leave\|unresolved class')"

        # The interpreter inlines what the JIT is told not to.
        [ "$engine" != --interp ] || engine=--interp=-inline
        profile 0 aot Shapes
        expect "an AOT profile's order" "Main First Second Deep Second Of Generic<N.V> Maß Last" \
            "$(listed Shapes | sed 's/ (.*//; s/.*://' | xargs)"
        expect "aprofutil's count" "$("$RINGTRACE_BIN" aot show --json "$work/out" | jq '.methods | length')" \
            "$(timeout 300 aprofutil -s "$work/out" | awk '$1 == "Methods:" { print $2 }' | tr -d ,)"
        profile 0 aot Events domains "$work/Guest.exe"
        expect "an AOT profile after unloads" 1 "$(listed Guest | grep -c 'Guest:Main')"
        profile 1 aot ending mainthrow
        expect "an AOT profile after an unhandled exception" 1 "$(listed ending | grep -c 'P:Main')"
    done
done

[ "$failures" = 0 ] || { echo "$failures failed" >&2; exit 1; }
