//! Single calls, futures, samples and the overview.

use ringtrace_analysis::{Config, Number, Selection};
use ringtrace_trace::{ArgumentRole, Counter, Ending, Event, Exit, Image, Method, ThreadId};

use crate::trace::{MS, Trace, method};

#[test]
fn methods_merge_by_image_and_name() {
    let mut trace = Trace::new();
    let (app, library) =
        (trace.image, trace.catalog.add_image(Image::with(|image| image.name = "library".into())));
    let app_again = trace.catalog.add_image(Image::with(|image| image.name = "app".into()));
    for (start, image) in [(0, app), (10, app_again), (20, library)] {
        let method = trace.catalog.add_method(Method::with(|it| (it.name, it.image) = ("f".into(), image)));
        trace.push(start, Event::Enter(method)).leave(start + 4);
    }
    let report = trace.report();
    let methods: Vec<_> = report.methods.iter().map(|it| (it.image.as_str(), it.calls, it.self_ns)).collect();
    let images: Vec<_> = report.images.iter().map(|it| (it.name.as_str(), it.calls, it.self_ns)).collect();
    assert_eq!(methods, [("app", 2, 8), ("library", 1, 4)]);
    assert_eq!(images, methods);
}

#[test]
fn a_slow_call_has_its_values_and_what_it_spent() {
    let mut trace = Trace::new();
    trace.enter(0, "serve");
    for request in 0..200 {
        let (start, lookup) = (request * 10 * MS, if request == 73 { 5 * MS } else { 1000 });
        trace.enter(start, "handle").push(start, Event::Value { value: request as i64 });
        trace.push(
            start,
            Event::Argument { role: ArgumentRole::Parameter, name: "path", value: &format!("/{request}") },
        );
        // More callees than are kept unmerged.
        for step in 0..150 {
            trace.call(start + step * 10, start + step * 10 + 2, "read").call(
                start + step * 10 + 2,
                start + step * 10 + 5,
                "parse",
            );
        }
        trace.call(start + 2000, start + 2000 + lookup, "lookup").leave(start + 2000 + lookup);
    }
    trace.leave(2000 * MS);
    let report = trace.analyse(Selection::default(), Config { slowest: 1, ..Config::default() });

    let [serve, handle] = &report.slowest[..] else { panic!("{:?}", report.slowest) };
    assert_eq!((serve.name.as_str(), serve.duration_ns, serve.spent[0].calls), ("serve", 2000 * MS, 200));
    assert_eq!((handle.value, handle.start_ns, handle.duration_ns), (Some(73), 730 * MS, 5 * MS + 2000));
    assert_eq!((handle.caller.as_deref(), handle.arguments[0].value.as_str()), (Some("serve"), "/73"));
    let spent: Vec<_> = handle.spent.iter().map(|it| (it.name.as_str(), it.calls, it.total_ns)).collect();
    assert_eq!(
        (spent, handle.self_ns),
        (vec![("lookup", 1, 5 * MS), ("parse", 150, 450), ("read", 150, 300)], 1250)
    );
    assert_eq!(report.outliers.iter().map(|call| call.value).collect::<Vec<_>>(), [Some(73)]);

    let lookup = method(&report, "lookup");
    assert!(lookup.median_ns.abs_diff(1000) <= 31 && lookup.p99_ns.abs_diff(1000) <= 31, "{lookup:?}");
    assert_eq!(lookup.max_ns, 5 * MS);
}

#[test]
fn a_future_is_one_call_of_several_polls() {
    let mut trace = Trace::new();
    let fetch = trace.method("fetch");
    trace.enter(0, "fetch").push(10, Event::Leave(Exit::Suspend));
    trace.start_thread("worker");
    trace.push(100, Event::Resume(fetch)).leave(130);
    trace.push(130, Event::Latency { method: fetch, duration_ns: 130, cancelled: false });
    trace.enter(200, "fetch").push(205, Event::Leave(Exit::Suspend));
    trace.push(900, Event::Latency { method: fetch, duration_ns: 700, cancelled: true });
    let report = trace.report();
    let future = &report.futures[0];
    assert_eq!((future.completed, future.cancelled, future.polls, future.busy_ns), (1, 1, 3, 45));
    assert_eq!((future.latency_median_ns, future.latency_max_ns), (130, 700));
    assert_eq!((method(&report, "fetch").calls, report.events), (2, 5));
}

#[test]
fn counted_calls_get_no_time_from_other_events() {
    let mut trace = Trace::new();
    trace.catalog.update_process(trace.process, |process| process.is_timed = false);
    let name = trace.method("tick");
    trace.enter(0, "f").push(50 * MS, Event::Mark { name }).leave(50 * MS);
    let report = trace.report();
    assert_eq!((report.has_times, method(&report, "f").calls, method(&report, "f").total_ns), (false, 1, 0));
    assert_eq!((report.marks[0].count, report.marks[0].first_ns), (1, 50 * MS));
}

#[test]
fn a_killed_process_shows_its_open_stack_and_what_it_lost() {
    let mut trace = Trace::new();
    trace.enter(0, "main").call(1, 2, "setup").enter(5, "crash").push(6, Event::Dropped { count: 1 << 33 });
    trace.end_at(20);
    trace.catalog.update_process(trace.process, |process| process.ending = Ending::Killed(11));
    let report = trace.report();
    let open: Vec<_> =
        report.threads[0].open_stack.iter().map(|&it| report.methods[it].name.as_str()).collect();
    assert_eq!((open, method(&report, "crash").total_ns), (vec!["crash", "main"], 15));
    assert_eq!(report.processes[0].ending_in_words, "killed by signal 11 (SIGSEGV)");
    assert_eq!((report.is_complete(), report.dropped_events, report.events), (false, 1 << 33, 4));
}

#[test]
fn a_sample_counts_once_for_a_recursive_method() {
    let mut trace = Trace::new();
    let thread = std::mem::replace(&mut trace.thread, ThreadId::NONE);
    for frames in
        [&["main", "walk", "walk"][..], &["main", "walk", "walk"], &["main", "walk", "hash"], &["main"], &[]]
    {
        let stack = trace.stack(frames);
        trace.push(1, Event::Sample { thread, stack, address: 0 });
    }
    let report = trace.report();
    let methods: Vec<_> =
        report.samples.methods.iter().map(|it| (it.name.as_str(), it.own, it.total)).collect();
    assert_eq!(methods, [("walk", 2, 3), ("main", 1, 4), ("[unknown]", 1, 1), ("hash", 1, 1)]);
    assert_eq!((report.samples.count, report.samples.tree.nodes().len() - 1), (5, 5));
    assert_eq!(report.threads.iter().map(|it| it.samples).collect::<Vec<_>>(), [5]);
}

#[test]
fn a_counter_ends_at_its_latest_value_whichever_thread_comes_last() {
    let mut trace = Trace::new();
    let [one, other] =
        [(); 2].map(|()| trace.catalog.add_counter(Counter::with(|it| it.name = "queue".into())));
    trace
        .push(10, Event::Counter { counter: one, value: i64::MAX })
        .push(30, Event::Counter { counter: one, value: 7 });
    trace.start_thread("worker");
    trace
        .push(5, Event::Counter { counter: other, value: 1 })
        .push(20, Event::Counter { counter: other, value: -2 });
    let report = trace.report();
    let [queue] = &report.counters[..] else { panic!("{:?}", report.counters) };
    assert_eq!([queue.first, queue.last, queue.min, queue.max], [1, 7, -2, i64::MAX].map(Number::Whole));
}
