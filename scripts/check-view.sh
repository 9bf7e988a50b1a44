#!/bin/bash
# Views a billion call events, and prints the time and size of the index, the time of the first picture and of pans
# and zooms, and the server's memory. Takes minutes. Usage: scripts/check-view.sh [TRACE]
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/scripts/need.sh" curl jq
ringtrace=$("$root/scripts/program.sh")
work=$(mktemp -d)
server=
trap '[ -z "$server" ] || kill $server; rm -rf "$work"' EXIT
trace=$work/trace.rtrace
if [ $# -gt 0 ]; then
    cp "$1" "$trace"
else
    gcc -O2 -finstrument-functions "$root/crates/cli/tests/programs/report/paths.c" -o "$work/paths"
    timeout 600 "$ringtrace" record --quiet -o "$trace" -- "$work/paths" 28
fi

now() { date +%s%3N; }
ask() { curl --silent --show-error --fail --noproxy '*' --max-time 600 "$@"; }
serve() {
    : >"$work/url"
    "$ringtrace" view --no-open "$trace" >"$work/url" 2>/dev/null &
    server=$!
    until url=$(grep http "$work/url"); do sleep 0.005; done
    until [ "$(ask "${url}status" | jq -r .phase)" = ready ]; do sleep 0.05; done
}
# As the page asks in a window of 1,400 pixels, with the lanes unfolded.
picture() { ask -o /dev/null -w '%{time_total}\n' "${url}lanes?from=$1&to=$2&columns=620&lanes=$lanes"; }

start=$(now)
events=$("$ringtrace" report --json --only threads "$trace" | jq .events)
echo "report of $events events: $(($(now) - start)) ms"
start=$(now)
serve
until [ -e "$trace.index" ]; do sleep 0.01; done
echo "index: $(($(now) - start)) ms, $(stat -c %s "$trace.index") bytes for $(stat -c %s "$trace")"
kill $server

start=$(now)
serve
length=$(ask "${url}status" | jq .duration)
lanes=$(ask "${url}headings" | jq -r '.[:12] | map(.id + ":32") | join(",")')
picture 0 "$length" >/dev/null
echo "first picture: $(($(now) - start)) ms"
for ((span = length / 2; span > 100; span /= 2)); do
    for from in $(shuf -i 0-$((length - span)) -n 8); do picture "$from" $((from + span)); done
done | sort -n | awk '{ all[NR] = $1 * 1000 } END { printf "%d pans and zooms: median %d ms, most %d ms\n", NR, all[int(NR / 2)], all[NR] }'
ask -o /dev/null -w 'tables of a 5 ms stretch: %{time_total} s\n' "${url}page?from=$((length / 2))&to=$((length / 2 + 5000000))"
ask -o /dev/null -w 'tables of the whole trace: %{time_total} s\n' "${url}page"
awk '/VmHWM/ { printf "memory: %d MiB\n", $2 / 1024 }' "/proc/$server/status"
