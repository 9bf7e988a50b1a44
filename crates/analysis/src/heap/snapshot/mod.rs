//! Snapshots of a managed heap: what is in it, what holds it, and what grew.

mod data;
mod dominators;
mod graph;
mod paths;
mod roots;
mod study;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use data::{Growth, Holder, Referrer, RootPath, Snapshot, Step, TypeGrowth, TypeShare};
pub(super) use graph::Graph;
use ringtrace_trace::Catalog;
pub(super) use roots::Roots;

use super::Heap;

/// This many of the first snapshots, and of the last, keep more than their totals.
const DETAILED_AT_EACH_END: usize = 16;

/// The snapshots of one process. Only one object graph is held at a time.
#[derive(Default)]
pub(super) struct Series {
    snapshots: Vec<Snapshot>,
    /// Two numbers whose details must be kept.
    pub chosen: Option<(usize, usize)>,
}

impl Series {
    pub fn add(&mut self, catalog: &Catalog, graph: &Graph, roots: &Roots, pid: u32, time_ns: u64) {
        let number = self.snapshots.len() + 1;
        let mut snapshot = Snapshot { number, pid, time_ns, ..study::study(catalog, graph, roots) };
        if let Some(previous) = self.snapshots.last() {
            let changes = compare(previous, &snapshot).types;
            let changes: BTreeMap<_, _> = changes.iter().map(|change| (&change.name, change)).collect();
            for share in &mut snapshot.types {
                if let Some(change) = changes.get(&share.name) {
                    (share.count_change, share.bytes_change) = (change.count_change, change.bytes_change);
                }
            }
        }
        self.snapshots.push(snapshot);

        let aged = number.saturating_sub(DETAILED_AT_EACH_END);
        if aged > DETAILED_AT_EACH_END && self.chosen.is_none_or(|(from, to)| aged != from && aged != to) {
            let snapshot = &mut self.snapshots[aged - 1];
            (snapshot.types, snapshot.holders, snapshot.detailed) = (Vec::new(), Vec::new(), false);
        }
    }
}

/// Adds every process's snapshots to `heap`, and the growth in the process that has most.
pub(super) fn gather(heap: &mut Heap, all: impl Iterator<Item = Series>, chosen: Option<(usize, usize)>) {
    let all: Vec<_> = all.map(|series| series.snapshots).collect();
    let longest = all.iter().min_by_key(|series| Reverse(series.len())).map_or(&[][..], Vec::as_slice);
    let numbered = |number: usize| longest.get(number.checked_sub(1)?);
    let (from, to) = chosen.unwrap_or((1, longest.len().max(2)));
    heap.growth = numbered(from).zip(numbered(to)).map(|(from, to)| compare(from, to));
    if chosen.is_some() && heap.growth.is_none() {
        let count = longest.len();
        heap.caveats.push(format!("Snapshots {from} and {to} cannot be compared: the trace has {count}."));
    }
    heap.snapshots = all.into_iter().flatten().collect();
}

fn compare(from: &Snapshot, to: &Snapshot) -> Growth {
    let difference = |from: u64, to: u64| to.wrapping_sub(from).cast_signed();
    let mut pairs = BTreeMap::<&str, [Option<&TypeShare>; 2]>::new();
    for (side, snapshot) in [from, to].into_iter().enumerate() {
        for share in &snapshot.types {
            pairs.entry(&share.name).or_default()[side] = Some(share);
        }
    }
    let changes = pairs.into_iter().map(|(name, sides)| {
        let [before, after] = sides.map(|side| side.map_or((0, 0), |share| (share.count, share.bytes)));
        TypeGrowth {
            name: name.into(),
            count_change: difference(before.0, after.0),
            bytes_change: difference(before.1, after.1),
            path: sides[1].and_then(|share| share.path.clone()),
        }
    });
    let mut types: Vec<_> = changes.filter(|it| it.count_change != 0 || it.bytes_change != 0).collect();
    types.sort_by_key(|change| Reverse(change.bytes_change));
    Growth {
        pid: to.pid,
        from: from.number,
        to: to.number,
        count_change: difference(from.count, to.count),
        bytes_change: difference(from.bytes, to.bytes),
        types,
    }
}
