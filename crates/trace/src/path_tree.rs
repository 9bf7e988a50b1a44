//! Gathers paths, such as call stacks, into a tree in which they share their beginnings.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// The last step of a path.
#[derive(Clone, Copy, Debug, Default)]
pub struct PathNode<K> {
    /// The path without this step. It has a lower number, except that the root is its own parent.
    pub parent: u32,
    /// What tells this step from its siblings, such as a frame. The root's means nothing.
    pub key: K,
}

/// A node for each distinct path, numbered in order of first sight. Node 0 is the empty path.
#[derive(Clone, Debug)]
pub struct PathTree<K> {
    nodes: Vec<PathNode<K>>,
    children: FxHashMap<(u32, K), u32>,
}

impl<K: Default> Default for PathTree<K> {
    fn default() -> Self {
        Self { nodes: vec![PathNode::default()], children: FxHashMap::default() }
    }
}

impl<K: Clone + Eq + Hash> PathTree<K> {
    /// The node for `key` below `parent`, which is added if it is new.
    #[inline]
    pub fn child(&mut self, parent: u32, key: K) -> u32 {
        *self.children.entry((parent, key)).or_insert_with_key(|(_, key)| {
            self.nodes.push(PathNode { parent, key: key.clone() });
            self.nodes.len() as u32 - 1
        })
    }

    /// Adds a node that [`child`](Self::child) will not find. Paths that are known to be distinct
    /// take less than half the memory this way.
    pub fn add_distinct(&mut self, parent: u32, key: K) -> u32 {
        self.nodes.push(PathNode { parent, key });
        self.nodes.len() as u32 - 1
    }

    /// Frees what only [`child`](Self::child) needs.
    pub fn stop_growing(&mut self) {
        self.children = FxHashMap::default();
    }

    /// All nodes, by number.
    pub fn nodes(&self) -> &[PathNode<K>] {
        &self.nodes
    }

    /// The keys from a node out to the root.
    pub fn path(&self, node: u32) -> impl Iterator<Item = &K> {
        let get = |index: u32| (index != 0).then(|| &self.nodes[index as usize]);
        std::iter::successors(get(node), move |node| get(node.parent)).map(|node| &node.key)
    }

    /// Given what each node weighs by itself, gives what it weighs with all below it.
    pub fn totals(&self, mut weights: Vec<u64>) -> Vec<u64> {
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            weights[node.parent as usize] = weights[node.parent as usize].saturating_add(weights[index]);
        }
        weights
    }

    /// Walks the `kept` nodes, among which are all their ancestors but the root. Each comes with its
    /// depth and before its children, and of those the highest in `rank` comes first.
    pub fn walk<R: Ord>(&self, mut kept: Vec<u32>, rank: impl Fn(u32) -> R) -> Vec<(u32, usize)> {
        let parent = |node: u32| self.nodes[node as usize].parent;
        kept.sort_unstable_by_key(|&node| (parent(node), rank(node)));
        let children = |of: u32| {
            let first = kept.partition_point(|&node| parent(node) < of);
            kept[first..].iter().copied().take_while(move |&node| parent(node) == of)
        };
        let mut walked = Vec::with_capacity(kept.len());
        let mut pending: Vec<_> = children(0).map(|node| (node, 0)).collect();
        while let Some((node, depth)) = pending.pop() {
            walked.push((node, depth));
            pending.extend(children(node).map(|child| (child, depth + 1)));
        }
        walked
    }
}
