//! Statistical samples, by method and by call chain.

use ringtrace_trace::{Catalog, MethodId, StackId};
use rustc_hash::FxHashMap;

use crate::names::{Names, name_and_image, sort_and_renumber};
use crate::tree::sum_upwards;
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
        let totals = sum_upwards(&nodes, |node| node.own);
        nodes.iter_mut().zip(totals).for_each(|(node, total)| (node.total, node.calls) = (total, total));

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

    /// A node for each distinct chain of names, with only `own` counted.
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
        let mut nodes = vec![Node::default()];
        let mut children = FxHashMap::<(u32, u32), u32>::default();
        let mut node_of = vec![0; is_needed.len()];
        for index in (0..is_needed.len()).filter(|&index| is_needed[index]) {
            let stack = catalog.stack(StackId::from_index(index));
            let outer =
                |&id: &MethodId| Some(catalog.method(id).inlined_into).filter(|&id| id != MethodId::NONE);
            let frames: Vec<_> = std::iter::successors(Some(stack.method), outer).take(MAX_INLINED).collect();
            let callers =
                if stack.parent == StackId::NONE { None } else { node_of.get(stack.parent.index()) };
            node_of[index] = frames.into_iter().rev().fold(callers.copied().unwrap_or(0), |parent, id| {
                let method = names.number(catalog, id);
                *children.entry((parent, method)).or_insert_with(|| {
                    nodes.push(Node { parent, method, ..Node::default() });
                    nodes.len() as u32 - 1
                })
            });
            nodes[node_of[index] as usize].own += self.by_stack[index];
        }
        nodes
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
