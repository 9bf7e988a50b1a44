//! Divides each method's counted calls among its paths, and times those that samples cannot show.

use std::collections::BTreeMap;

use super::draft::Draft;
use super::{Role, split};
use crate::{MethodStats, add, sum};

/// A sample speaks for the calls of this many of its innermost frames.
const NEAR_FRAMES: usize = 8;

/// Gives the nodes that got calls of a method that samples cannot show, by method. Calls of which nothing
/// is known go to the root if `keeps_unknown`.
pub(super) fn find_callers(
    roles: &[Role],
    methods: &[MethodStats],
    keeps_unknown: bool,
    draft: &mut Draft,
) -> BTreeMap<usize, Vec<u32>> {
    let near_ns = near_time(roles, draft);
    let mut nodes_of = vec![Vec::new(); methods.len()];
    for node in 1..draft.entries.len() as u32 {
        if let Some(method) = draft.method(node).filter(|&method| roles[method].is_counted()) {
            nodes_of[method].push(node);
        }
    }
    let mut unseen = BTreeMap::new();
    for (method, mut nodes) in nodes_of.into_iter().enumerate().filter(|(it, _)| roles[*it].is_counted()) {
        let mut calls = methods[method].calls - methods[method].timed_calls;
        draft.doubts[method].has_estimated_callers = true;
        if nodes.is_empty() && keeps_unknown {
            nodes.push(draft.child(0, method as u32));
        }
        for &node in &nodes {
            let entry = draft.entry(node);
            entry.counted_calls = u64::from(entry.is_sampled && entry.timed_calls == 0).min(calls);
            calls -= entry.counted_calls;
        }
        // Short calls of one method take about the same time, so more samples mean more calls.
        let near = |node: u32| near_ns.get(node as usize).copied().unwrap_or(0.0);
        let is_sampled = nodes.iter().any(|&node| near(node) > 0.0);
        let weight = |&node: &u32| match is_sampled {
            true => near(node),
            false => draft.entry(node).timed_calls.max(1) as f64,
        };
        let weights: Vec<f64> = nodes.iter().map(weight).collect();
        for (&node, part) in nodes.iter().zip(split(calls, weights.into_iter())) {
            draft.entry(node).counted_calls += part;
        }
        if roles[method] == Role::CountedUnseen {
            unseen.insert(method, nodes);
        }
    }
    unseen
}

/// By node, the samples in it or in counted methods just below. In a recursion only the innermost has them.
fn near_time(roles: &[Role], draft: &Draft) -> Vec<f64> {
    let mut near_ns = vec![0.0; draft.entries.len()];
    let mut passed = Vec::new();
    for (end, entry) in (0..).zip(&draft.entries).filter(|(_, entry)| entry.sampled_ns > 0.0) {
        passed.clear();
        for node in std::iter::successors(Some(end), |&node| Some(draft.parent(node))).take(NEAR_FRAMES) {
            let Some(method) = draft.method(node).filter(|&method| roles[method].is_counted()) else { break };
            if !passed.contains(&method) {
                near_ns[node as usize] += entry.sampled_ns;
                passed.push(method);
            }
        }
    }
    near_ns
}

/// Takes each counted call of an `unseen` method to last as long as its timed ones did. That time comes out
/// of the caller's, as far as the caller has it.
pub(super) fn time_by_means(
    unseen: &BTreeMap<usize, Vec<u32>>,
    roles: &[Role],
    methods: &[MethodStats],
    clock_cost_ps: u64,
    draft: &mut Draft,
) {
    let mut payers = vec![0; draft.entries.len()];
    for node in 1..draft.entries.len() as u32 {
        let is_unseen = draft.method(node).is_some_and(|method| roles[method] == Role::CountedUnseen);
        payers[node as usize] = if is_unseen { payers[draft.parent(node) as usize] } else { node };
    }
    let mut bills = BTreeMap::<u32, Vec<(u32, u64)>>::new();
    for (&method, nodes) in unseen.iter().filter(|(method, _)| methods[**method].timed_calls > 0) {
        let MethodStats { calls, timed_calls, self_ns, median_ns, .. } = methods[method];
        // A few long calls, such as the outer ones of a recursion, say nothing of the many short ones.
        let mean_ns = (self_ns as f64 / timed_calls as f64).min(2.0 * median_ns as f64);
        let all_ns = ((mean_ns - clock_cost_ps as f64 / 1000.0) * calls as f64) as u64;
        let lacking_ns = all_ns.saturating_sub(sum(nodes.iter().map(|&node| draft.entry(node).own_ns)));
        let weights = nodes.iter().map(|&node| draft.entries[node as usize].counted_calls as f64);
        for (&node, time_ns) in nodes.iter().zip(split(lacking_ns, weights)) {
            bills.entry(payers[node as usize]).or_default().push((node, time_ns));
        }
    }
    for (payer, bills) in bills {
        let mut paid_ns = sum(bills.iter().map(|bill| bill.1));
        if payer != 0 {
            paid_ns = paid_ns.min(draft.entry(payer).own_ns);
            draft.entry(payer).own_ns -= paid_ns;
        }
        // Timing a short call changes it, so this may well be wrong by half.
        let variance = |time_ns: u64| (time_ns as f64 / 2.0).powi(2);
        if paid_ns > 0 {
            draft.doubt(payer, variance(paid_ns));
        }
        for (&(node, _), time_ns) in bills.iter().zip(split(paid_ns, bills.iter().map(|bill| bill.1 as f64)))
        {
            add(&mut draft.entry(node).own_ns, time_ns);
            draft.doubt(node, variance(time_ns));
        }
    }
}
