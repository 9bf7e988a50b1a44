//! Turns the running totals of calls into the report's methods, tree, images and slowest calls.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ringtrace_trace::Catalog;
use rustc_hash::FxHashMap;

use super::Calls;
use super::paths::{Edge, NONE};
use super::slowest::Kept;
use crate::durations::Durations;
use crate::estimate::{Evidence, estimate};
use crate::managed::Pauses;
use crate::names::{name_and_image, sort_and_renumber};
use crate::text::count;
use crate::tree::Unindexed;
use crate::{Caller, ImageStats, MethodStats, Node, Report, Scope, SlowCall, Spent, add, sum};

/// An outlier's method was called at least this often, and it took this many times the median.
const OUTLIER_CALLS: u64 = 10;
const OUTLIER_FACTOR: u64 = 20;

impl Calls {
    /// Fills in the report, and gives the place in its methods of each method number.
    pub fn summarize(
        mut self,
        catalog: &Catalog,
        scope: &Scope,
        pauses: &Pauses,
        evidence: &Evidence,
        report: &mut Report,
    ) -> Vec<u32> {
        self.paths.stop_growing();
        evidence.library_functions().for_each(|id| _ = self.learn(catalog, id));
        let durations = self.durations.finish(self.methods.len());
        let describe = |call| self.describe(catalog, scope, pauses, call);
        report.slowest = self.slowest.ranked().into_iter().map(describe).collect();
        report.outliers = self.outliers(&durations).into_iter().map(describe).collect();

        report.methods = self.method_stats(catalog, &durations);
        let outside = sum(self.paths.nodes[self.paths.tree_len()..].iter().map(|node| node.calls));
        if outside > 0 {
            report.notes.push(format!(
                "The call tree is full at {} paths: {} calls on further paths show there as their \
                 caller's self time. {}",
                count(self.paths.tree_len() as u64 - 1),
                count(outside),
                match evidence.is_adaptive {
                    true => "The numbers of calls are exact.",
                    false => "The figures for methods and callers are exact.",
                },
            ));
        }
        let jit_outside_ns = self.compiling_ns.remove(&0).unwrap_or(0);
        let mut tree = self.take_tree();
        if evidence.is_adaptive || self.methods.iter().any(|method| method.counted > 0) {
            (tree, report.overhead) =
                estimate(catalog, &self.names, evidence, scope.depth(), tree, &mut report.methods);
            add(&mut report.overhead.jit_ns, jit_outside_ns);
        }

        for (method, totals) in report.methods.iter_mut().zip(&self.methods) {
            // A thread that a collector has stopped is waiting too, and that is out of its self time already.
            let waiting_ns = totals.waiting_ns.saturating_sub(method.gc_ns);
            method.running_ns = report.has_waits.then(|| method.self_ns.saturating_sub(waiting_ns));
            method.allocated =
                Some(totals.allocated).filter(|_| !scope.has_min_duration()).unwrap_or_default();
        }

        let places = sort_and_renumber(&mut report.methods, |a, b| {
            (b.self_ns, b.calls, &a.name, &a.image).cmp(&(a.self_ns, a.calls, &b.name, &b.image))
        });
        for method in &mut report.methods {
            method.callers.iter_mut().for_each(|caller| caller.method = places[caller.method] as usize);
            method.callers.sort_by_key(|caller| (Reverse((caller.calls, caller.total_ns)), caller.method));
        }
        if scope.depth().is_some() {
            // Counted methods that lie deeper have nothing left, and so come last.
            let mut is_shown: Vec<_> =
                report.methods.iter().map(|it| it.calls > 0 || it.resumes > 0).collect();
            tree.nodes[1..].iter().for_each(|node| is_shown[places[node.method as usize] as usize] = true);
            report.methods.truncate(is_shown.iter().rposition(|&it| it).map_or(0, |last| last + 1));
        }
        report.images = images(&report.methods);
        tree.nodes[1..].iter_mut().for_each(|node| node.method = places[node.method as usize]);
        report.tree = tree.index();
        places
    }

    fn method_stats(&self, catalog: &Catalog, durations: &[Durations]) -> Vec<MethodStats> {
        let describe = |(number, totals): (usize, &super::MethodTotals)| {
            let method = catalog.method(self.names.id(number as u32));
            MethodStats {
                id: self.names.id(number as u32),
                name: method.name.clone(),
                image: catalog.image(method.image).name.clone(),
                file: method.file.clone(),
                line: method.line,
                resumes: totals.resumes,
                exceptions: totals.exceptions,
                max_ns: durations[number].max(),
                median_ns: durations[number].percentile(50),
                p99_ns: durations[number].percentile(99),
                spread: if self.keeps_spreads { durations[number].spread() } else { Vec::new() },
                ..MethodStats::default()
            }
        };
        let mut methods: Vec<_> = self.methods.iter().enumerate().map(describe).collect();

        let nodes = &self.paths.nodes;
        let in_tree = (1..self.paths.tree_len()).map(|index| {
            let (caller, method) = (nodes[nodes[index].parent as usize].method, nodes[index].method);
            (Edge { caller, method, is_outermost: self.paths.is_outermost[index] }, &nodes[index])
        });
        let outside = self.paths.edges.iter().map(|(&edge, &index)| (edge, &nodes[index as usize]));
        let mut callers = FxHashMap::<(u32, u32), Caller>::default();
        let mut self_ns = vec![0i128; methods.len()];
        for (edge, node) in in_tree.chain(outside) {
            let total_ns = if edge.is_outermost { node.total_ns } else { 0 };
            methods[edge.method as usize].timed_calls += node.calls;
            add(&mut methods[edge.method as usize].total_ns, total_ns);
            self_ns[edge.method as usize] += i128::from(node.total_ns);
            if edge.caller != NONE {
                self_ns[edge.caller as usize] -= i128::from(node.total_ns);
                let caller = callers.entry((edge.method, edge.caller)).or_default();
                caller.calls += node.calls;
                add(&mut caller.total_ns, total_ns);
            }
        }
        for ((method, self_ns), totals) in methods.iter_mut().zip(self_ns).zip(&self.methods) {
            method.calls = method.timed_calls.saturating_add(totals.counted);
            method.self_ns = self_ns.clamp(0, u64::MAX.into()) as u64;
        }
        for ((method, number), caller) in callers {
            methods[method as usize].callers.push(Caller { method: number as usize, ..caller });
        }

        for (&node, &stopped) in &self.stopped_ns {
            let method = &mut methods[nodes[node as usize].method as usize];
            add(&mut method.gc_ns, stopped);
            method.self_ns = method.self_ns.saturating_sub(stopped);
        }
        for (&node, &compiling) in self.compiling_ns.iter().filter(|(node, _)| **node != 0) {
            let method = &mut methods[nodes[node as usize].method as usize];
            let compiling = compiling.min(method.self_ns);
            add(&mut method.jit_ns, compiling);
            method.self_ns -= compiling;
        }
        methods
    }

    /// Its methods are method numbers.
    fn take_tree(&mut self) -> Unindexed {
        self.paths.nodes.truncate(self.paths.tree_len());
        // A path and a node have one size, so this reuses the memory.
        let convert = |path: super::paths::Path| Node {
            parent: path.parent,
            method: path.method,
            calls: path.calls,
            total: path.total_ns,
            own: path.total_ns,
        };
        let mut nodes: Vec<Node> = std::mem::take(&mut self.paths.nodes).into_iter().map(convert).collect();
        (nodes[0].parent, nodes[0].method) = (0, 0);
        for index in 1..nodes.len() {
            let Node { parent, total, .. } = nodes[index];
            let above = &mut nodes[parent as usize];
            above.own = above.own.saturating_sub(total);
            if parent == 0 {
                add(&mut above.total, total);
            }
        }
        let [paused_ns, compiling_ns] = [&mut self.stopped_ns, &mut self.compiling_ns].map(|times| {
            times.retain(|&node, time_ns| {
                let Some(node) = nodes.get_mut(node as usize) else { return false };
                *time_ns = node.own.min(*time_ns);
                node.own -= *time_ns;
                true
            });
            std::mem::take(times)
        });
        Unindexed { nodes, paused_ns, compiling_ns }
    }

    fn outliers(&self, durations: &[Durations]) -> Vec<&Kept> {
        let stands_out = |call: &&Kept| {
            let durations = &durations[call.method as usize];
            durations.count() >= OUTLIER_CALLS && call.duration / OUTLIER_FACTOR >= durations.percentile(50)
        };
        let mut calls: Vec<_> = self.slowest.worst_calls().filter(stands_out).collect();
        calls.sort_by_key(|call| Reverse((call.duration, call.serial)));
        calls.truncate(self.slowest.limit());
        calls
    }

    fn describe(&self, catalog: &Catalog, scope: &Scope, pauses: &Pauses, call: &Kept) -> SlowCall {
        let name_of = |number| catalog.method(self.names.id(number)).name.clone();
        let (name, image) = name_and_image(catalog, self.names.id(call.method));
        let callees = call.callees.iter();
        let mut spent: Vec<_> = callees
            .map(|callee| Spent {
                name: name_of(callee.method),
                calls: callee.calls,
                total_ns: callee.total_ns,
            })
            .collect();
        spent.sort_by_key(|spent| Reverse(spent.total_ns));
        let mut waits: Vec<_> = call.values.waits.iter().map(|sum| sum.describe(catalog, self)).collect();
        waits.sort_by_key(|wait| Reverse(wait.total_ns));
        let (start_ns, (from, to)) =
            (scope.since_start(catalog, call.process, call.start), scope.window_ns());
        let has_waits = catalog.process(call.process).has_waits;
        SlowCall {
            running_ns: has_waits
                .then(|| call.duration.saturating_sub(sum(waits.iter().map(|it| it.total_ns)))),
            waits: has_waits.then_some(waits),
            // With that selector, allocations do not come in order with the calls.
            allocated: Some(call.values.allocated).filter(|_| !scope.has_min_duration()).unwrap_or_default(),
            name,
            image,
            caller: (call.caller != NONE).then(|| name_of(call.caller)),
            thread: call.thread.index(),
            start_ns,
            clipped: from > 0 && start_ns <= from || start_ns.saturating_add(call.duration) >= to,
            duration_ns: call.duration,
            self_ns: call.duration - sum(spent.iter().map(|spent| spent.total_ns)),
            gc_ns: pauses.overlap(call.process, call.start, call.start + call.duration),
            ended: call.ended,
            value: call.values.value,
            arguments: call.values.arguments.clone(),
            spent,
        }
    }
}

fn images(methods: &[MethodStats]) -> Vec<ImageStats> {
    let mut images = BTreeMap::<&str, ImageStats>::new();
    for method in methods {
        let image = images.entry(&method.image).or_default();
        image.methods += 1;
        add(&mut image.calls, method.calls);
        add(&mut image.self_ns, method.self_ns);
    }
    let mut images: Vec<_> =
        images.into_iter().map(|(name, image)| ImageStats { name: name.into(), ..image }).collect();
    images.sort_by_key(|image| Reverse((image.self_ns, image.calls)));
    images
}
