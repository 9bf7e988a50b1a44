#!/bin/bash
# Reports a billion call events, each call by a path of its own, and checks the counts and that
# the report stays under 256 MiB. Takes minutes. Needs gcc, jq and GNU time.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
ringtrace=$("$root/scripts/program.sh")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

depth=28
gcc -O2 -finstrument-functions "$root/crates/cli/tests/programs/report/paths.c" -o "$work/paths"
timeout 600 "$ringtrace" record -o "$work/trace.rtrace" -- "$work/paths" $depth
timeout 600 /usr/bin/time -f '%M %e' -o "$work/usage" \
    "$ringtrace" report "$work/trace.rtrace" --json --strict --only methods > "$work/report.json"

read -r peak_kib seconds < "$work/usage"
echo "$(jq .events "$work/report.json") events in $seconds s and $((peak_kib / 1024)) MiB"
jq --exit-status --argjson calls $(((1 << depth) - 1)) \
    '[.methods[] | select(.name != "main") | .calls] == [$calls, $calls]' "$work/report.json" > /dev/null ||
    { echo "wrong call counts" >&2; exit 1; }
[ "$peak_kib" -lt $((256 * 1024)) ] || { echo "too much memory" >&2; exit 1; }
