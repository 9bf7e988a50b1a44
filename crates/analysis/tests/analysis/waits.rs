//! Waits in calls, under selectors, and who ended them.

use std::time::Duration;

use ringtrace_analysis::{Report, Selection};
use ringtrace_trace::{Event, StackId, WaitKind};

use crate::trace::{MS, Trace, method};

const LOCK: u64 = 0x1000;

/// `handle` lasts 100 ms. It waits 2 ms in a short callee, 50 ms for a lock in a long one, and 10 ms itself.
fn request() -> Trace {
    let mut trace = Trace::new();
    trace.catalog.update_process(trace.process, |process| process.has_waits = true);
    let wait =
        |kind, ms, object| Event::Wait { stack: StackId::NONE, kind, duration_ns: ms * MS, object, name: "" };
    trace.enter(0, "handle").push(0, Event::Value { value: 7 });
    trace.enter(MS, "log").push(4 * MS, wait(WaitKind::Io, 2, 0)).leave(5 * MS);
    trace.enter(10 * MS, "lookup").push(70 * MS, wait(WaitKind::Lock, 50, LOCK)).leave(71 * MS);
    trace.push(90 * MS, wait(WaitKind::Io, 10, 0)).leave(100 * MS);
    trace.push(150 * MS, wait(WaitKind::Sleep, 50, 0));
    // These come later in the trace. Only one is of that lock, and during the wait.
    trace.start_thread("other");
    for (ms, name, object) in
        [(15, "early", LOCK), (60, "holder", LOCK), (65, "elsewhere", 8), (75, "late", LOCK)]
    {
        trace.enter(ms * MS, name).push(ms * MS, Event::Wake { stack: StackId::NONE, object }).leave(ms * MS);
    }
    trace
}

/// The running time of a call, and its waits, in milliseconds.
fn states(report: &Report, name: &str) -> (u64, Vec<(&'static str, u64)>) {
    let call = report.slowest.iter().find(|call| call.name == name).unwrap();
    let waits = call.waits.iter().flatten().map(|wait| (wait.kind.name(), wait.total_ns / MS));
    (call.running_ns.unwrap() / MS, waits.collect())
}

#[test]
fn a_call_has_the_waits_of_its_callees_and_a_method_only_its_own() {
    let report = request().report();
    assert_eq!(states(&report, "handle"), (38, vec![("lock", 50), ("io", 12)]));
    let running = ["handle", "lookup", "log"].map(|name| method(&report, name).running_ns.unwrap() / MS);
    assert_eq!((running, report.threads[0].running_ns), ([25, 11, 2], Some(38 * MS)));
    let lock = report.waits.iter().find(|site| site.kind == WaitKind::Lock).unwrap();
    let waker = lock.woken_by.as_ref().unwrap();
    assert_eq!((waker.thread_name.as_str(), waker.call.as_deref()), ("other", Some("holder")));
    assert_eq!((report.locks[0].wait_ns, &report.locks[0].stack), (50 * MS, &lock.stack));
}

#[test]
fn selectors_keep_waits_in_their_calls_and_cut_them_to_the_window() {
    let (trace, all, ms) = (request(), Selection::default, |ms| Some(Duration::from_millis(ms)));
    let long = trace.select(Selection { min_duration: ms(20), ..all() });
    assert_eq!(states(&long, "handle"), (38, vec![("lock", 50), ("io", 12)]));
    assert_eq!(states(&long, "lookup"), (11, vec![("lock", 50)]));
    let window = trace.select(Selection { from: ms(30), to: ms(85), ..all() });
    assert_eq!(states(&window, "handle"), (10, vec![("lock", 40), ("io", 5)]));
    let valued = trace.select(Selection { value: Some("7".into()), ..all() });
    assert_eq!((valued.methods.len(), valued.waits.len()), (3, 3));
}
