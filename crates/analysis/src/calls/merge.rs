//! Adds folded batches to the call tree. They come in the order of the trace, so every path is found, and every
//! limit reached, at the same call as without folding.

use ringtrace_trace::{Catalog, MethodId};

use super::fold::{Folded, Run};
use super::slowest::Callee;
use super::{Calls, Stack};
use crate::add;

/// What a path within a batch is in the whole trace.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Placed {
    node: u32,
    method: u32,
    /// How many frames are on the stack with its own, and how many of those were there before the batch.
    frames: usize,
    older_frames: usize,
}

/// Says whether `method` is open in the path `parent`. `chain` has the paths within the batch that led to the last
/// one that was asked about, which is never far away.
fn is_open(
    stack: &mut Stack,
    folded: &Folded,
    placed: &[Placed],
    chain: &mut Vec<u32>,
    parent: u32,
    method: u32,
) -> bool {
    let Placed { frames, older_frames, .. } = placed[parent as usize];
    let (mut path, mut known) = (parent, frames - older_frames);
    chain.resize(known, 0);
    while known > 0 && chain[known - 1] != path {
        known -= 1;
        (chain[known], path) = (path, folded.paths[path as usize].parent);
    }
    stack.open.unchanged = stack.open.unchanged.min(older_frames + known);
    let method_of = |frame: usize| match frame.checked_sub(older_frames) {
        Some(inner) => placed[chain[inner] as usize].method,
        None => stack.frames[frame].method,
    };
    stack.open.contains(frames, method_of, method)
}

impl Calls {
    /// Takes the paths of a batch, before any of its events.
    pub fn merge_paths(&mut self, catalog: &Catalog, stack: &mut Stack, folded: &Folded) {
        let (mut placed, mut chain) = (std::mem::take(&mut self.placed), Vec::new());
        placed.clear();
        placed.extend((0..folded.roots).rev().map(|closed| {
            let frames = stack.frames.len().saturating_sub(closed).max(1);
            Placed { node: stack.frames[frames - 1].node, method: 0, frames, older_frames: frames }
        }));
        for path in &folded.paths[folded.roots..] {
            let (id, above) = (MethodId(path.method), placed[path.parent as usize]);
            let method = self.names.known(id).unwrap_or_else(|| self.learn(catalog, id));
            let is_outermost = || !is_open(stack, folded, &placed, &mut chain, path.parent, method);
            let node = self.paths.find(above.node, method, is_outermost);
            self.paths.nodes[node as usize].calls += path.calls;
            add(&mut self.paths.nodes[node as usize].total_ns, path.total_ns);
            placed.push(Placed { node, method, frames: above.frames + 1, ..above });
        }
        stack.open.unchanged = stack.open.unchanged.min(placed[0].frames);
        self.placed = placed;
    }

    /// Passes over a run, whose calls are in the tree already.
    pub fn merge_run(&mut self, stack: &mut Stack, folded: &Folded, run: &Run) {
        let times = &folded.batch.times;
        self.advance(stack, times[run.events.start]);
        stack.latest = times[run.events.end - 1] & stack.time_mask;
        stack.calls += run.events.len() as u64 / 2;
        for callee in &folded.callees[run.callees.clone()] {
            let method = self.names.known(MethodId(callee.method)).expect("its path was merged");
            self.add_callee(stack, Callee { method, ..*callee });
        }
    }
}
