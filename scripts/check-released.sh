#!/bin/sh
# Builds a Rust program with the first release's crate, taken from git, and records it with today's `record`.
set -eu
cd "$(dirname "$0")/.."
release=c3f9105
scripts/need.sh jq
ringtrace=$(scripts/program.sh)
target=${CARGO_TARGET_DIR:-$PWD/target}/released
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$target/source"
git archive $release | tar -C "$target/source" -x
cat > "$target/source/examples/old.rs" <<'RUST'
#[global_allocator]
static ALLOCATOR: ringtrace::TracingAllocator = ringtrace::TracingAllocator::system();

#[ringtrace::trace]
fn step() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(777)));
}

fn main() {
    let how = std::env::args().nth(1).unwrap();
    let session = (how == "session").then(|| ringtrace::Session::builder().output("own.rtrace").start().unwrap());
    (0..1_000_000).for_each(|_| step());
    if how == "abort" {
        std::process::abort();
    }
    session.map(|session| session.finish().unwrap());
}
RUST
(cd "$target/source" && CARGO_TARGET_DIR=$target cargo build --locked --quiet --example old)

cd "$work"
# expect FILE QUERY VALUE
expect() {
    found=$("$ringtrace" report --json --strict "$1" | jq "$2")
    [ "$found" = "$3" ] || { echo "$2 is $found in $1, and not $3" >&2; exit 1; }
}
steps='[.methods[] | select(.name == "old::step") | .calls] | add'
for how in plain session abort; do
    timeout 120 "$ringtrace" record -q -- sh -c "'$target/debug/examples/old' $how; true" 2>/dev/null
    expect trace.rtrace "$steps" 1000000
done
expect own.rtrace "$steps" 1000000
timeout 120 "$ringtrace" record -q --calls --alloc -- "$target/debug/examples/old" plain
expect trace.rtrace '[.allocations.sites[] | select(.bytes == 777000000)] | length' 1
expect trace.rtrace '.processes | length' 1
echo "a program built with the first release is recorded whole: plain, with a session, aborted, and with its heap"
