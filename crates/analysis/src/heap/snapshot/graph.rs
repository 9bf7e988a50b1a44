//! The objects and references of one snapshot.

use ringtrace_trace::ClassId;

/// Nodes and edges are numbered in 32 bits. A snapshot with more is marked incomplete.
const MAX_ITEMS: usize = 1 << 30;

/// Objects in the order that they were reported, referring to each other by address.
pub(in crate::heap) struct Graph {
    pub is_whole: bool,
    addresses: Vec<u64>,
    pub(super) classes: Vec<ClassId>,
    pub(super) sizes: Vec<u64>,
    /// Where each object's references begin in `targets` and `offsets`.
    first_references: Vec<u32>,
    targets: Vec<u64>,
    offsets: Vec<u32>,
}

impl Graph {
    pub fn new() -> Self {
        Self {
            is_whole: true,
            addresses: Vec::new(),
            classes: Vec::new(),
            sizes: Vec::new(),
            first_references: Vec::new(),
            targets: Vec::new(),
            offsets: Vec::new(),
        }
    }

    pub fn add(&mut self, class: ClassId, address: u64, size: u64, references: &[u64]) {
        if self.addresses.len().max(self.targets.len() + references.len()) >= MAX_ITEMS {
            self.is_whole = false;
            return;
        }
        if size != 0 || self.addresses.last() != Some(&address) {
            self.addresses.push(address);
            self.classes.push(class);
            self.sizes.push(size);
            self.first_references.push(self.targets.len() as u32);
        }
        for &[offset, target] in references.as_chunks().0 {
            self.offsets.push(offset.try_into().unwrap_or(u32::MAX));
            self.targets.push(target);
        }
    }

    pub fn addresses(&self) -> &[u64] {
        &self.addresses
    }

    pub fn memory(&self) -> usize {
        self.addresses.len() * 24 + self.targets.len() * 12
    }

    /// The offset and target of each of an object's references.
    pub(super) fn references(&self, object: usize) -> impl Iterator<Item = (u32, u64)> {
        let start = self.first_references[object] as usize;
        let end = self.first_references.get(object + 1).map_or(self.targets.len(), |&end| end as usize);
        self.offsets[start..end].iter().copied().zip(self.targets[start..end].iter().copied())
    }
}

/// Edges between numbered nodes.
pub(super) struct Edges {
    /// One more than there are nodes.
    starts: Vec<u32>,
    targets: Vec<u32>,
}

impl Edges {
    pub fn new() -> Self {
        Self { starts: vec![0], targets: Vec::new() }
    }

    /// Adds the next node.
    pub fn push(&mut self, targets: impl IntoIterator<Item = u32>) {
        self.targets.extend(targets);
        self.starts.push(self.targets.len() as u32);
    }

    /// Groups pairs of source and target by source.
    pub fn from_pairs(nodes: usize, pairs: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut starts = vec![0u32; nodes + 1];
        pairs.clone().for_each(|(source, _)| starts[source as usize] += 1);
        for node in 1..=nodes {
            starts[node] += starts[node - 1];
        }
        let mut targets = vec![0; starts[nodes] as usize];
        for (source, target) in pairs {
            starts[source as usize] -= 1;
            targets[starts[source as usize] as usize] = target;
        }
        Self { starts, targets }
    }

    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn of(&self, node: u32) -> &[u32] {
        &self.targets[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    pub fn pairs(&self) -> impl Iterator<Item = (u32, u32)> + Clone {
        (0..self.nodes() as u32)
            .flat_map(|source| self.of(source).iter().map(move |&target| (source, target)))
    }
}
