#!/bin/sh
# The one benchmark: installs the peers, runs them beside ringtrace in interleaved rounds, checks what
# each recorded, and prints the table. Usage: scripts/bench.sh [ROUNDS [PART OF A WORKLOAD'S NAME]]
#
# While they run, Tracy listens on localhost, and Mono's log profiler on a free port of every interface.
set -eu
cd "$(dirname "$0")/.."
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}"
scripts/need.sh mono-devel mono-utils libmono-profiler g++ uftrace heaptrack zstd jq
cargo build --locked --release -p ringtrace-cli
cargo build --locked --release --manifest-path benches/peers/Cargo.toml
exec "$CARGO_TARGET_DIR/release/table" "$PWD/crates/cli/tests/programs/workloads" "$@"
