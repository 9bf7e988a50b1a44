//! A program whose trace is known, for `scripts/check-exports.sh`.
//!
//! Two threads serve 500 requests each. `parse` allocates 1000 bytes, which every tenth request
//! keeps. Request 421 sleeps for 30 ms in `lookup`. With the argument `slower`, every 20th `lookup`
//! sleeps for 20 ms; without, every 20th `render` does. It prints how long request 421 took by its
//! own clock, in nanoseconds.

use std::hint::black_box;
use std::thread;
use std::time::{Duration, Instant};

use ringtrace::{Session, TracingAllocator, counter, mark, trace};

#[global_allocator]
static ALLOCATOR: TracingAllocator = TracingAllocator::system();

const SLOW_REQUEST: u64 = 421;

/// Every call takes a while, since speedscope drops those of no duration.
fn work(sleep_ms: u64) {
    let start = Instant::now();
    thread::sleep(Duration::from_millis(sleep_ms));
    while start.elapsed() < Duration::from_micros(5) {}
}

#[trace]
#[inline(never)]
fn parse(id: u64) {
    let buffer = black_box(Vec::<u8>::with_capacity(1000));
    work(0);
    if id.is_multiple_of(10) {
        std::mem::forget(buffer);
    }
}

#[trace]
fn lookup(sleep_ms: u64) {
    work(sleep_ms);
}

#[trace]
fn render(sleep_ms: u64) {
    work(sleep_ms);
}

#[trace(value = id)]
fn handle(id: u64, is_slower: bool) {
    let hiccup_ms = if id.is_multiple_of(20) { 20 } else { 0 };
    let (lookup_ms, render_ms) = if is_slower { (hiccup_ms, 0) } else { (0, hiccup_ms) };
    parse(id);
    lookup(if id == SLOW_REQUEST { 30 } else { lookup_ms });
    render(render_ms);
}

fn serve(first_id: u64, is_slower: bool) {
    mark!("ready");
    for id in first_id..first_id + 500 {
        let start = Instant::now();
        handle(id, is_slower);
        let took = start.elapsed();
        counter!("served", id);
        if id == SLOW_REQUEST {
            println!("{}", took.as_nanos());
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let is_slower = std::env::args().any(|argument| argument == "slower");
    let session = Session::from_env()?;
    thread::scope(|scope| {
        (0..2).try_for_each(|index| {
            let worker = thread::Builder::new().name(format!("worker-{index}"));
            worker.spawn_scoped(scope, move || serve(index * 500, is_slower)).map(drop)
        })
    })?;
    session.finish()?;
    Ok(())
}
