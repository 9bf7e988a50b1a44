//! The stubs that have been installed. They are never freed, since a thread's frames may refer to their meters.

use std::ops::Range;
use std::sync::OnceLock;

use ringtrace::unstable::probe::{Manner, Meter};
use ringtrace_patch::Origin;

use super::routines::Links;

/// Those of one image.
pub(super) struct Stubs {
    /// What they were made from. An image that is loaded again in the same place gets the same ones.
    pub(super) recipe: u64,
    pub(super) bias: usize,
    pub(super) code: Range<usize>,
    pub(super) links: &'static Links,
    pub(super) meters: &'static [Meter],
    pub(super) origins: &'static [Origin],
    /// The address of their entry for unwinders.
    pub(super) unwind_entry: usize,
}

struct Node {
    stubs: Stubs,
    next: OnceLock<&'static Node>,
}

static FIRST: OnceLock<&'static Node> = OnceLock::new();

fn nodes() -> impl Iterator<Item = &'static Node> {
    std::iter::successors(FIRST.get().copied(), |node| node.next.get().copied())
}

/// Safe in a signal handler.
pub(super) fn all() -> impl Iterator<Item = &'static Stubs> {
    nodes().map(|node| &node.stubs)
}

/// For one thread at a time.
pub(super) fn add(stubs: Stubs) -> &'static Stubs {
    let node = Box::leak(Box::new(Node { stubs, next: OnceLock::new() }));
    &nodes().last().map_or(&FIRST, |last| &last.next).get_or_init(|| node).stubs
}

/// Has the probes do what the recording's switches now say.
pub(super) fn follow_switches() {
    let manner = Manner::current();
    for stubs in all() {
        stubs.links.set(manner);
        // A probe that counts looks at no switch.
        if manner == Manner::Off {
            stubs.meters.iter().filter(|meter| meter.is_counting()).for_each(Meter::restart);
        }
    }
}

/// The place in an image that `address` in a stub stands for, and whether the instruction there is the
/// tracer's. Safe in a signal handler.
pub(super) fn origin_of(address: usize) -> Option<(usize, bool)> {
    let stubs = all().find(|stubs| stubs.code.contains(&address))?;
    let (original, is_ours) = Origin::find(stubs.origins, address - stubs.code.start)?;
    Some((stubs.bias + original, is_ours))
}
