//! Sums up the plain calls of one batch, knowing only which methods were open before it. So any number of threads
//! can share the events of one.
//!
//! A call is *folded* if it begins and returns within the batch, is too short to be among the slowest, and has
//! nothing but such calls inside. That is nearly every call. The others stay, and are followed in order.

use std::hint::cold_path;
use std::ops::Range;
use std::thread::{self, ThreadId};

use ringtrace_trace::model::code;
use ringtrace_trace::{Batch, Exit};

use super::SHORTEST_PAUSE_NS;
use super::paths::{FIRST_CHILD, NEXT_SIBLING, Path, PathBudget, Paths};
use super::slowest::Callee;
use super::tally::Tally;
use crate::slot;

/// Folded calls that follow each other in one caller.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub events: Range<usize>,
    /// Its part of `Folded::callees`.
    pub(super) callees: Range<usize>,
}

/// A batch, and what was made of it. Methods are the catalog's ids.
#[derive(Debug, Default)]
pub(crate) struct Folded {
    pub batch: Batch,
    /// The methods that are open before it, outermost first.
    pub(super) open: Vec<u32>,
    pub runs: Vec<Run>,
    pub(super) callees: Vec<Callee>,
    /// Who folded it, if anyone did.
    pub(super) folder: Option<ThreadId>,
    /// The parent and the method of each path that was new to that folder, in order of first sight.
    pub(super) new_paths: Vec<(u32, u32)>,
    /// All of the folder's paths, if it has begun anew after this batch.
    pub(super) retired: Vec<Path>,
}

#[derive(Clone, Copy, Debug, Default)]
struct OpenCall {
    start: u64,
    /// Its place among the events.
    enter: u32,
    /// Where its callees begin in `Folder::outermost`.
    callees_from: u32,
    node: u32,
}

/// What one thread keeps between batches. Programs repeat themselves, so it has a call tree of its own, whose sums
/// join those of the whole only at the end.
#[derive(Debug)]
pub(super) struct Folder {
    pub id: ThreadId,
    pub paths: Paths,
    /// Of the folded calls, by the catalog's id.
    pub durations: Tally,
    /// The root, then the open calls. Only its start is in use, and the same goes for `outermost`.
    stack: Vec<OpenCall>,
    /// The enter and the leave of each folded call whose caller is not folded, or not yet.
    outermost: Vec<[u32; 2]>,
    /// By the catalog's id, where it was last put among the callees.
    places: Vec<usize>,
}

fn own_paths() -> Paths {
    Paths::new(PathBudget::new(usize::MAX))
}

#[cold]
fn find_path(paths: &mut Paths, parent: u32, previous: u32, method: u32) -> u32 {
    paths.child(parent, previous, method, || true)
}

impl Default for Folder {
    fn default() -> Self {
        let (id, paths) = (thread::current().id(), own_paths());
        Self {
            id,
            paths,
            durations: Tally::default(),
            stack: Vec::new(),
            outermost: Vec::new(),
            places: Vec::new(),
        }
    }
}

impl Folder {
    /// Calls longer than `longest_ns` stay. `time_mask` is as in a stack.
    pub fn fold(&mut self, folded: &mut Folded, longest_ns: u64, time_mask: u64, most_paths: usize) {
        let known = self.paths.nodes.len();
        let filled = self.sum(&folded.batch, &folded.open, longest_ns, time_mask);
        self.find_runs(folded, filled, time_mask);
        folded.folder = Some(self.id);
        folded.new_paths.clear();
        folded.new_paths.extend(self.paths.nodes[known..].iter().map(|path| (path.parent, path.method)));
        if self.paths.nodes.len() > most_paths {
            folded.retired = std::mem::replace(&mut self.paths, own_paths()).nodes;
        }
    }

    /// Gives how many of `outermost` it has filled.
    #[inline(never)]
    fn sum(&mut self, batch: &Batch, open: &[u32], longest_ns: u64, time_mask: u64) -> usize {
        let Self { paths, durations, stack, outermost, .. } = self;
        stack.resize(stack.len().max(open.len() + batch.len() + 1), OpenCall::default());
        outermost.resize(outermost.len().max(batch.len()), [0; 2]);
        let (stack, outermost) = (&mut stack[..], &mut outermost[..]);
        for (depth, &method) in open.iter().enumerate() {
            stack[depth + 1].node = paths.find(stack[depth].node, method, || true);
        }
        // The open calls up to the depth `staying` stay.
        let (mut depth, mut staying, mut filled) = (open.len(), open.len(), 0);
        // The path of the latest callee, and the one that is likely next, as in a `Frame`.
        let (mut previous, mut guess, mut before) = (0, 0, batch.times.first().copied().unwrap_or(0));
        for (place, (&code, &time)) in batch.codes.iter().zip(&batch.times).enumerate() {
            if time.wrapping_sub(std::mem::replace(&mut before, time)) >= SHORTEST_PAUSE_NS {
                cold_path();
                staying = depth;
            }
            if code >= code::CALL {
                let (method, mut node) = (code::method(code), guess);
                if paths.nodes[node as usize].method != method {
                    node = find_path(paths, stack[depth].node, previous, method);
                }
                (previous, guess, depth) = (0, paths.nodes[node as usize].guesses[FIRST_CHILD], depth + 1);
                stack[depth] =
                    OpenCall { start: time, enter: place as u32, callees_from: filled as u32, node };
                if code & 1 != 0 {
                    cold_path();
                    staying = depth;
                }
                continue;
            }
            let call = &stack[depth];
            let (path, duration) =
                (&mut paths.nodes[call.node as usize], time.wrapping_sub(call.start) & time_mask);
            if code == Exit::Return as u32 && depth > staying && duration <= longest_ns {
                path.calls += 1;
                path.total_ns = path.total_ns.saturating_add(duration);
                outermost[call.callees_from as usize] = [call.enter, place as u32];
                (previous, guess) = (call.node, path.guesses[NEXT_SIBLING]);
                (depth, filled) = (depth - 1, call.callees_from as usize + 1);
                durations.add(path.method, duration);
            } else {
                cold_path();
                if code < code::RECORD && depth > 0 {
                    (previous, guess, depth) = (call.node, path.guesses[NEXT_SIBLING], depth - 1);
                }
                staying = depth;
            }
        }
        filled
    }

    fn find_runs(&mut self, Folded { batch, runs, callees, .. }: &mut Folded, filled: usize, time_mask: u64) {
        let times = &batch.times;
        callees.clear();
        for &[enter, leave] in &self.outermost[..filled] {
            let (enter, leave) = (enter as usize, leave as usize);
            let goes_on = |run: &Run| {
                run.events.end == enter && times[enter].wrapping_sub(times[enter - 1]) < SHORTEST_PAUSE_NS
            };
            if !runs.last().is_some_and(goes_on) {
                runs.push(Run { events: enter..enter, callees: callees.len()..callees.len() });
            }
            let method = code::method(batch.codes[enter]);
            let (last, place) = (runs.len() - 1, slot(&mut self.places, method as usize));
            if !runs[last].callees.contains(place) || callees[*place].method != method {
                *place = callees.len();
                callees.push(Callee { method, calls: 0, total_ns: 0 });
            }
            callees[*place].calls += 1;
            callees[*place].total_ns += (times[leave] - times[enter]) & time_mask;
            (runs[last].events.end, runs[last].callees.end) = (leave + 1, callees.len());
        }
    }
}
