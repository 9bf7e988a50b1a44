//! Collections, exceptions, locks and compilation.

use ringtrace_trace::{Event, ManagedEvent, StackId};

use crate::trace::{MS, Trace, method};

fn collect(trace: &mut Trace, start: u64, end: u64, generation: u8) {
    for (time, phase) in [(start, 6), (start + 1, 7), (start + 2, 0), (end - 2, 5), (end - 1, 8), (end, 9)] {
        trace.push(time, Event::Managed(ManagedEvent::GcPhase { phase, generation }));
    }
}

#[test]
fn stopped_time_is_kept_apart_on_every_thread() {
    let mut trace = Trace::new();
    // This thread's events come before the pauses are known, and the last thread's after.
    trace.enter(0, "outer").call(MS, 9 * MS, "bystander").leave(30 * MS);
    trace.start_thread("allocator");
    trace.enter(0, "allocate");
    collect(&mut trace, 2 * MS, 5 * MS, 0);
    collect(&mut trace, 20 * MS, 27 * MS, 1);
    trace.leave(30 * MS);
    trace.start_thread("late");
    trace.call(10 * MS, 28 * MS, "late");
    trace.start_process(200, "other");
    trace.call(0, 30 * MS, "elsewhere");

    let report = trace.report();
    let times = |name| [method(&report, name).self_ns / MS, method(&report, name).gc_ns / MS];
    assert_eq!(
        ["bystander", "outer", "allocate", "late", "elsewhere"].map(times),
        [[5, 3], [15, 7], [20, 10], [11, 7], [30, 0]]
    );
    assert_eq!(method(&report, "outer").total_ns, 30 * MS);
    assert_eq!(report.tree.nodes().iter().map(|node| node.own).sum::<u64>(), 81 * MS);
    assert_eq!(report.slowest.iter().find(|call| call.name == "outer").unwrap().gc_ns, 10 * MS);

    let pauses: Vec<_> =
        report.gc.pauses.iter().map(|it| (it.start_ns / MS, it.duration_ns / MS, it.generation)).collect();
    assert_eq!((pauses, report.gc.stopped_ns), (vec![(2, 3, 0), (20, 7, 1)], 10 * MS));
    assert_eq!((report.gc.generations[1].collections, report.gc.generations[1].max_ns), (1, 7 * MS - 4));
}

#[test]
fn two_threads_that_collect_at_once_are_not_stopped_twice() {
    let (first, second) = ((MS, 5 * MS), (2 * MS, 8 * MS));
    for order in [[first, second], [second, first]] {
        let mut trace = Trace::new();
        for (start, end) in order {
            trace.start_thread("collector");
            collect(&mut trace, start, end, 0);
        }
        let gc = trace.report().gc;
        assert_eq!((gc.pauses.len(), gc.stopped_ns), (2, 7 * MS));
    }
}

#[test]
fn a_site_is_the_events_stack_or_else_the_open_calls() {
    let mut trace = Trace::new();
    let (class, stack) = (trace.class("Oops"), trace.stack(&["main", "parse"]));
    let throw = |stack| Event::Managed(ManagedEvent::Throw { class, stack, object: 8 });
    trace.enter(0, "main").push(1, throw(StackId::NONE)).push(2, throw(stack));
    trace.enter(3, "parse").push(4, throw(StackId::NONE));
    for (time, action) in [(10, 1), (40, 2), (50, 1), (55, 3)] {
        trace.push(
            time,
            Event::Managed(ManagedEvent::Monitor { class, stack: StackId::NONE, action, object: 8 }),
        );
    }
    let report = trace.report();
    let sites: Vec<_> =
        report.exceptions[0].sites.iter().map(|site| (site.stack.join("<"), site.count)).collect();
    assert_eq!((report.exceptions[0].count, sites), (3, vec![("parse<main".into(), 2), ("main".into(), 1)]));
    let [lock] = &report.locks[..] else { panic!("{:?}", report.locks) };
    assert_eq!(
        (lock.contentions, lock.acquired, lock.failed, lock.wait_ns, lock.max_wait_ns),
        (2, 1, 1, 35, 30)
    );
    assert_eq!(lock.stack, ["parse", "main"]);
}

#[test]
fn the_most_live_handles_go_by_time_and_not_by_thread() {
    let stack = StackId::NONE;
    let made = |handle| Event::Managed(ManagedEvent::HandleCreated { stack, kind: 2, handle, object: 8 });
    let freed = |handle| Event::Managed(ManagedEvent::HandleFreed { stack, kind: 2, handle });
    let mut trace = Trace::new();
    trace.push(10, made(1)).push(20, made(2)).push(30, made(3)).push(50, made(4)).push(70, made(5));
    trace.start_thread("finalizer");
    // The first is of a handle that is older than the trace.
    trace.push(5, freed(9)).push(40, freed(1)).push(45, freed(2)).push(60, freed(3));
    let [handles] = &trace.report().gc.handles[..] else { panic!() };
    assert_eq!((handles.kind, handles.created, handles.freed, handles.max_live), ("normal", 5, 4, 3));
}

#[test]
fn contention_is_split_by_object() {
    let mut trace = Trace::new();
    let (class, stack) = (trace.class("Gate"), trace.stack(&["main"]));
    let monitor = |action, object| Event::Managed(ManagedEvent::Monitor { class, stack, action, object });
    // The second object moves during the wait for it.
    for (start, end, before, after) in [(0, 10, 8, 8), (20, 70, 16, 800), (80, 100, 8, 8)] {
        trace.push(start, monitor(1, before)).push(end, monitor(2, after));
    }
    let [lock] = &trace.report().locks[..] else { panic!() };
    let objects = lock.objects.iter().map(|it| (it.address, it.contentions, it.wait_ns, it.max_wait_ns));
    assert_eq!(Vec::from_iter(objects), [(16, 1, 50, 50), (8, 2, 30, 20)]);
}

#[test]
fn objects_past_the_limit_are_summed() {
    let mut trace = Trace::new();
    let (class, stack) = (trace.class("Gate"), trace.stack(&["main"]));
    for object in 1..=100_007 {
        trace.push(object, Event::Managed(ManagedEvent::Monitor { class, stack, action: 1, object }));
    }
    let [lock] = &trace.report().locks[..] else { panic!() };
    assert_eq!((lock.contentions, lock.objects[0].address, lock.objects[0].contentions), (100_007, 0, 7));
}

#[test]
fn precompiled_code_is_mentioned_only_if_it_hides_calls() {
    let mut trace = Trace::new();
    for (name, duration_ns, precompiled) in
        [("a", 5, false), ("b", 7, false), ("a", 6, false), ("library", 0, true)]
    {
        let method = trace.method(name);
        trace.push(
            0,
            Event::Managed(ManagedEvent::Jit {
                method,
                code_address: 0,
                code_size: 10,
                duration_ns,
                precompiled,
            }),
        );
    }
    let report = trace.report();
    let methods: Vec<_> =
        report.jit.methods.iter().map(|it| (it.name.as_str(), it.count, it.total_ns)).collect();
    assert_eq!(
        (methods, report.jit.code_bytes, report.jit.precompiled),
        (vec![("a", 2, 11), ("b", 1, 7)], 30, 1)
    );
    assert!(
        report.notes[0].starts_with("1 method of app ran as precompiled")
            && report.notes[0].contains("-O=-aot")
    );

    trace.call(1, 2, "library");
    assert_eq!(trace.report().notes, [""; 0]);
}
