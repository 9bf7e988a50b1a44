#!/bin/sh
# Checks that a report's memory does not grow with the number of allocations, and that its time
# grows in proportion. It takes a few minutes and about 2 GB of disk.
#
# Usage: scripts/check-heap.sh [ALLOCATIONS]    (default: 500 million)
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
large=${1:-500000000}
limit_kib=$((256 * 1024))
ringtrace=$("$root/scripts/program.sh")

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cc -O2 -fno-optimize-sibling-calls "$root/crates/cli/tests/programs/workloads/churn.c" -o churn

for count in $((large / 10)) "$large"; do
    timeout 1200 "$ringtrace" record --alloc -- ./churn "$count" >/dev/null
    timeout 1200 /usr/bin/time -o "cost.$count" -f '%U %M' "$ringtrace" report --json --strict trace.rtrace >report.json
    read -r seconds kib <"cost.$count"
    echo "$count allocations: $(wc -c <trace.rtrace) bytes of trace, reported in $seconds s and $kib KiB"
    grep -Eq "\"count\": ?$count," report.json || { echo "no site has $count allocations" >&2; exit 1; }
    [ "$kib" -lt "$limit_kib" ] || { echo "the report took over $limit_kib KiB" >&2; exit 1; }
done

cat "cost.$((large / 10))" "cost.$large" | awk 'NR == 1 { small = $1 } NR == 2 { exit $1 > 15 * small }' ||
    { echo "ten times the allocations took over fifteen times as long" >&2; exit 1; }
