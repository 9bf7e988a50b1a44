#!/bin/sh
# Runs fuzz targets, all of them unless some are named. Usage: scripts/fuzz.sh [SECONDS [TARGET...]]
set -eu
cd "$(dirname "$0")/.."
seconds=${1:-600}
[ $# -eq 0 ] || shift
command -v cargo-fuzz >/dev/null || cargo install --locked cargo-fuzz
# Sanitizers need a nightly compiler; assertions and overflow checks do not.
sanitizer=${SANITIZER:-none}
# shellcheck disable=SC2046
[ $# -gt 0 ] || set -- $(cargo fuzz list)

# Binary seeds are made from the trace that the tests keep.
ringtrace=$(scripts/program.sh)
sample=tests/data/version-1.rtrace
mkdir -p fuzz/corpus/rtrace fuzz/corpus/mlpd fuzz/corpus/aotprofile fuzz/corpus/program fuzz/corpus/planner
echo 'int main() {}' | cc -x c -finstrument-functions - -o fuzz/corpus/program/sample
for source in patch/odd.S cases/flow.cpp; do
    c++ -O2 -s -shared -fPIC -Wl,-z,noseparate-code "crates/cli/tests/programs/$source" -o "fuzz/corpus/planner/${source#*/}"
done
mkdir -p fuzz/corpus/attach
cp fuzz/corpus/planner/odd.S fuzz/corpus/planner/flow.cpp fuzz/corpus/attach/
cp tests/data/*.rtrace fuzz/corpus/rtrace/
"$ringtrace" export $sample --format mlpd -o fuzz/corpus/mlpd/sample
"$ringtrace" export $sample --format aotprofile -o fuzz/corpus/aotprofile/sample

for target in "$@"; do
    mkdir -p "fuzz/corpus/$target" "fuzz/seeds/$target"
    cargo fuzz run --sanitizer "$sanitizer" "$target" "fuzz/corpus/$target" "fuzz/seeds/$target" -- \
        -max_total_time="$seconds" -timeout=25 -rss_limit_mb=2048 -max_len=16384
done
