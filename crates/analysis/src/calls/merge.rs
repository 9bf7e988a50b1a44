//! Adds folded batches to the call tree. They come in the order of the trace, so every path is found, and every
//! limit reached, at the same call as without folding.

use ringtrace_trace::{Catalog, MethodId};

use super::fold::{Folded, Run};
use super::folding::Folding;
use super::paths::{NONE, Path};
use super::slowest::Callee;
use super::stack::OpenMethods;
use super::{Calls, Stack};
use crate::add;

/// What a folder's path is in the whole trace.
#[derive(Clone, Copy, Debug)]
struct Placed {
    /// Among the folder's paths.
    parent: u32,
    depth: u32,
    node: u32,
    method: u32,
}

/// The paths of one folder.
#[derive(Debug)]
pub(super) struct Mirror {
    placed: Vec<Placed>,
    /// The paths that lead to the last one that was asked about, which is seldom far from the next.
    chain: Vec<u32>,
    open: OpenMethods,
}

impl Default for Mirror {
    fn default() -> Self {
        let root = Placed { parent: 0, depth: 0, node: 0, method: NONE };
        Self { placed: vec![root], chain: Vec::new(), open: OpenMethods::default() }
    }
}

impl Mirror {
    fn is_open(&mut self, mut path: u32, method: u32) -> bool {
        let Self { placed, chain, open } = self;
        let mut known = placed[path as usize].depth as usize;
        chain.resize(known, 0);
        while known > 0 && chain[known - 1] != path {
            known -= 1;
            (chain[known], path) = (path, placed[path as usize].parent);
        }
        open.unchanged = open.unchanged.min(known);
        open.contains(chain.len(), |frame| placed[chain[frame] as usize].method, method)
    }
}

impl Calls {
    /// Takes the paths of a batch, before any of its events.
    pub fn merge_paths(&mut self, catalog: &Catalog, folded: &Folded) {
        let Some(folder) = folded.folder else { return };
        let mut mirror = self.mirrors.remove(&folder).unwrap_or_default();
        for &(parent, id) in &folded.new_paths {
            let (id, above) = (MethodId(id), mirror.placed[parent as usize]);
            let method = self.names.known(id).unwrap_or_else(|| self.learn(catalog, id));
            let node = self.paths.find(above.node, method, || !mirror.is_open(parent, method));
            mirror.placed.push(Placed { parent, depth: above.depth + 1, node, method });
        }
        if folded.retired.is_empty() {
            self.mirrors.insert(folder, mirror);
        } else {
            self.merge_sums(&mirror, &folded.retired);
        }
    }

    fn merge_sums(&mut self, mirror: &Mirror, paths: &[Path]) {
        for (placed, path) in mirror.placed.iter().zip(paths) {
            let node = &mut self.paths.nodes[placed.node as usize];
            node.calls += path.calls;
            add(&mut node.total_ns, path.total_ns);
        }
    }

    /// Passes over a run, whose calls the folder has summed.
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

    /// Takes the sums and the durations of the calls that were folded.
    pub fn end_folding(&mut self, folding: &mut Folding) {
        for mut folder in folding.finish() {
            if let Some(mirror) = self.mirrors.remove(&folder.id) {
                self.merge_sums(&mirror, &folder.paths.nodes);
            }
            for (id, durations) in (0..).map(MethodId).zip(folder.durations.finish(0)) {
                if let Some(method) = self.names.known(id) {
                    self.durations.absorb(method, durations);
                }
            }
        }
    }
}
