//! Random calls on several threads, under random selectors, against sums over plain lists.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringtrace_analysis::{Config, Selection};
use ringtrace_trace::options::Filter;

use crate::trace::Trace;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Debug)]
struct Call {
    name: &'static str,
    start: u64,
    end: u64,
    caller: Option<usize>,
}

/// A thread, a method to enter or else a leave, and the time until the next step.
type Step = (usize, Option<usize>, u64);

/// The trace, and its calls with callers before callees. Some never end.
fn build(steps: &[Step]) -> (Trace, Vec<Call>) {
    let mut trace = Trace::new();
    let threads = [trace.thread, trace.start_thread("second"), trace.start_thread("third")];
    let end = steps.iter().map(|step| step.2).sum();
    let (mut calls, mut stacks, mut time) = (Vec::<Call>::new(), [const { Vec::new() }; 3], 0);
    for &(thread, method, pause) in steps {
        trace.thread = threads[thread];
        if let Some(method) = method {
            trace.enter(time, NAMES[method]);
            calls.push(Call {
                name: NAMES[method],
                start: time,
                end,
                caller: stacks[thread].last().copied(),
            });
            stacks[thread].push(calls.len() - 1);
        } else if let Some(call) = stacks[thread].pop() {
            trace.leave(time);
            calls[call].end = time;
        }
        time += pause;
    }
    trace.end_at(end);
    (trace, calls)
}

#[derive(Debug, Default, PartialEq)]
struct Sums {
    calls: u64,
    total: u64,
    own: u64,
    worst: u64,
    callers: BTreeMap<String, u64>,
}

/// The sums by method, and the total time by path.
fn expect(calls: &[Call], selection: &Selection) -> (BTreeMap<String, Sums>, BTreeMap<String, u64>) {
    let ns = |time: Duration| time.as_nanos() as u64;
    let (from, to) = (selection.from.map_or(0, ns), selection.to.map_or(u64::MAX, ns));
    let (mut sums, mut paths) = (BTreeMap::<String, Sums>::new(), BTreeMap::new());
    // For each call, the names that are left of its stack.
    let mut stacks: Vec<Vec<&str>> = Vec::new();
    for call in calls {
        let mut stack = call.caller.map_or(Vec::new(), |caller| stacks[caller].clone());
        let is_kept = selection.filter.allows(call.name, "app")
            && selection.depth.is_none_or(|depth| stack.len() < depth)
            && call.end - call.start >= selection.min_duration.map_or(0, ns)
            && call.start <= to
            && call.end >= from;
        if is_kept {
            let (time, is_new) = (call.end.min(to) - call.start.max(from), u64::from(call.start >= from));
            let method = sums.entry(call.name.into()).or_default();
            method.calls += is_new;
            method.total += if stack.contains(&call.name) { 0 } else { time };
            method.own += time;
            method.worst = method.worst.max(time);
            if let Some(&caller) = stack.last() {
                *method.callers.entry(caller.into()).or_default() += is_new;
                sums.get_mut(caller).unwrap().own -= time;
            }
            stack.push(call.name);
            *paths.entry(stack.concat()).or_default() += time;
        }
        stacks.push(stack);
    }
    (sums, paths)
}

fn selections() -> impl Strategy<Value = Selection> {
    let time = |most: u64| prop::option::weighted(0.4, (0..most).prop_map(Duration::from_nanos));
    let names = || prop::option::weighted(0.3, prop::sample::subsequence(&NAMES, 1..3));
    let list = |names: Option<Vec<&str>>| names.into_iter().flatten().map(String::from).collect();
    (time(500), time(500), time(60), prop::option::weighted(0.3, 1..6usize), names(), names()).prop_map(
        move |(from, length, min_duration, depth, include, exclude)| Selection {
            from,
            to: length.map(|length| from.unwrap_or_default() + length),
            min_duration,
            depth,
            filter: Filter { include: list(include), exclude: list(exclude) },
            ..Selection::default()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn reports_equal_plain_sums(
        steps in prop::collection::vec((0..3usize, prop::option::weighted(0.5, 0..4usize), 0..10u64), 0..200),
        selection in selections(),
        max_paths in prop_oneof![0..10usize, Just(1000)],
    ) {
        let (trace, calls) = build(&steps);
        let (sums, paths) = expect(&calls, &selection);
        let report = trace.analyse(selection, Config { paths: ringtrace_analysis::PathBudget::new(max_paths), ..Config::default() });

        let name = |method: usize| report.methods[method].name.clone();
        let found: BTreeMap<_, _> = report.methods.iter().map(|it| {
            let callers = it.callers.iter().map(|caller| (name(caller.method), caller.calls)).collect();
            (it.name.clone(), Sums { calls: it.calls, total: it.total_ns, own: it.self_ns, worst: it.max_ns, callers })
        }).collect();
        prop_assert_eq!(found, sums);

        let nodes = report.tree.nodes();
        prop_assert_eq!(nodes.len() - 1, paths.len().min(max_paths));
        prop_assert_eq!(report.tree.walk().count(), nodes.len() - 1);
        prop_assert_eq!(nodes.iter().map(|node| node.own).sum::<u64>(), nodes[0].total);
        for (depth, node) in report.tree.walk() {
            let path = report.tree.path(node).fold(String::new(), |path, method| name(method as usize) + &path);
            prop_assert_eq!((depth + 1, nodes[node as usize].total), (path.len(), paths[&path]));
        }
    }
}
