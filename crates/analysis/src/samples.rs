//! Statistical samples, by method and by call chain.

use ringtrace_trace::{Catalog, MethodKind, PathTree, StackId};

use crate::names::{Names, name_and_image, sort_and_renumber};
use crate::{Node, SampledMethod, Samples, Tree, slot};

/// The most functions that are taken to be inlined into one another at one place.
pub(crate) const MAX_INLINED: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct SampleCounts {
    /// Those of the program.
    by_stack: Vec<u64>,
    tracer: u64,
    jit: u64,
}

impl SampleCounts {
    pub fn add(&mut self, catalog: &Catalog, stack: StackId) {
        *match catalog.method(catalog.stack(stack).method).kind {
            MethodKind::Tracer => &mut self.tracer,
            MethodKind::Jit => &mut self.jit,
            _ => slot(&mut self.by_stack, stack.index()),
        } += 1;
    }

    pub fn summarize(&self, catalog: &Catalog, period_ns: u64, sampler: String) -> Samples {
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
        let Self { tracer, jit, .. } = *self;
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
        for index in needed_stacks(catalog, &self.by_stack) {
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

/// The ids of the stacks that have an amount, and of their callers. Each comes after its callers.
pub(crate) fn needed_stacks(catalog: &Catalog, by_stack: &[u64]) -> impl Iterator<Item = usize> + use<> {
    // A stack's parent has a lower id, so one pass down finds them all.
    let mut is_needed: Vec<bool> = by_stack.iter().map(|&amount| amount > 0).collect();
    for index in (1..is_needed.len()).rev() {
        let parent = catalog.stack(StackId::from_index(index)).parent.index();
        if is_needed[index] && parent != 0 && parent < index {
            is_needed[parent] = true;
        }
    }
    (0..is_needed.len()).filter(move |&index| is_needed[index])
}
