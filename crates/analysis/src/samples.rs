//! Statistical samples, by method and by call chain.

use ringtrace_trace::{Catalog, PathTree, StackId};

use crate::names::{Names, name_and_image, sort_and_renumber};
use crate::{Node, SampledMethod, Samples, Tree, slot};

/// The most functions that are taken to be inlined into one another at one place.
const MAX_INLINED: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct SampleCounts {
    by_stack: Vec<u64>,
}

impl SampleCounts {
    pub fn add(&mut self, stack: StackId) {
        *slot(&mut self.by_stack, stack.index()) += 1;
    }

    pub fn summarize(&self, catalog: &Catalog, period_ns: u64) -> Samples {
        let mut names = Names::default();
        let mut nodes = self.merge_stacks(catalog, &mut names);

        let describe = |number| {
            let (name, image) = name_and_image(catalog, names.id(number));
            SampledMethod { name, image, ..SampledMethod::default() }
        };
        let mut methods: Vec<_> = (0..names.len() as u32).map(describe).collect();
        count_by_method(&Tree::new(nodes.clone()), &mut methods);
        let places =
            sort_and_renumber(&mut methods, |a, b| (b.own, b.total, &a.name).cmp(&(a.own, a.total, &b.name)));
        nodes[1..].iter_mut().for_each(|node| node.method = places[node.method as usize]);
        Samples { count: nodes[0].total, period_ns, methods, tree: Tree::new(nodes) }
    }

    /// A node for each distinct chain of names.
    fn merge_stacks(&self, catalog: &Catalog, names: &mut Names) -> Vec<Node> {
        // A stack's parent has a lower id, so one pass down finds the callers of sampled stacks,
        // and one pass up builds them before they are needed.
        let mut is_needed: Vec<bool> = self.by_stack.iter().map(|&count| count > 0).collect();
        for index in (1..is_needed.len()).rev() {
            let parent = catalog.stack(StackId::from_index(index)).parent.index();
            if is_needed[index] && parent != 0 && parent < index {
                is_needed[parent] = true;
            }
        }
        let (mut tree, mut own) = (PathTree::default(), Vec::new());
        let mut node_of = vec![0; is_needed.len()];
        for index in (0..is_needed.len()).filter(|&index| is_needed[index]) {
            let stack = catalog.stack(StackId::from_index(index));
            let frames: Vec<_> = catalog.inlined(stack.method).take(MAX_INLINED).collect();
            let callers = node_of.get(stack.parent.index()).filter(|_| stack.parent != StackId::NONE);
            let add = |parent, id| tree.child(parent, names.number(catalog, id));
            node_of[index] = frames.into_iter().rev().fold(callers.copied().unwrap_or(0), add);
            *slot(&mut own, node_of[index] as usize) += self.by_stack[index];
        }
        own.resize(tree.nodes().len(), 0);
        let counted = tree.nodes().iter().zip(tree.totals(own.clone())).zip(own);
        counted
            .map(|((node, total), own)| Node {
                parent: node.parent,
                method: node.key,
                calls: total,
                total,
                own,
            })
            .collect()
    }
}

/// A sample counts once for a method, however often that is on its stack.
fn count_by_method(tree: &Tree, methods: &mut [SampledMethod]) {
    let mut on_path = vec![0u32; methods.len()];
    let mut path: Vec<usize> = Vec::new();
    for (depth, node) in tree.walk() {
        path.drain(depth..).for_each(|method| on_path[method] -= 1);
        let node = tree.nodes()[node as usize];
        let method = node.method as usize;
        methods[method].own += node.own;
        if on_path[method] == 0 {
            methods[method].total += node.total;
        }
        on_path[method] += 1;
        path.push(method);
    }
}
