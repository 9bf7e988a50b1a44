//! The stacks that samples have, and whose time each stands for.

use ringtrace_trace::{Catalog, MethodKind, StackId};

/// The most functions that are taken to be inlined into one another at one place.
pub(crate) const MAX_INLINED: usize = 256;
/// A Rust program has the hooks of its spans in its own file, where the sampler cannot tell them from it.
const SPAN_HOOKS: [&str; 2] = ["ringtrace::rust::site::", "ringtrace::recorder::"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Whose {
    Program,
    Tracer,
    Jit,
}

/// The ids of the stacks that have an amount, and of their callers. Each comes after its callers.
pub(crate) fn sampled_stacks(catalog: &Catalog, by_stack: &[u64]) -> Vec<(usize, Whose)> {
    // A stack's parent has a lower id, so one pass down finds them all.
    let mut is_needed: Vec<bool> = by_stack.iter().map(|&amount| amount > 0).collect();
    for index in (1..is_needed.len()).rev() {
        let parent = catalog.stack(StackId::from_index(index)).parent.index();
        if is_needed[index] && parent != 0 && parent < index {
            is_needed[parent] = true;
        }
    }
    let mut is_in_hook = vec![false; is_needed.len()];
    let judge = |index: usize| {
        let stack = catalog.stack(StackId::from_index(index));
        let mut frames = catalog.inlined(stack.method).take(MAX_INLINED).map(|id| &catalog.method(id).name);
        is_in_hook[index] = is_in_hook.get(stack.parent.index()) == Some(&true)
            || frames
                .any(|name| SPAN_HOOKS.iter().any(|path| name.trim_start_matches('<').starts_with(path)));
        let whose = match catalog.method(stack.method).kind {
            MethodKind::Tracer => Whose::Tracer,
            MethodKind::Jit => Whose::Jit,
            _ if is_in_hook[index] => Whose::Tracer,
            _ => Whose::Program,
        };
        (index, whose)
    };
    (0..is_needed.len()).filter(|&index| is_needed[index]).map(judge).collect()
}
