#!/bin/sh
# The one benchmark: installs the peers, runs them beside ringtrace in interleaved rounds, checks what
# each recorded, and prints the table. Usage: scripts/bench.sh [ROUNDS [PART OF A WORKLOAD'S NAME]]
#
# Mono's log profiler listens on every interface, so the runs have a network of their own.
set -eu
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
scripts/need.sh mono-devel mono-utils libmono-profiler g++ uftrace heaptrack zstd jq linux-perf python3 iproute2
cargo build --locked --release -p ringtrace-cli
cargo build --locked --release --manifest-path benches/peers/Cargo.toml
stock=$(scripts/real-programs.sh)
scripts/unpack.sh "$stock/redis" redis-server
tracy=$(cargo metadata --locked --format-version 1 --manifest-path benches/peers/Cargo.toml |
    jq -r '.packages[] | select(.name == "tracy-client-sys") | .manifest_path')
g++ -O2 -I"$(dirname "$tracy")/tracy/common" benches/peers/tracy-reader.cpp -o "$CARGO_TARGET_DIR/release/tracy-reader"
[ "$(id -u)" = 0 ] && as_root= || as_root=--map-root-user
# shellcheck disable=SC2016
exec unshare $as_root --net sh -ec 'ip link set lo up; exec "$@"' sh \
    "$CARGO_TARGET_DIR/release/table" "$PWD/crates/cli/tests/programs/workloads" "$stock" "$@"
