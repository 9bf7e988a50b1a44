//! Selectors by process and thread, and what they do to events other than calls.

use std::time::Duration;

use ringtrace_analysis::{Analysis, Config, Selection, Selector};
use ringtrace_trace::Event;
use ringtrace_trace::options::Filter;

use crate::trace::{MS, Trace};

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|item| item.to_string()).collect()
}

fn two_processes() -> Trace {
    let mut trace = Trace::new();
    trace.call(0, 4, "Shop:Start ()");
    trace.start_thread("worker-1");
    trace.call(0, 3, "work");
    trace.start_process(200, "/usr/bin/helper");
    trace.call(0, 2, "help");
    trace
}

#[test]
fn processes_and_threads_go_by_number_or_by_name() {
    let trace = two_processes();
    let seen = |processes, threads| {
        let report = trace.select(Selection {
            processes: strings(processes),
            threads: strings(threads),
            ..Selection::default()
        });
        assert_eq!(report.threads.len(), report.methods.len());
        report.methods.iter().map(|method| method.name.clone()).collect::<Vec<_>>()
    };
    assert_eq!(seen(&["200"], &[]), ["help"]);
    assert_eq!(seen(&["help*"], &[]), ["help"]);
    assert_eq!(seen(&[], &["worker*", "3"]), ["work", "help"]);
    assert_eq!(seen(&["app"], &["main"]), ["Shop:Start ()"]);
}

#[test]
fn a_selector_that_matches_nothing_says_what_there_is() {
    let trace = two_processes();
    let unmatched = |selection| {
        let mut selector = Selector::new(selection, Analysis::new(Config::default()));
        trace.feed(&mut selector);
        selector.scope().unmatched().join("\n")
    };
    let all = Selection::default;
    let include = |pattern| Filter { include: strings(&[pattern]), exclude: Vec::new() };
    for (selection, expected) in [
        (Selection { processes: strings(&["7"]), ..all() }, "100 (/bin/app), 200 (/usr/bin/helper)"),
        (Selection { threads: strings(&["worker"]), ..all() }, "2 (worker-1)"),
        (Selection { processes: strings(&["200"]), threads: strings(&["2"]), ..all() }, "both"),
        (Selection { filter: include("Start"), ..all() }, "`*Start*` would match `Shop:Start ()`"),
        (Selection { from: Some(Duration::from_secs(1)), ..all() }, "after the end"),
    ] {
        let said = unmatched(selection);
        assert!(said.contains(expected), "{said}");
    }
    assert_eq!(unmatched(Selection { filter: include("Shop:Start"), ..all() }), "");
}

#[test]
fn a_block_that_an_unselected_thread_frees_is_no_leak() {
    let mut trace = Trace::new();
    let (kept, other) = (trace.stack(&["main", "load", "grow"]), trace.stack(&["main", "log"]));
    for (address, stack) in [(16, kept), (32, kept), (48, other)] {
        trace.push(address, Event::Alloc { address, size: 100, class: Default::default(), stack });
    }
    trace.start_thread("cleaner");
    trace.push(50, Event::Free { address: 16 });
    trace.push(60, Event::Alloc { address: 64, size: 1, class: Default::default(), stack: kept });
    let filter = Filter { include: strings(&["load"]), exclude: Vec::new() };
    let heap =
        trace.select(Selection { threads: strings(&["main"]), filter, ..Selection::default() }).allocations;
    assert_eq!((heap.count, heap.bytes, heap.live_bytes), (2, 200, 100));
}

#[test]
fn a_value_stays_with_its_call() {
    let mut trace = Trace::new();
    trace.enter(0, "handle").push(0, Event::Value { value: 1 });
    trace.enter(1, "quick").push(1, Event::Value { value: 2 }).leave(2).leave(9 * MS);
    let exclude = Filter { include: Vec::new(), exclude: strings(&["quick"]) };
    for selection in [
        Selection { min_duration: Some(Duration::from_millis(5)), ..Selection::default() },
        Selection { from: Some(Duration::from_millis(5)), ..Selection::default() },
        Selection { filter: exclude, ..Selection::default() },
        Selection { depth: Some(1), ..Selection::default() },
    ] {
        let report = trace.select(selection);
        assert_eq!(
            report.slowest.iter().map(|call| call.value).collect::<Vec<_>>(),
            [Some(1)],
            "{}",
            report.selection
        );
    }
}
