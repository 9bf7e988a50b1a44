//! A finished tree of call paths.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::add;

/// One call path. The unit of `total` and `own` is the tree's: nanoseconds or samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// An earlier node; the root's is itself.
    pub parent: u32,
    /// The last method of the path. The root has none, and this means nothing.
    pub method: u32,
    /// How many calls took this path.
    pub calls: u64,
    /// With its children.
    pub total: u64,
    /// Without them, and without GC pauses and compilations.
    pub own: u64,
}

/// Call paths, with node 0 as the root above all outermost calls.
#[derive(Clone, Debug)]
pub struct Tree {
    nodes: Vec<Node>,
    /// Where each node's children start in `children`, and where the last one's end.
    starts: Vec<u32>,
    children: Vec<u32>,
    /// By node; few have any.
    paused_ns: FxHashMap<u32, u64>,
    compiling_ns: FxHashMap<u32, u64>,
}

/// A [`Tree`] of calls that can still be changed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unindexed {
    pub nodes: Vec<Node>,
    pub paused_ns: FxHashMap<u32, u64>,
    pub compiling_ns: FxHashMap<u32, u64>,
}

impl Unindexed {
    pub fn index(self) -> Tree {
        Tree { paused_ns: self.paused_ns, compiling_ns: self.compiling_ns, ..Tree::new(self.nodes) }
    }
}

impl Default for Tree {
    fn default() -> Self {
        Self::new(vec![Node::default()])
    }
}

impl Tree {
    /// Indexes `nodes`, in which the root comes first and every parent before its children.
    pub(crate) fn new(nodes: Vec<Node>) -> Self {
        let mut starts = vec![0u32; nodes.len() + 2];
        for node in &nodes[1..] {
            starts[node.parent as usize + 2] += 1;
        }
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        // Filling a node's range moves its cursor, one place up, to where the next range starts.
        let mut children = vec![0; nodes.len() - 1];
        for (index, node) in nodes.iter().enumerate().skip(1) {
            let cursor = &mut starts[node.parent as usize + 1];
            children[*cursor as usize] = index as u32;
            *cursor += 1;
        }
        starts.pop();
        for range in starts.windows(2) {
            children[range[0] as usize..range[1] as usize].sort_unstable_by_key(|&child| {
                let node = &nodes[child as usize];
                (Reverse((node.total, node.calls)), child)
            });
        }
        Self { nodes, starts, children, paused_ns: FxHashMap::default(), compiling_ns: FxHashMap::default() }
    }

    /// All nodes. A parent comes before its children.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// How long GC pauses stopped a node's own code. That is part of its `total` and not of its `own`.
    pub fn paused_ns(&self, node: u32) -> u64 {
        self.paused_ns.get(&node).copied().unwrap_or(0)
    }

    /// The same for a managed runtime's compiler, in a trace that was recorded with `adaptive`.
    pub fn compiling_ns(&self, node: u32) -> u64 {
        self.compiling_ns.get(&node).copied().unwrap_or(0)
    }

    /// Whether there is only the root.
    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    /// The children of a node, the largest first.
    pub fn children(&self, node: u32) -> &[u32] {
        &self.children[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    /// Every node but the root with its depth, each before its children. Outermost calls have depth 0.
    pub fn walk(&self) -> impl Iterator<Item = (usize, u32)> {
        let mut levels = vec![self.children(0).iter()];
        std::iter::from_fn(move || {
            loop {
                if let Some(&node) = levels.last_mut()?.next() {
                    levels.push(self.children(node).iter());
                    return Some((levels.len() - 2, node));
                }
                levels.pop();
            }
        })
    }

    /// The same nodes, each with whether none of its ancestors has its method, of which there are so many.
    pub(crate) fn walk_with_recursion(&self, methods: usize) -> impl Iterator<Item = (u32, bool)> {
        self.walk_in_groups(methods, |method| method)
    }

    /// By method, the part of its total that the total of another method of its group holds too. `groups` gives
    /// each method the number of one in its group.
    pub fn totals_within_groups(&self, groups: &[usize]) -> Vec<u64> {
        let mut totals = vec![0; groups.len()];
        let grouped = self.walk_in_groups(groups.len(), |method| groups[method]);
        for ((index, is_outermost), (_, leads_group)) in self.walk_with_recursion(groups.len()).zip(grouped) {
            let node = &self.nodes[index as usize];
            add(&mut totals[node.method as usize], if is_outermost && !leads_group { node.total } else { 0 });
        }
        totals
    }

    fn walk_in_groups(
        &self,
        groups: usize,
        group: impl Fn(usize) -> usize,
    ) -> impl Iterator<Item = (u32, bool)> {
        let (mut on_path, mut path) = (vec![0u32; groups], Vec::<usize>::new());
        self.walk().map(move |(depth, node)| {
            path.drain(depth..).for_each(|method| on_path[method] -= 1);
            let method = group(self.nodes[node as usize].method as usize);
            on_path[method] += 1;
            path.push(method);
            (node, on_path[method] == 1)
        })
    }

    /// The methods on the way to a node, innermost first.
    pub fn path(&self, node: u32) -> impl Iterator<Item = u32> {
        let ancestors = std::iter::successors(Some(node), |&node| Some(self.nodes[node as usize].parent));
        ancestors.take_while(|&node| node != 0).map(|node| self.nodes[node as usize].method)
    }
}

/// For each node, the sum of `amount` over it and everything below it.
pub(crate) fn sum_upwards(nodes: &[Node], amount: impl Fn(&Node) -> u64) -> Vec<u64> {
    let mut sums: Vec<u64> = nodes.iter().map(amount).collect();
    for index in (1..nodes.len()).rev() {
        let below = sums[index];
        add(&mut sums[nodes[index].parent as usize], below);
    }
    sums
}
