//! Immediate dominators by Lengauer and Tarjan's method, without recursion.

use super::graph::Edges;

const NONE: u32 = u32::MAX;

/// Each node that `root` reaches, except itself, with its immediate dominator. A node comes after
/// its dominator.
pub(super) fn dominators(edges: &Edges, root: u32) -> Vec<(u32, u32)> {
    // From here on nodes go by their depth-first number.
    let mut numbers = vec![NONE; edges.nodes()];
    numbers[root as usize] = 0;
    let (mut nodes, mut parents) = (vec![root], vec![0]);
    let mut path = vec![(0, edges.of(root).iter())];
    while let Some((number, targets)) = path.last_mut() {
        if let Some(&next) = targets.find(|&&target| numbers[target as usize] == NONE) {
            numbers[next as usize] = nodes.len() as u32;
            nodes.push(next);
            parents.push(*number);
            path.push((numbers[next as usize], edges.of(next).iter()));
        } else {
            path.pop();
        }
    }
    let count = nodes.len();
    let reversed = edges.pairs().map(|(source, target)| (numbers[target as usize], numbers[source as usize]));
    let predecessors = Edges::from_pairs(count, reversed.filter(|&(_, source)| source != NONE));

    let mut forest = Forest {
        ancestors: vec![NONE; count],
        best: (0..count as u32).collect(),
        semi: (0..count as u32).collect(),
        path: Vec::new(),
    };
    let mut dominators = vec![0; count];
    // For each node, a linked list of the nodes that it semi-dominates.
    let (mut first_waiting, mut next_waiting) = (vec![NONE; count], vec![NONE; count]);
    for node in (1..count).rev() {
        for &source in predecessors.of(node as u32) {
            let lowest = forest.lowest(source);
            forest.semi[node] = forest.semi[node].min(forest.semi[lowest as usize]);
        }
        next_waiting[node] = std::mem::replace(&mut first_waiting[forest.semi[node] as usize], node as u32);
        let parent = parents[node];
        forest.ancestors[node] = parent;
        let mut waiting = std::mem::replace(&mut first_waiting[parent as usize], NONE);
        while waiting != NONE {
            let lowest = forest.lowest(waiting);
            let is_deferred = forest.semi[lowest as usize] < forest.semi[waiting as usize];
            dominators[waiting as usize] = if is_deferred { lowest } else { parent };
            waiting = next_waiting[waiting as usize];
        }
    }
    for node in 1..count {
        if dominators[node] != forest.semi[node] {
            dominators[node] = dominators[dominators[node] as usize];
        }
    }
    (1..count).map(|node| (nodes[node], nodes[dominators[node] as usize])).collect()
}

struct Forest {
    ancestors: Vec<u32>,
    best: Vec<u32>,
    semi: Vec<u32>,
    path: Vec<usize>,
}

impl Forest {
    /// The node with the lowest semi-dominator on the way up from `start`. Shortens that way.
    fn lowest(&mut self, start: u32) -> u32 {
        let mut node = start as usize;
        while self.ancestors[node] != NONE && self.ancestors[self.ancestors[node] as usize] != NONE {
            self.path.push(node);
            node = self.ancestors[node] as usize;
        }
        while let Some(node) = self.path.pop() {
            let ancestor = self.ancestors[node] as usize;
            if self.semi[self.best[ancestor] as usize] < self.semi[self.best[node] as usize] {
                self.best[node] = self.best[ancestor];
            }
            self.ancestors[node] = self.ancestors[ancestor];
        }
        self.best[start as usize]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const NODES: u32 = 12;

    fn reached_without(edges: &Edges, removed: u32) -> Vec<u32> {
        let mut reached = vec![0];
        let mut next = 0;
        while let Some(&node) = reached.get(next).filter(|_| removed != 0) {
            for &target in edges.of(node) {
                if target != removed && !reached.contains(&target) {
                    reached.push(target);
                }
            }
            next += 1;
        }
        reached
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_node_dominates_what_its_removal_cuts_off(
            pairs in prop::collection::vec((0..NODES, 0..NODES), 0..36),
        ) {
            let edges = Edges::from_pairs(NODES as usize, pairs.iter().copied());
            let found = dominators(&edges, 0);
            prop_assert_eq!(found.len() + 1, reached_without(&edges, NONE).len());
            let above = |node: &u32| found.iter().find(|pair| pair.0 == *node).map(|pair| pair.1);
            for &(node, dominator) in &found {
                let chain: Vec<_> = std::iter::successors(Some(dominator), above).collect();
                for other in (0..NODES).filter(|&other| other != node) {
                    prop_assert_eq!(chain.contains(&other), !reached_without(&edges, other).contains(&node));
                }
            }
        }
    }
}
