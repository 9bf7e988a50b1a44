//! Finds the samples that end in a library which a patched program has called, such as those in `malloc`.
//!
//! Their time would otherwise pass for the caller's own code. It goes to the library's outermost frame.

use std::collections::HashSet;

use ringtrace_trace::options::Filter;
use ringtrace_trace::{Catalog, ImageId, MethodId, MethodKind, StackId};

use crate::sampled_stacks::{MAX_INLINED, Whose, sampled_stacks};

/// An image's name and build id.
pub(super) type Build<'a> = (&'a str, &'a str);

pub(super) fn build_of(catalog: &Catalog, image: ImageId) -> Build<'_> {
    (&catalog.image(image).name, &catalog.image(image).build_id)
}

pub(super) fn patched_builds(catalog: &Catalog) -> HashSet<Build<'_>> {
    let patched = catalog.patchings().filter(|(_, it)| it.timed > 0 || it.counted_only > 0);
    patched.map(|(_, it)| build_of(catalog, it.image)).collect()
}

/// By stack, the library function that its samples are in, or `NONE`.
pub(super) fn library_functions(catalog: &Catalog, sampled_ns: &[u64], filter: &Filter) -> Vec<MethodId> {
    let patched = patched_builds(catalog);
    let mut functions = vec![MethodId::NONE; sampled_ns.len()];
    let is_patched = |frame: MethodId| patched.contains(&build_of(catalog, catalog.method(frame).image));
    let stacks = sampled_stacks(catalog, sampled_ns);
    for &(index, _) in &stacks {
        let stack = catalog.stack(StackId::from_index(index));
        if catalog.method(stack.method).kind != MethodKind::Place || is_patched(stack.method) {
            continue;
        }
        functions[index] = match is_patched(catalog.stack(stack.parent).method) {
            true => catalog.inlined(stack.method).take(MAX_INLINED).last().unwrap_or_default(),
            false => functions.get(stack.parent.index()).copied().unwrap_or_default(),
        };
    }
    for (index, whose) in stacks {
        let function = catalog.method(functions[index]);
        let is_wanted = filter.allows(&function.name, &catalog.image(function.image).name);
        if sampled_ns[index] == 0 || whose != Whose::Program || !is_wanted {
            functions[index] = MethodId::NONE;
        }
    }
    functions
}
