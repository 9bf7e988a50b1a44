//! The call tree while it grows: a node for each distinct call path, up to a limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;

use crate::slot;

/// How many more paths may be kept, which bounds the memory of any trace. Its clones share the number.
#[derive(Clone, Debug)]
pub struct PathBudget(Arc<AtomicUsize>);

impl Default for PathBudget {
    fn default() -> Self {
        Self::new(3_000_000)
    }
}

impl PathBudget {
    /// For so many paths.
    pub fn new(paths: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(paths)))
    }

    fn take_one(&self) -> bool {
        // Only a count, so it is relaxed.
        self.0.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Path {
    pub parent: u32,
    pub method: u32,
    pub calls: u64,
    pub total_ns: u64,
    /// Programs repeat themselves, so the child that was called first, and the sibling that was
    /// called after this one, are likely to be so again. That saves most look-ups.
    pub guesses: [u32; 2],
}

/// Places in `Path::guesses`.
pub(super) const FIRST_CHILD: usize = 0;
pub(super) const NEXT_SIBLING: usize = 1;

/// Calls that are not in the tree still count for their caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Edge {
    pub caller: u32,
    pub method: u32,
    pub is_outermost: bool,
}

#[derive(Debug)]
pub(super) struct Paths {
    /// The root, the tree's nodes, and once that is full a node for each of `edges`.
    pub nodes: Vec<Path>,
    /// For each node of the tree, whether its method is not among its ancestors'.
    pub is_outermost: Vec<bool>,
    pub edges: FxHashMap<Edge, u32>,
    /// Open addressing over the tree's nodes, with 0 for a free place. A map would hold every key
    /// a second time.
    table: Vec<u32>,
    /// For each node, what its guesses were before. In the C# compiler the first
    /// guess is wrong for one call in ten, and both for one in forty.
    second_guesses: Vec<[u32; 2]>,
    budget: PathBudget,
}

/// Stands for the method of the root, and for the parent of a node outside the tree.
pub(super) const NONE: u32 = u32::MAX;

impl Paths {
    pub fn new(budget: PathBudget) -> Self {
        Self {
            nodes: vec![Path { parent: NONE, method: NONE, ..Path::default() }],
            is_outermost: vec![true],
            edges: FxHashMap::default(),
            table: vec![0; 256],
            second_guesses: Vec::new(),
            budget,
        }
    }

    /// How many of `nodes` are in the tree.
    pub fn tree_len(&self) -> usize {
        self.is_outermost.len()
    }

    /// The node for a call of `method` from `parent`, whose latest callee was `previous`, or 0. It
    /// becomes the guess for the next time.
    #[inline]
    pub fn child(
        &mut self,
        parent: u32,
        previous: u32,
        method: u32,
        is_outermost: impl FnOnce() -> bool,
    ) -> u32 {
        let (owner, side) =
            if previous == 0 { (parent as usize, FIRST_CHILD) } else { (previous as usize, NEXT_SIBLING) };
        let second = self.second_guesses.get(owner).map_or(0, |guesses| guesses[side]);
        let is_right = self.nodes[second as usize].method == method;
        let found = if is_right { second } else { self.find(parent, method, is_outermost) };
        // Outside the tree a node has many parents, so there a guess could not be told by its method.
        if owner.max(found as usize) < self.tree_len() {
            let first = std::mem::replace(&mut self.nodes[owner].guesses[side], found);
            slot(&mut self.second_guesses, owner)[side] = first;
        }
        found
    }

    /// The place in the table that holds this path, or else the free one where it belongs.
    #[inline]
    fn place(&self, parent: u32, method: u32) -> usize {
        let mut place = self.home(parent, method);
        loop {
            let index = self.table[place];
            let node = &self.nodes[index as usize];
            if index == 0 || node.parent == parent && node.method == method {
                return place;
            }
            place = (place + 1) & (self.table.len() - 1);
        }
    }

    #[inline]
    fn home(&self, parent: u32, method: u32) -> usize {
        let key = u64::from(parent) << 32 | u64::from(method);
        let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> (64 - self.table.len().trailing_zeros())) as usize
    }

    /// The same, without guesses.
    pub fn find(&mut self, parent: u32, method: u32, is_outermost: impl FnOnce() -> bool) -> u32 {
        if (parent as usize) < self.tree_len() {
            let place = self.place(parent, method);
            if self.table[place] != 0 {
                return self.table[place];
            }
            if self.budget.take_one() {
                return self.insert(place, Path { parent, method, ..Path::default() }, is_outermost());
            }
        }
        let edge = Edge { caller: self.nodes[parent as usize].method, method, is_outermost: is_outermost() };
        *self.edges.entry(edge).or_insert_with(|| {
            self.nodes.push(Path { parent: NONE, method, ..Path::default() });
            self.nodes.len() as u32 - 1
        })
    }

    fn insert(&mut self, place: usize, path: Path, is_outermost: bool) -> u32 {
        let index = self.nodes.len() as u32;
        self.nodes.push(path);
        self.is_outermost.push(is_outermost);
        self.table[place] = index;
        if self.nodes.len() * 2 > self.table.len() {
            self.grow();
        }
        index
    }

    #[cold]
    fn grow(&mut self) {
        let size = std::mem::take(&mut self.table).len() * 2;
        self.table = vec![0; size];
        for (index, node) in self.nodes.iter().enumerate().skip(1) {
            let mut place = self.home(node.parent, node.method);
            while self.table[place] != 0 {
                place = (place + 1) & (size - 1);
            }
            self.table[place] = index as u32;
        }
    }

    /// Frees what only growing needs.
    pub fn stop_growing(&mut self) {
        (self.table, self.second_guesses) = Default::default();
    }
}
