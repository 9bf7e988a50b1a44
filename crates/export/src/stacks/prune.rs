//! The widest frames of a tree, for a picture of bounded size.

use std::cmp::Reverse;

use super::{Stacks, Weight};

#[derive(Clone, Copy)]
pub(crate) struct Bar {
    pub(super) node: u32,
    pub depth: usize,
    pub frame: u32,
    pub total: u64,
    pub own: u64,
}

pub(crate) struct Pruned {
    /// Each before its children, and the widest of those first.
    pub bars: Vec<Bar>,
    pub total: u64,
    /// How many frames were left out, and the widest one's total.
    pub left_out: Option<(usize, u64)>,
}

impl Pruned {
    pub fn new(stacks: &Stacks, weight: Weight, limit: usize) -> Self {
        let totals = stacks.paths.totals(stacks.own(weight));
        let total = |node: u32| totals[node as usize];

        // A parent is at least as wide as its child and has a lower number, so none is left out first.
        let mut kept: Vec<_> = (1..totals.len() as u32).filter(|&node| total(node) > 0).collect();
        let left_out = (kept.len() > limit).then(|| {
            let widest = *kept.select_nth_unstable_by_key(limit, |&node| (Reverse(total(node)), node)).1;
            (kept.len() - limit, total(widest))
        });
        kept.truncate(limit);

        let bar = |(node, depth): (u32, usize)| Bar {
            node,
            depth,
            frame: stacks.paths.nodes()[node as usize].key,
            total: total(node),
            own: 0,
        };
        let mut bars: Vec<_> =
            stacks.paths.walk(kept, |node| (total(node), Reverse(node))).into_iter().map(bar).collect();

        // Worked out again rather than kept, since a tree may have millions of nodes.
        let total = totals[0];
        drop(totals);
        let own = stacks.own(weight);
        bars.iter_mut().for_each(|bar| bar.own = own[bar.node as usize]);
        Self { bars, total, left_out }
    }
}
