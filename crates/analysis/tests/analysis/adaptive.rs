//! Counted calls and samples, joined with the timed calls.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringtrace_analysis::{Report, Section, Selection, TextOptions, write_json, write_text};
use ringtrace_trace::options::Filter;
use ringtrace_trace::{
    Event, GcPhase, Image, ManagedEvent, Method, MethodId, MethodKind, Patching, Skipped, Stack, StackId,
    ThreadId,
};

use crate::trace::{MS, Trace, method};

/// A sample stands for 1 ms, and the names in `functions` are native functions and not spans.
fn adaptive(functions: &[&str]) -> Trace {
    let mut trace = Trace::new();
    trace.catalog.update_process(trace.process, |process| {
        (process.is_adaptive, process.sample_hz, process.sampler) = (true, 1000, "perf_event".into());
    });
    functions.iter().for_each(|name| _ = trace.define(name, MethodKind::Function, |_| {}));
    trace.define("[tracer]", MethodKind::Tracer, |_| {});
    trace.define("[jit]", MethodKind::Jit, |_| {});
    trace
}

impl Trace {
    fn define(&mut self, name: &str, kind: MethodKind, more: impl FnOnce(&mut Method)) -> MethodId {
        let mut method = Method::with(|it| (it.name, it.image, it.kind) = (name.into(), self.image, kind));
        more(&mut method);
        self.catalog.add_method(method)
    }

    fn threadless(&mut self, time: u64, event: impl FnOnce(ThreadId) -> Event<'static>) -> &mut Self {
        let thread = std::mem::replace(&mut self.thread, ThreadId::NONE);
        self.push(time, event(thread)).thread = thread;
        self
    }

    fn count(&mut self, time: u64, name: &str, calls: u64) -> &mut Self {
        let method = self.method(name);
        self.threadless(time, |thread| Event::Counted { thread, method, calls })
    }

    fn sample_places(&mut self, count: usize, outermost_first: &[MethodId]) -> &mut Self {
        let stack = outermost_first.iter().fold(StackId::NONE, |parent, &method| {
            self.catalog.add_stack(Stack::with(|stack| (stack.parent, stack.method) = (parent, method)))
        });
        (0..count).for_each(|_| _ = self.threadless(1, |thread| Event::Sample { thread, stack, address: 0 }));
        self
    }

    fn sample(&mut self, count: usize, outermost_first: &[&str]) -> &mut Self {
        let places: Vec<_> = outermost_first.iter().map(|name| self.method(name)).collect();
        self.sample_places(count, &places)
    }
}

/// Self and total time, to the nearest millisecond.
#[track_caller]
fn times(report: &Report, name: &str) -> [u64; 2] {
    [method(report, name).self_ns, method(report, name).total_ns].map(|time| (time + MS / 2) / MS)
}

fn callers<'a>(report: &'a Report, name: &str) -> Vec<(&'a str, u64)> {
    method(report, name)
        .callers
        .iter()
        .map(|it| (report.methods[it.method].name.as_str(), it.calls))
        .collect()
}

fn text(report: &Report, sections: &[Section]) -> String {
    let mut out = Vec::new();
    write_text(&mut out, report, &TextOptions { sections: sections.into(), ..TextOptions::default() })
        .unwrap();
    String::from_utf8(out).unwrap()
}

/// `main` holds 100 ms: 60 of `hash`, 20 of its own and 20 of the tracer. It calls `nap`, which sleeps for
/// 300, and `load`, which holds 50: 20 of `hash`, and 30 in libc.
fn program() -> Trace {
    let mut trace = adaptive(&["main", "hash", "nap", "load"]);
    trace.enter(0, "main").call(10, 110, "hash").call(MS, 301 * MS, "nap").call(301 * MS, 351 * MS, "load");
    trace.leave(450 * MS).sample(60, &["start", "main", "hash"]).sample(20, &["start", "main"]);
    trace.sample(20, &["start", "main", "[tracer]"]).sample(20, &["start", "main", "load", "hash"]);
    trace.sample(30, &["start", "main", "load", "memcpy"]);
    trace.count(50 * MS, "hash", 1001).count(450 * MS, "hash", 7000);
    trace
}

#[test]
fn samples_divide_a_timed_call_and_a_sleeper_keeps_its_time() {
    let report = program().report();
    let all = ["main", "hash", "nap", "load"];
    assert_eq!(all.map(|name| times(&report, name)), [[20, 430], [80, 80], [300, 300], [30, 50]]);
    assert_eq!(all.map(|name| method(&report, name).estimated), [true, true, false, true]);
    assert_eq!((report.methods.len(), report.overhead.tracer_ns), (4, 20 * MS));

    let hash = method(&report, "hash");
    assert_eq!((hash.calls, hash.timed_calls, hash.max_ns), (8002, 1, 100));
    assert_eq!(hash.self_error_ns / 100_000, 89, "the square root of 80 samples");
    assert_eq!(callers(&report, "hash"), [("main", 6001), ("load", 2001)]);
    assert_eq!([report.threads[0].calls, report.processes[0].calls, report.images[0].calls], [8005; 3]);
    assert_eq!((report.samples.count, report.samples.tracer), (150, 20));
    assert!(report.samples.methods.iter().all(|method| method.name != "[tracer]"));
}

#[test]
fn text_and_json_mark_the_estimates() {
    let report = program().report();
    let text = text(&report, &[]);
    for part in ["150 samples by perf_event · tracer ~20.0 ms", "8,001 calls of 1 method", "← ~6,001× main"]
    {
        assert!(text.contains(part), "no {part} in {text}");
    }
    assert!(text.contains("~80.0 ms") && text.contains(" 300 ms") && !text.contains("~300 ms"), "{text}");
    let mut json = Vec::new();
    write_json(&mut json, &report, &[]).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
    assert_eq!(
        (&json["methods"][1]["timed_calls"], &json["methods"][1]["estimated"]),
        (&1.into(), &true.into())
    );
    assert_eq!((&json["tracer_ns"], &json["samples"]["sampler"]), (&(20 * MS).into(), &"perf_event".into()));
}

#[test]
fn selectors_choose_counted_calls_too() {
    let mut trace = program();
    trace.start_thread("worker");
    trace.sample(5, &["hash"]).count(450 * MS, "hash", 500);
    let filter = |text| Selection { filter: Filter::parse(text).unwrap(), ..Selection::default() };

    let worker = trace.select(Selection { threads: vec!["worker".into()], ..Selection::default() });
    assert_eq!((worker.calls(), times(&worker, "hash")), (500, [5, 5]));
    let without = trace.select(filter("exclude=hash"));
    assert_eq!((without.calls(), times(&without, "main"), times(&without, "load")), (3, [80, 430], [50, 50]));
    let only = trace.select(filter("include=hash"));
    assert_eq!((only.calls(), times(&only, "hash")), (8502, [85, 85]));
    let early = trace.select(Selection { to: Some(Duration::from_millis(60)), ..Selection::default() });
    assert_eq!(method(&early, "hash").calls, 1002);
    let long =
        trace.select(Selection { min_duration: Some(Duration::from_millis(1)), ..Selection::default() });
    assert_eq!((long.calls(), times(&long, "load")), (3, [50, 50]));
    let top = program().select(Selection { depth: Some(1), ..Selection::default() });
    assert_eq!((top.methods.len(), times(&top, "main")), (1, [430, 430]));
}

#[test]
fn a_timed_call_goes_under_the_counted_ones_that_made_it() {
    let mut trace = adaptive(&["main", "dispatch", "grow"]);
    trace.enter(0, "main");
    (0..42).for_each(|index| _ = trace.call(index * MS, (index + 1) * MS, "grow"));
    trace.leave(52 * MS).count(52 * MS, "dispatch", 900).sample(10, &["main", "dispatch"]);
    let report = trace.sample(30, &["main", "dispatch", "grow"]).sample(10, &["main", "grow"]).report();
    assert_eq!(callers(&report, "grow"), [("dispatch", 31), ("main", 11)]);
    assert_eq!((times(&report, "grow"), method(&report, "dispatch").total_ns), ([42, 42], 41_500_000));
    assert!(method(&report, "grow").estimated);
}

#[test]
fn a_recursion_whose_outer_calls_are_timed_is_not_charged_twice() {
    let mut trace = adaptive(&["main", "fib"]);
    trace.enter(0, "main").enter(0, "fib").enter(0, "fib").leave(60 * MS).leave(100 * MS).leave(100 * MS);
    trace.sample(30, &["main", "fib", "fib", "fib"]).sample(45, &["main", "fib", "fib", "fib", "fib"]);
    let report = trace.sample(25, &["main", "fib", "fib", "[tracer]"]).count(MS, "fib", 1 << 40).report();
    assert_eq!([times(&report, "main"), times(&report, "fib")], [[0, 75], [75, 75]]);
}

#[test]
fn a_stack_that_was_cut_finds_its_timed_caller() {
    let mut trace = adaptive(&["main", "down"]);
    trace.enter(0, "main").call(0, 100, "down").leave(100 * MS).count(MS, "down", 1 << 20);
    let report = trace.sample(90, &["down"; 1024]).sample(10, &["main"]).report();
    assert_eq!([times(&report, "main"), times(&report, "down")], [[10, 100], [90, 90]]);
}

#[test]
fn a_busy_machine_slows_counted_methods_as_much_as_timed_ones() {
    let mut trace = adaptive(&["a", "b", "c", "waits", "step"]);
    for (index, name) in (0..).zip(["a", "b", "c", "waits"]) {
        trace.call(index * 200 * MS, (index * 200 + if name == "waits" { 900 } else { 200 }) * MS, name);
        trace.sample(80, &[name, "step"]).sample(20, &[name]);
    }
    let report = trace.count(MS, "step", 1000).report();
    assert_eq!(["step", "a", "waits"].map(|name| times(&report, name)[0]), [640, 40, 740]);
}

#[test]
fn inlined_and_unnamed_code_belongs_to_the_patched_function_that_holds_it() {
    let mut trace = adaptive(&["main", "small"]);
    let at = |offset| move |it: &mut Method| (it.offset, it.is_unresolved) = (offset, true);
    trace.define("app+0x100", MethodKind::Function, at(0x100));
    let skipped = vec![Skipped::with(|it| it.offset = 0x200)];
    let image = trace.image;
    trace.catalog.add_patching(Patching::with(|it| (it.image, it.timed, it.skipped) = (image, 3, skipped)));
    let main = trace.define("main", MethodKind::Place, |_| {});
    let inlined = trace.define("small", MethodKind::Place, |it| it.inlined_into = main);
    let inside = trace.define("app+0x1f0", MethodKind::Place, at(0x1f0));
    let beyond = trace.define("app+0x210", MethodKind::Place, at(0x210));
    trace.call(0, 70 * MS, "main").count(MS, "small", 10).count(MS, "app+0x100", 10);
    trace.sample_places(10, &[inlined]).sample_places(20, &[main, inside]).sample_places(40, &[main, beyond]);
    let report = trace.report();
    assert_eq!(["main", "small", "app+0x100"].map(|name| times(&report, name)[0]), [50, 0, 20]);
}

#[test]
fn spans_are_found_by_path_or_else_looked_through() {
    let mut trace = adaptive(&[]);
    trace.enter(0, "app::main").enter(0, "parsing").call(0, 100, "app::Stack<_>::push").leave(100 * MS);
    trace.call(100 * MS, 300 * MS, "waiting").leave(300 * MS).count(MS, "app::Stack<_>::push", 99);
    trace.image = trace.catalog.add_image(Image::with(|image| image.name = "app-binary".into()));
    let [main, push] =
        ["app::main", "<app::Stack<u8>>::push"].map(|it| trace.define(it, MethodKind::Place, |_| {}));
    let report = trace.sample_places(70, &[main, push]).sample_places(30, &[main]).report();
    let found = ["app::main", "parsing", "app::Stack<_>::push", "waiting"].map(|name| times(&report, name));
    assert_eq!(found, [[0, 300], [30, 100], [70, 70], [200, 200]]);
    assert_eq!(callers(&report, "app::Stack<_>::push"), [("parsing", 100)]);
}

#[test]
fn the_hooks_in_a_rust_program_are_the_tracers_time() {
    let mut trace = adaptive(&[]);
    trace.call(0, 50 * MS, "app::main").sample(30, &["app::main"]);
    let report = trace
        .sample(20, &["app::main", "ringtrace::rust::site::Site::enter", "core::cell::Cell::get"])
        .report();
    assert_eq!((times(&report, "app::main"), report.overhead.tracer_ns), ([30, 30], 20 * MS));
    assert_eq!((report.samples.methods.len(), report.samples.tracer), (1, 20));
}

#[test]
fn without_samples_counted_calls_last_as_long_as_the_timed_ones() {
    let mut trace = adaptive(&[]);
    trace.catalog.update_process(trace.process, |process| process.clock_cost_ps = 10_000);
    trace.enter(0, "main");
    (0..10).for_each(|index| _ = trace.call(index * 100, index * 100 + 50, "step"));
    let report = trace.leave(100 * MS).count(100 * MS, "step", 999_990).report();
    assert_eq!((method(&report, "step").self_ns, times(&report, "main")), (40 * MS, [60, 100]));
    assert!(report.notes[0].contains("no samples"), "{:?}", report.notes);
}

#[test]
fn a_function_that_is_only_counted_has_no_time_without_adaptive() {
    let mut trace = Trace::new();
    let report = trace.call(0, 9 * MS, "main").count(MS, "odd", 7).report();
    assert_eq!(
        (method(&report, "odd").calls, times(&report, "odd"), times(&report, "main")),
        (7, [0, 0], [9, 9])
    );
    let text = text(&report, &[Section::Methods]);
    let row = text.lines().find(|line| line.ends_with(" odd")).unwrap();
    assert_eq!(
        row.split_whitespace().collect::<Vec<_>>(),
        ["-", "0.0%", "-", "7", "0", "-", "-", "-", "odd"]
    );
}

#[test]
fn compiling_shows_apart_and_once() {
    for (timed_ms, jit_ms) in [(0, 30), (20, 30), (40, 40)] {
        let mut trace = adaptive(&["main"]);
        let (method_id, duration_ns) = (trace.method("main"), timed_ms * MS);
        let jit = ManagedEvent::Jit {
            method: method_id,
            code_address: 0,
            code_size: 0,
            duration_ns,
            precompiled: false,
        };
        trace.enter(0, "main").push(50 * MS, Event::Managed(jit)).leave(100 * MS);
        let report = trace.sample(30, &["main", "[jit]"]).sample(70, &["main"]).report();
        assert_eq!(times(&report, "main"), [100 - jit_ms, 100]);
        let found = [report.overhead.jit_ns, method(&report, "main").jit_ns].map(|it| (it + MS / 2) / MS);
        assert_eq!(found, [jit_ms; 2]);
    }
}

#[test]
fn samples_of_a_collection_are_not_charged_to_the_method_that_allocated() {
    let mut trace = adaptive(&["main", "make"]);
    trace.define("collect", MethodKind::Place, |_| {});
    let phase = |phase: GcPhase| Event::Managed(ManagedEvent::GcPhase { phase: phase as u8, generation: 0 });
    trace.enter(0, "main").push(10 * MS, phase(GcPhase::StoppingWorld));
    trace.push(70 * MS, phase(GcPhase::WorldRestarted)).leave(100 * MS).count(MS, "make", 1000);
    trace.sample(65, &["main", "make", "collect"]).sample(10, &["main", "make"]).sample(25, &["main"]);
    let report = trace.report();
    assert_eq!([times(&report, "main"), times(&report, "make")], [[25, 100], [15, 15]]);
    assert_eq!(method(&report, "main").gc_ns, 60 * MS);
}

#[test]
fn methods_that_all_sleep_are_not_taken_for_a_busy_machine() {
    let mut trace = adaptive(&["a", "b", "c", "step"]);
    for (start, end, name) in [(0, 150, "a"), (150, 450, "b"), (450, 1450, "c")] {
        trace.call(start * MS, end * MS, name).sample(100, &[name, "step"]);
    }
    let report = trace.count(MS, "step", 1000).report();
    assert_eq!(["step", "a", "b", "c"].map(|name| times(&report, name)[0]), [300, 50, 200, 900]);
}

#[test]
fn a_fully_timed_report_says_when_the_clock_is_a_large_part() {
    for (call_ns, is_said) in [(30, true), (3000, false)] {
        let mut trace = Trace::new();
        trace.catalog.update_process(trace.process, |process| process.clock_cost_ps = 10_000);
        (0..100_000).for_each(|index| _ = trace.call(index * call_ns, (index + 1) * call_ns, "f"));
        let report = trace.report();
        assert_eq!(report.notes.iter().any(|note| note.contains("`adaptive`")), is_said);
        assert_eq!((report.overhead.tracer_ns, method(&report, "f").self_ns), (2 * MS, 100_000 * call_ns));
    }
}

#[test]
fn an_image_is_listed_once_and_its_skipped_functions_on_request() {
    let mut trace = Trace::new();
    for _ in 0..2 {
        let image = trace.catalog.add_image(Image::with(|image| image.name = "libz.so".into()));
        trace.catalog.add_patching(Patching::with(|it| {
            (it.image, it.functions, it.timed, it.counted_only) = (image, 10, 7, 2);
            it.skipped = vec![Skipped::with(|it| (it.name, it.reason) = ("tiny".into(), "too short".into()))];
        }));
    }
    let report = trace.report();
    assert_eq!(report.patching.len(), 1);
    let (usual, asked) = (text(&report, &[]), text(&report, &[Section::Patching]));
    assert!(usual.contains("Of 10 functions, 1 could not be patched, and 2 can be counted"), "{usual}");
    assert!(!usual.contains("tiny") && asked.contains("too short  tiny"), "{asked}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_mix_gives_a_consistent_tree_with_exact_counts(
        steps in prop::collection::vec((0..9usize, 0..3 * MS), 0..60),
        samples in prop::collection::vec((1..9usize, prop::collection::vec(0..8usize, 0..6)), 0..20),
        counts in prop::collection::vec((0..6usize, 1..1000u64), 0..4),
    ) {
        const NAMES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "[tracer]", "[jit]"];
        let mut trace = adaptive(&NAMES[..3]);
        let (mut time, mut calls) = (0, [0; 6]);
        for (step, pause) in steps {
            time += pause;
            if let Some(calls) = calls.get_mut(step) {
                *calls += 1;
                trace.enter(time, NAMES[step]);
            } else {
                trace.leave(time);
            }
        }
        for (count, frames) in samples {
            trace.sample(count, &frames.iter().map(|&frame| NAMES[frame]).collect::<Vec<_>>());
        }
        for (index, count) in counts {
            calls[index] += count;
            trace.count(time, NAMES[index], count);
        }
        let report = trace.report();
        let (tree, nodes) = (&report.tree, report.tree.nodes());
        for (index, node) in (0..).zip(nodes) {
            let below: u64 = tree.children(index).iter().map(|&child| nodes[child as usize].total).sum();
            prop_assert_eq!(node.total, node.own + tree.compiling_ns(index) + below);
        }
        prop_assert_eq!(report.calls(), calls.iter().sum::<u64>());
        for (index, method) in (0..).zip(&report.methods) {
            let own = || nodes[1..].iter().filter(move |node| node.method == index);
            prop_assert_eq!(method.calls, calls[NAMES.iter().position(|name| *name == method.name).unwrap()]);
            prop_assert_eq!(method.calls, own().map(|node| node.calls).sum::<u64>());
            prop_assert_eq!(method.self_ns, own().map(|node| node.own).sum::<u64>());
            prop_assert!(method.self_ns <= method.total_ns);
        }
    }
}
