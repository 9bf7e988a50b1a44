//! The widest frames of a tree, for a picture of bounded size.

use std::cmp::Reverse;

use super::{Stacks, Weight};

#[derive(Clone, Copy)]
pub(crate) struct Bar {
    node: u32,
    pub depth: u32,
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
        let mut totals = stacks.own(weight);
        for (index, node) in stacks.nodes.iter().enumerate().skip(1).rev() {
            totals[node.parent as usize] = totals[node.parent as usize].saturating_add(totals[index]);
        }
        let total = |node: u32| totals[node as usize];
        let parent = |node: u32| stacks.nodes[node as usize].parent;

        // A parent is at least as wide as its child and has a lower number, so none is left out first.
        let mut kept: Vec<_> = (1..stacks.nodes.len() as u32).filter(|&node| total(node) > 0).collect();
        let left_out = (kept.len() > limit).then(|| {
            let widest = *kept.select_nth_unstable_by_key(limit, |&node| (Reverse(total(node)), node)).1;
            (kept.len() - limit, total(widest))
        });
        kept.truncate(limit);

        kept.sort_unstable_by_key(|&node| (parent(node), total(node), Reverse(node)));
        let children = |of: u32| {
            let first = kept.partition_point(|&node| parent(node) < of);
            kept[first..].iter().copied().take_while(move |&node| parent(node) == of)
        };
        let mut bars = Vec::with_capacity(kept.len());
        let mut pending: Vec<_> = children(0).map(|node| (node, 0)).collect();
        while let Some((node, depth)) = pending.pop() {
            let frame = stacks.nodes[node as usize].frame;
            bars.push(Bar { node, depth, frame, total: total(node), own: 0 });
            pending.extend(children(node).map(|child| (child, depth + 1)));
        }

        // Worked out again rather than kept, since a tree may have millions of nodes.
        let total = totals[0];
        drop(totals);
        let own = stacks.own(weight);
        bars.iter_mut().for_each(|bar| bar.own = own[bar.node as usize]);
        Self { bars, total, left_out }
    }
}
