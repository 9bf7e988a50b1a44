//! A tree turned upside down: where the weight lies, and then who called that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use ringtrace_trace::PathTree;

use super::prune::{Bar, Pruned};
use super::{Stacks, Weight};

/// Stacks that agree so far: each one's next node outwards, and its weight.
type Group = Vec<(u32, u64)>;

impl Pruned {
    /// The whole inverted tree can be far larger than the other, so only its widest frames are ever made.
    pub fn inverted(stacks: &Stacks, weight: Weight, limit: usize) -> Self {
        let nodes = stacks.paths.nodes();
        let (mut tree, mut figures) = (PathTree::<u32>::default(), Vec::<(u64, u64)>::new());
        // Frames that are yet to be kept: total, parent and frame, and the place of their group.
        let (mut candidates, mut groups) = (BinaryHeap::new(), Vec::<Group>::new());
        let mut group: Group = (0..).zip(stacks.own(weight)).filter(|(_, own)| *own > 0).collect();
        let sum = |group: &Group| group.iter().fold(0u64, |sum, (_, weight)| sum.saturating_add(*weight));
        loop {
            let (bar, total) = (figures.len() as u32, sum(&group));
            let (mut callers, mut ending_here) = (BTreeMap::<u32, Group>::new(), 0u64);
            for (node, weight) in group {
                match &nodes[node as usize] {
                    _ if node == 0 => ending_here = ending_here.saturating_add(weight),
                    node => callers.entry(node.key).or_default().push((node.parent, weight)),
                }
            }
            figures.push((total, ending_here));
            for (frame, callers) in callers {
                candidates.push((sum(&callers), Reverse((bar, frame)), groups.len()));
                groups.push(callers);
            }
            if figures.len() > limit {
                break;
            }
            let Some((_, Reverse((parent, frame)), place)) = candidates.pop() else { break };
            tree.add_distinct(parent, frame);
            group = std::mem::take(&mut groups[place]);
        }
        let bar = |(node, depth): (u32, usize)| {
            let ((total, own), frame) = (figures[node as usize], tree.nodes()[node as usize].key);
            Bar { node, depth, frame, total, own }
        };
        let walked =
            tree.walk((1..figures.len() as u32).collect(), |node| (figures[node as usize].0, Reverse(node)));
        let left_out = candidates.peek().map(|&(widest, ..)| (candidates.len(), widest));
        Self { bars: walked.into_iter().map(bar).collect(), total: figures[0].0, left_out }
    }
}
