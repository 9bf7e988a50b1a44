//! Spans under `adaptive`: every call is counted, and the frequent, short ones are not timed.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ringtrace::{Batch, Catalog, Event, Session, Sink};

use crate::support::turn;

/// For each method, its timed calls and its counted ones.
type Calls = HashMap<String, [u64; 2]>;

struct Tally(Arc<Mutex<Calls>>);

impl Sink for Tally {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        for (_, event) in batch {
            let (method, kind, calls) = match event {
                Event::Enter(method) => (method, 0, 1),
                Event::Counted { method, calls, .. } => (method, 1, calls),
                _ => continue,
            };
            let name = catalog.method(method).name.rsplit("::").next().unwrap().to_owned();
            self.0.lock().unwrap().entry(name).or_default()[kind] += calls;
        }
        Ok(())
    }
}

fn tally(options: &str, work: impl FnOnce()) -> Calls {
    let calls = Arc::default();
    let session = Session::builder().options(options).sink(Tally(Arc::clone(&calls))).start().unwrap();
    work();
    assert_eq!(session.finish().unwrap().dropped_events(), 0);
    std::mem::take(&mut calls.lock().unwrap())
}

#[ringtrace::trace]
fn short() {}

#[ringtrace::trace]
fn long() {
    let start = std::time::Instant::now();
    while start.elapsed() < Duration::from_micros(10) {}
}

#[ringtrace::trace]
async fn future() {}

#[track_caller]
fn assert_counted([timed, counted]: [u64; 2], calls: u64) {
    assert!(timed + counted == calls && timed > 0 && counted > 0, "{timed} + {counted}");
}

#[test]
fn short_calls_are_counted_exactly_on_every_thread_and_long_ones_timed() {
    let _turn = turn();
    let calls = tally("adaptive", || {
        // Joined one by one, so that some die during the session and pass their tables on.
        for _ in 0..10 {
            std::thread::scope(|scope| {
                (0..4).for_each(|_| _ = scope.spawn(|| (0..25_000).for_each(|_| short())))
            });
        }
        (0..5000).for_each(|_| long());
    });
    assert_counted(calls["short"], 1_000_000);
    assert_eq!(calls["long"], [5000, 0]);
}

#[test]
fn a_session_has_only_its_own_counts() {
    let _turn = turn();
    let work = || (0..300_000).for_each(|_| short());
    for _ in 0..2 {
        assert_counted(tally("adaptive", work)["short"], 300_000);
        work();
    }
    assert_eq!(tally("calls", work)["short"], [300_000, 0]);
}

#[test]
fn calls_that_are_too_short_to_keep_are_still_counted() {
    let _turn = turn();
    let calls = tally("adaptive,min-duration=10s", || (0..100_000).for_each(|_| short()));
    assert_eq!(calls["short"], [0, 100_000]);
}

#[test]
fn futures_stay_timed() {
    let _turn = turn();
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    let calls =
        tally("adaptive", || (0..20_000).for_each(|_| _ = std::pin::pin!(future()).poll(&mut context)));
    assert_eq!(calls["future"], [20_000, 0]);
}
