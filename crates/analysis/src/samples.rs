//! Statistical samples, by method and by call chain.

use ringtrace_trace::{Catalog, PathTree, StackId};

use crate::names::{Names, name_and_image, sort_and_renumber};
use crate::sampled_stacks::{MAX_INLINED, Whose, sampled_stacks};
use crate::{Node, SampledMethod, Samples, Tree, slot};

#[derive(Debug, Default)]
pub(crate) struct SampleCounts {
    by_stack: Vec<u64>,
}

impl SampleCounts {
    pub fn add(&mut self, stack: StackId) {
        *slot(&mut self.by_stack, stack.index()) += 1;
    }

    pub fn summarize(&self, catalog: &Catalog, period_ns: u64, sampler: String) -> Samples {
        let (mut names, mut by_stack) = (Names::default(), self.by_stack.clone());
        let (mut tracer, mut jit) = (0, 0);
        for (index, whose) in sampled_stacks(catalog, &self.by_stack) {
            match whose {
                Whose::Program => {}
                Whose::Tracer => tracer += std::mem::take(&mut by_stack[index]),
                Whose::Jit => jit += std::mem::take(&mut by_stack[index]),
            }
        }
        let mut nodes = Self { by_stack }.merge_stacks(catalog, &mut names);

        let describe = |number| {
            let (name, image) = name_and_image(catalog, names.id(number));
            SampledMethod { name, image, ..SampledMethod::default() }
        };
        let mut methods: Vec<_> = (0..names.len() as u32).map(describe).collect();
        count_by_method(&Tree::new(nodes.clone()), &mut methods);
        let places =
            sort_and_renumber(&mut methods, |a, b| (b.own, b.total, &a.name).cmp(&(a.own, a.total, &b.name)));
        nodes[1..].iter_mut().for_each(|node| node.method = places[node.method as usize]);
        Samples {
            count: nodes[0].total + tracer + jit,
            tracer,
            jit,
            period_ns,
            sampler,
            methods,
            tree: Tree::new(nodes),
        }
    }

    /// A node for each distinct chain of names.
    fn merge_stacks(&self, catalog: &Catalog, names: &mut Names) -> Vec<Node> {
        let (mut tree, mut own) = (PathTree::default(), Vec::new());
        let mut node_of = vec![0; self.by_stack.len()];
        for (index, _) in sampled_stacks(catalog, &self.by_stack) {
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
    for (node, is_outermost) in tree.walk_with_recursion(methods.len()) {
        let node = tree.nodes()[node as usize];
        let method = &mut methods[node.method as usize];
        method.own += node.own;
        method.total += if is_outermost { node.total } else { 0 };
    }
}
