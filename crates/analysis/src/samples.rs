//! Statistical samples, by method, by call chain and by line.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ringtrace_trace::{Catalog, MethodId, MethodKind, PathTree, StackId};

use crate::authors::{Author, Authors};
use crate::names::{Names, name_and_image, sort_and_renumber};
use crate::sampled_stacks::{MAX_INLINED, Whose, sampled_stacks};
use crate::{Node, SampledLine, SampledMethod, Samples, Tree, slot, sum};

#[derive(Debug, Default)]
pub(crate) struct SampleCounts {
    by_stack: Vec<u64>,
}

impl SampleCounts {
    pub fn add(&mut self, stack: StackId) {
        *slot(&mut self.by_stack, stack.index()) += 1;
    }

    pub fn summarize(&self, catalog: &Catalog, period_ns: u64, sampler: String, folds: bool) -> Samples {
        let (mut by_stack, mut tracer, mut jit) = (self.by_stack.clone(), 0, 0);
        for (index, whose) in sampled_stacks(catalog, &self.by_stack) {
            match whose {
                Whose::Program => {}
                Whose::Tracer => tracer += std::mem::take(&mut by_stack[index]),
                Whose::Jit => jit += std::mem::take(&mut by_stack[index]),
            }
        }
        let count = sum(self.by_stack.iter().copied());
        let mut chains = Chains {
            catalog,
            stacks: sampled_stacks(catalog, &by_stack),
            by_stack,
            authors: Authors::default(),
        };
        let mut view = |folds| {
            let (methods, tree) = chains.by_method(folds);
            Samples {
                count,
                tracer,
                jit,
                period_ns,
                sampler: sampler.clone(),
                methods,
                tree,
                ..Samples::default()
            }
        };
        let (folded, whole) = (folds.then(|| Box::new(view(true))), view(false));
        Samples { folded, lines: chains.by_line(), ..whole }
    }
}

/// The program's own samples.
struct Chains<'a> {
    catalog: &'a Catalog,
    by_stack: Vec<u64>,
    /// Each comes after its callers.
    stacks: Vec<(usize, Whose)>,
    authors: Authors,
}

impl Chains<'_> {
    /// For each stack, what `step` makes of its frames, from the outermost on.
    fn follow<T: Copy + Default>(&mut self, mut step: impl FnMut(T, MethodId, Author) -> T) -> Vec<T> {
        let mut states = vec![T::default(); self.by_stack.len()];
        for &(index, _) in &self.stacks {
            let stack = self.catalog.stack(StackId::from_index(index));
            let frames: Vec<_> = self.catalog.inlined(stack.method).take(MAX_INLINED).collect();
            let callers = states.get(stack.parent.index()).copied().filter(|_| stack.parent != StackId::NONE);
            let add = |state, id| step(state, id, self.authors.of(self.catalog, id));
            states[index] = frames.into_iter().rev().fold(callers.unwrap_or_default(), add);
        }
        states
    }

    /// If it `folds`, the only library frame that stays is the last system function that the user's code called.
    fn by_method(&mut self, folds: bool) -> (Vec<SampledMethod>, Tree) {
        let (catalog, mut names, mut paths) = (self.catalog, Names::default(), PathTree::default());
        let states = self.follow(|(node, leaf): (u32, Option<MethodId>), id, author| match author {
            Author::Language | Author::System if folds && node == 0 => (node, Some(id)),
            Author::System if folds => (node, leaf.or(Some(id))),
            Author::Language if folds => (node, leaf),
            _ => (paths.child(node, names.number(catalog, id)), None),
        });
        let mut own = Vec::new();
        for ((node, leaf), &samples) in
            states.into_iter().zip(&self.by_stack).filter(|(_, samples)| **samples > 0)
        {
            let node = leaf.map_or(node, |id| paths.child(node, names.number(catalog, id)));
            *slot(&mut own, node as usize) += samples;
        }
        own.resize(paths.nodes().len(), 0);
        let counted = paths.nodes().iter().zip(paths.totals(own.clone())).zip(own);
        let mut nodes: Vec<_> = counted
            .map(|((node, total), own)| Node {
                parent: node.parent,
                method: node.key,
                calls: total,
                total,
                own,
            })
            .collect();

        let describe = |number| {
            let ((name, image), method) =
                (name_and_image(catalog, names.id(number)), catalog.method(names.id(number)));
            let file = if method.home_file.is_empty() { &method.file } else { &method.home_file }.clone();
            SampledMethod { name, image, file, ..SampledMethod::default() }
        };
        let mut methods: Vec<_> = (0..names.len() as u32).map(describe).collect();
        count_by_method(&Tree::new(nodes.clone()), &mut methods);
        let places =
            sort_and_renumber(&mut methods, |a, b| (b.own, b.total, &a.name).cmp(&(a.own, a.total, &b.name)));
        nodes[1..].iter_mut().for_each(|node| node.method = places[node.method as usize]);
        (methods, Tree::new(nodes))
    }

    fn by_line(&mut self) -> Vec<SampledLine> {
        let places =
            self.follow(
                |caller, id, author| {
                    if matches!(author, Author::User | Author::Dependency) { id } else { caller }
                },
            );
        let mut lines = BTreeMap::new();
        for (id, &samples) in places.into_iter().zip(&self.by_stack) {
            let method = self.catalog.method(id);
            // The line of a span says where it begins, and not where the time went.
            if samples > 0
                && method.line != 0
                && matches!(method.kind, MethodKind::Place | MethodKind::Managed)
            {
                *lines.entry((&method.name, &method.file, method.line)).or_default() += samples;
            }
        }
        let describe = |((name, file, line), own): ((&String, &String, _), _)| SampledLine {
            name: name.clone(),
            file: file.clone(),
            line,
            own,
        };
        let mut lines: Vec<_> = lines.into_iter().map(describe).collect();
        lines.sort_by_key(|line| Reverse(line.own));
        lines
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
