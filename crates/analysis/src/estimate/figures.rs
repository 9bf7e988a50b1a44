//! Finishes the estimated tree, and takes the figures of methods and callers from it.

use std::collections::BTreeMap;

use super::draft::{Draft, Entry};
use crate::tree::Unindexed;
use crate::{Caller, MethodStats, Node, Overhead, Tree, add, sum};

/// A time counts as measured unless the estimates change it by more than one part in this many.
const EXACT_WITHIN: u64 = 50;

/// What a tree says of one method.
#[derive(Clone, Default)]
struct Figures {
    calls: u64,
    self_ns: u64,
    total_ns: u64,
    gc_ns: u64,
    jit_ns: u64,
    callers: BTreeMap<usize, Caller>,
}

pub(super) fn revise(
    measured: &Unindexed,
    draft: Draft,
    depth: Option<usize>,
    methods: &mut [MethodStats],
) -> (Unindexed, Overhead) {
    let (estimated, counted_calls) = finish(&draft, depth.unwrap_or(usize::MAX));
    let (before, after) = (figures(measured, methods.len()), figures(&estimated, methods.len()));
    for (number, (method, (before, after))) in methods.iter_mut().zip(before.iter().zip(after)).enumerate() {
        // A full tree lacks some calls, which the methods have. So only the change is applied.
        let moved = |now: u64, from: u64, to: u64| now.saturating_add(to).saturating_sub(from);
        let self_ns = moved(method.self_ns, before.self_ns, after.self_ns);
        let mut total_ns = moved(method.total_ns, before.total_ns, after.total_ns).max(self_ns);
        if method.calls == method.timed_calls {
            // One sample can stand for more time than the call had that it fell in.
            total_ns = total_ns.min(method.total_ns).max(self_ns);
        }
        let differs = |old: u64, new: u64| old.abs_diff(new) > old / EXACT_WITHIN;
        let doubt = draft.doubts[number];
        method.has_estimated_callers = doubt.has_estimated_callers;
        method.estimated = doubt.is_estimated
            || doubt.has_estimated_callers
            || differs(method.self_ns, self_ns)
            || differs(method.total_ns, total_ns);
        (method.self_ns, method.total_ns) = (self_ns, total_ns);
        method.self_error_ns = if method.estimated { doubt.variance.sqrt() as u64 } else { 0 };
        method.gc_ns = moved(method.gc_ns, before.gc_ns, after.gc_ns);
        method.jit_ns = moved(method.jit_ns, before.jit_ns, after.jit_ns);
        if method.estimated || before.calls == method.timed_calls {
            method.callers = after.callers.into_values().collect();
        }
        method.calls = method.timed_calls.saturating_add(counted_calls[number]);
    }
    let jit_ns = sum(draft.entries.iter().map(|entry| entry.compiling_ns));
    (estimated, Overhead { jit_ns, ..draft.overhead })
}

/// The tree down to `max_depth`, and by method the counted calls in it.
fn finish(draft: &Draft, max_depth: usize) -> (Unindexed, Vec<u64>) {
    let mut tree = Unindexed { nodes: vec![Node::default()], ..Unindexed::default() };
    let mut counted_calls = vec![0; draft.doubts.len()];
    // By node of the draft: where its time goes, and its depth.
    let mut places = vec![(0u32, 0usize)];
    for (path, entry) in draft.tree.nodes().iter().zip(&draft.entries).skip(1) {
        let (mut place, depth) = places[path.parent as usize];
        if depth < max_depth {
            let calls = entry.timed_calls.saturating_add(entry.counted_calls);
            tree.nodes.push(Node { parent: place, method: path.key, calls, ..Node::default() });
            add(&mut counted_calls[path.key as usize], entry.counted_calls);
            place = tree.nodes.len() as u32 - 1;
        }
        places.push((place, depth + 1));
        let &Entry { own_ns, paused_ns, compiling_ns, .. } = entry;
        add(&mut tree.nodes[place as usize].own, own_ns);
        add(&mut tree.nodes[place as usize].total, sum([own_ns, paused_ns, compiling_ns]));
        for (times, time_ns) in [(&mut tree.paused_ns, paused_ns), (&mut tree.compiling_ns, compiling_ns)] {
            if time_ns > 0 {
                add(times.entry(place).or_default(), time_ns);
            }
        }
    }
    for index in (1..tree.nodes.len()).rev() {
        let Node { parent, total, .. } = tree.nodes[index];
        add(&mut tree.nodes[parent as usize].total, total);
    }
    (tree, counted_calls)
}

fn figures(tree: &Unindexed, methods: usize) -> Vec<Figures> {
    let tree: Tree = tree.clone().index();
    let mut all = vec![Figures::default(); methods];
    for (index, is_outermost) in tree.walk_with_recursion(methods) {
        let node = tree.nodes()[index as usize];
        let (figures, total_ns) = (&mut all[node.method as usize], if is_outermost { node.total } else { 0 });
        add(&mut figures.calls, node.calls);
        add(&mut figures.self_ns, node.own);
        add(&mut figures.total_ns, total_ns);
        add(&mut figures.gc_ns, tree.paused_ns(index));
        add(&mut figures.jit_ns, tree.compiling_ns(index));
        if node.parent != 0 {
            let method = tree.nodes()[node.parent as usize].method as usize;
            let caller = figures.callers.entry(method).or_insert(Caller { method, ..Caller::default() });
            add(&mut caller.calls, node.calls);
            add(&mut caller.total_ns, total_ns);
        }
    }
    all
}
