//! The estimated call tree while it is put together.

use ringtrace_trace::{PathTree, slot};

use crate::Overhead;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Entry {
    pub own_ns: u64,
    pub paused_ns: u64,
    pub compiling_ns: u64,
    pub timed_calls: u64,
    pub counted_calls: u64,
    /// The time of the samples that end here.
    pub sampled_ns: f64,
    /// Whether any sample passes through it.
    pub is_sampled: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Doubt {
    pub is_estimated: bool,
    pub has_estimated_callers: bool,
    /// Of its self time, in square nanoseconds.
    pub variance: f64,
}

pub(super) struct Draft {
    /// Its keys are method numbers.
    pub tree: PathTree<u32>,
    /// By node.
    pub entries: Vec<Entry>,
    /// By method number.
    pub doubts: Vec<Doubt>,
    pub overhead: Overhead,
}

impl Draft {
    pub fn new(methods: usize) -> Self {
        let (entries, doubts) = (vec![Entry::default()], vec![Doubt::default(); methods]);
        Self { tree: PathTree::default(), entries, doubts, overhead: Overhead::default() }
    }

    pub fn child(&mut self, parent: u32, method: u32) -> u32 {
        let node = self.tree.child(parent, method);
        slot(&mut self.entries, node as usize);
        node
    }

    pub fn entry(&mut self, node: u32) -> &mut Entry {
        &mut self.entries[node as usize]
    }

    /// The last method of a node's path; `None` for the root.
    pub fn method(&self, node: u32) -> Option<usize> {
        (node != 0).then(|| self.tree.nodes()[node as usize].key as usize)
    }

    pub fn parent(&self, node: u32) -> u32 {
        self.tree.nodes()[node as usize].parent
    }

    /// Marks the method of `node` as estimated, and adds to the variance of its self time.
    pub fn doubt(&mut self, node: u32, variance: f64) {
        if let Some(method) = self.method(node) {
            let doubt = &mut self.doubts[method];
            (doubt.is_estimated, doubt.variance) = (true, doubt.variance + variance);
        }
    }
}
