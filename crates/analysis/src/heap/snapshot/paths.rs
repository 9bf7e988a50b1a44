//! Shortest paths from roots to objects.

use std::collections::VecDeque;

use super::graph::Edges;

/// How an object was first reached.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    /// The number of the holder.
    pub holder: u32,
    /// The object before it; itself if the holder refers to it.
    pub previous: u32,
    /// The objects on the path, itself included.
    pub steps: u32,
}

/// A breadth-first search that can go on from further roots.
pub(super) struct Search<'a> {
    edges: &'a Edges,
    pub arrivals: Vec<Option<Arrival>>,
}

impl<'a> Search<'a> {
    pub fn new(edges: &'a Edges) -> Self {
        Self { edges, arrivals: vec![None; edges.nodes()] }
    }

    /// Reaches whatever is not yet reached from these pairs of holder and object.
    pub fn spread(&mut self, roots: impl Iterator<Item = (u32, u32)>) {
        let mut queue = VecDeque::new();
        let mut reach = |queue: &mut VecDeque<_>, object: u32, arrival| {
            let slot = &mut self.arrivals[object as usize];
            if slot.is_none() {
                *slot = Some(arrival);
                queue.push_back((object, arrival));
            }
        };
        for (holder, object) in roots {
            reach(&mut queue, object, Arrival { holder, previous: object, steps: 1 });
        }
        while let Some((object, arrival)) = queue.pop_front() {
            for &target in self.edges.of(object) {
                reach(&mut queue, target, Arrival { previous: object, steps: arrival.steps + 1, ..arrival });
            }
        }
    }
}
