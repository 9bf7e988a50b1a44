//! Follows each chain of samples down the owners, and gives it a path in the draft.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Role;
use super::chains::{Chains, Sampled};
use super::draft::Draft;
use super::owners::Owners;

/// A chain that could be in more unseen spans than this is divided among the likeliest.
const MAX_WAYS: usize = 8;

/// Samples that ended at one node of the draft.
#[derive(Clone, Copy, Debug)]
pub(super) struct Visit {
    pub owner: u32,
    pub node: u32,
    /// Whether the node is a counted method's, and not the owner's own.
    pub is_counted: bool,
    pub sampled: Sampled,
}

#[derive(Default)]
pub(super) struct Visits {
    pub all: Vec<Visit>,
    /// By owner and node of the draft, the time of the samples that found it there.
    places: BTreeMap<(u32, u32), f64>,
}

impl Visits {
    /// Where samples found an owner. It has several places if several counted methods lead to it.
    pub fn places(&self, owner: u32) -> impl Iterator<Item = (u32, f64)> + Clone {
        self.places.range((owner, 0)..=(owner, u32::MAX)).map(|(&(_, node), &weight)| (node, weight))
    }

    /// GC pauses are no part of the measured time, but the thread that collects is sampled through them.
    /// Mono's samples have no exact times, so as much is taken off the owner's samples in native code.
    pub fn discount_collections(&mut self, owners: &Owners, collecting_ns: &FxHashMap<u32, u64>) {
        // By the owner's method: the time of its collections, and that of those samples.
        let mut times = BTreeMap::<_, [f64; 2]>::new();
        for (&node, &time_ns) in collecting_ns {
            if let Some(&owner) = owners.of_node.get(node as usize) {
                times.entry(owners.method(owner)).or_default()[0] += time_ns as f64;
            }
        }
        for visit in &self.all {
            times.entry(owners.method(visit.owner)).or_default()[1] += visit.sampled.native;
        }
        for visit in self.all.iter_mut().filter(|visit| visit.sampled.native > 0.0) {
            let [collecting_ns, native_ns] = times[&owners.method(visit.owner)];
            visit.sampled.program -= visit.sampled.native * (collecting_ns / native_ns).min(1.0);
        }
    }
}

/// Where a part of a chain's samples has come to.
#[derive(Clone, Copy, Debug)]
struct Way {
    owner: u32,
    node: u32,
    is_counted: bool,
    share: f64,
}

pub(super) fn follow(chains: &Chains, owners: &Owners, roles: &[Role], draft: &mut Draft) -> Visits {
    let mut visits = Visits::default();
    let mut ways = vec![Way { owner: 0, node: 0, is_counted: false, share: 1.0 }];
    // Where each chain's ways start, and where the last one's end.
    let mut starts = vec![0, 1];
    for (index, chain) in chains.tree.nodes().iter().enumerate().skip(1) {
        let (method, total_ns) = (chain.key, chains.totals[index] as f64);
        let is_counted = roles[method as usize].is_counted();
        // Each is a way so far, the owner that it goes on to, and the share that does.
        let mut steps: Vec<(Way, Option<u32>, f64)> = Vec::new();
        for &way in &ways[starts[chain.parent as usize]..starts[chain.parent as usize + 1]] {
            let choices = match (is_counted, way.is_counted) {
                (true, _) if chains.cut.contains(&(index as u32)) => owners.callers(method),
                (true, true) => vec![(way.owner, 1.0)],
                (true, false) => owners.hosts(way.owner, method, way.share * total_ns),
                (false, _) => owners.callees(way.owner, method),
            };
            let whole: f64 = choices.iter().map(|&(_, weight)| weight).sum();
            steps.extend(
                choices.iter().map(|&(owner, weight)| (way, Some(owner), way.share * weight / whole)),
            );
            // No such call was timed there, as when a selector left it out. Its time is its caller's.
            steps.extend(choices.is_empty().then_some((way, None, way.share)));
        }
        steps.sort_by(|a, b| b.2.total_cmp(&a.2));
        steps.truncate(MAX_WAYS);
        let kept: f64 = steps.iter().map(|step| step.2).sum();
        for (way, owner, share) in steps {
            let mut way = Way { share: share / kept, ..way };
            if let Some(owner) = owner {
                let passed: Vec<u32> = owners.outwards(owner).take_while(|&it| it != way.owner).collect();
                for owner in passed.into_iter().rev() {
                    let timed = owners.tree.nodes()[owner as usize].key;
                    way.node = draft.child(way.node, timed);
                    *visits.places.entry((owner, way.node)).or_default() += way.share * total_ns;
                    draft.doubts[timed as usize].has_estimated_callers |= std::mem::take(&mut way.is_counted);
                }
                if is_counted {
                    way.node = draft.child(way.node, method);
                    draft.entry(way.node).is_sampled = true;
                }
                (way.owner, way.is_counted) = (owner, is_counted);
            }
            ways.push(way);
        }
        starts.push(ways.len());
    }

    for (sampled, range) in chains.own.iter().zip(starts.windows(2)).filter(|(it, _)| it.all() > 0.0) {
        for &Way { owner, node, is_counted, share } in &ways[range[0]..range[1]] {
            draft.entry(node).sampled_ns += sampled.all() * share;
            visits.all.push(Visit { owner, node, is_counted, sampled: sampled.times(share) });
        }
    }
    visits
}
