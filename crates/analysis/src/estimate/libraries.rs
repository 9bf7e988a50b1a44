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

/// The function of a library that some samples are in.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LibraryCall {
    /// `NONE` if they are in none.
    pub function: MethodId,
    /// Whether no patched function is above it: it runs a library's thread, or `main` has made a tail call of it.
    pub is_outermost: bool,
}

/// Whether a frame is one of the C library's that start `main` or a thread. Some of those have no symbol.
fn is_starter(catalog: &Catalog, frame: MethodId, may_be_nameless: bool) -> bool {
    const NAMES: [&str; 5] = ["__libc_start_", "start_thread", "thread_start", "clone", "__clone"];
    let (name, image) = (&catalog.method(frame).name, build_of(catalog, catalog.method(frame).image).0);
    let is_nameless = name.strip_prefix(image).is_some_and(|rest| rest.starts_with('+'));
    ["libc.so", "libpthread.so"].iter().any(|start| image.starts_with(start))
        && (NAMES.iter().any(|start| name.starts_with(start)) || is_nameless && may_be_nameless)
}

/// By stack.
pub(super) fn library_calls(catalog: &Catalog, sampled_ns: &[u64], filter: &Filter) -> Vec<LibraryCall> {
    let patched = patched_builds(catalog);
    // Whoever leaves an executable unpatched has not asked for its threads, and a stack does not say whose thread it is.
    let mut executables = catalog.images().filter(|(_, image)| image.is_main);
    let wants_threads =
        !patched.is_empty() && executables.all(|(id, _)| patched.contains(&build_of(catalog, id)));
    let (mut calls, mut starts) =
        (vec![LibraryCall::default(); sampled_ns.len()], vec![false; sampled_ns.len()]);
    let is_patched = |frame: MethodId| patched.contains(&build_of(catalog, catalog.method(frame).image));
    let stacks = sampled_stacks(catalog, sampled_ns);
    for &(index, _) in &stacks {
        let stack = catalog.stack(StackId::from_index(index));
        if catalog.method(stack.method).kind != MethodKind::Place || is_patched(stack.method) {
            continue;
        }
        let follows_start = starts.get(stack.parent.index()) == Some(&true);
        let function = catalog.inlined(stack.method).take(MAX_INLINED).last().unwrap_or_default();
        let (is_first, follows_patched) =
            (stack.parent == StackId::NONE, is_patched(catalog.stack(stack.parent).method));
        if is_starter(catalog, function, follows_start || is_first) {
            starts[index] = follows_start || follows_patched || is_first && wants_threads;
        } else if follows_start || follows_patched {
            calls[index] = LibraryCall { function, is_outermost: follows_start };
        } else {
            calls[index] = calls.get(stack.parent.index()).copied().unwrap_or_default();
        }
    }
    for (index, whose) in stacks {
        let function = catalog.method(calls[index].function);
        let is_wanted = filter.allows(&function.name, &catalog.image(function.image).name);
        if sampled_ns[index] == 0 || whose != Whose::Program || !is_wanted {
            calls[index] = LibraryCall::default();
        }
    }
    calls
}
