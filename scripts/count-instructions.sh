#!/bin/sh
# A guard on speed that does not depend on timing: counts, with callgrind, the instructions that one
# span takes in a release build, loop included.
set -eu
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
cargo build --locked --profile instructions --manifest-path benches/peers/Cargo.toml --no-default-features --bin instructions
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
spans=100000

# check OPTIONS BUDGET
check() {
    timeout 120 valgrind --quiet --tool=callgrind --toggle-collect=counted_spans --callgrind-out-file="$scratch/counts" \
        "$CARGO_TARGET_DIR/instructions/instructions" "$1" $spans "$scratch/trace.rtrace"
    each=$(($(sed -n 's/^totals: //p' "$scratch/counts") / spans))
    echo "$1: $each instructions, of $2 allowed"
    [ "$each" -gt 0 ] && [ "$each" -le "$2" ]
}

check off 6
check counts 64
if [ "$(cat /sys/devices/system/clocksource/clocksource0/current_clocksource)" = tsc ]; then
    check calls 36
else
    echo "This machine has no usable cycle counter, so timed calls take the fallback path."
    check calls 400
fi
