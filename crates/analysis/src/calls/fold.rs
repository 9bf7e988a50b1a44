//! Sums up the plain calls of one batch, knowing only which methods were open before it. So any number of threads
//! can share the events of one.
//!
//! A call is *folded* if it begins and returns within the batch, is too short to be among the slowest, and has
//! nothing but such calls inside. That is nearly every call. The others stay, and are followed in order.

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
    /// As in a `Frame`.
    node: u32,
    latest_child: u32,
    guess: u32,
}

/// What one thread keeps between batches. Programs repeat themselves, so it has a call tree of its own, whose sums
/// join those of the whole only at the end.
#[derive(Debug)]
pub(super) struct Folder {
    pub id: ThreadId,
    pub paths: Paths,
    /// Of the folded calls, by the catalog's id.
    pub durations: Tally,
    callers: Vec<OpenCall>,
    /// The enter and the leave of each folded call whose caller is not folded, or not yet.
    outermost: Vec<[u32; 2]>,
    /// By the catalog's id, where it was last put among the callees.
    places: Vec<usize>,
}

fn own_paths() -> Paths {
    Paths::new(PathBudget::new(usize::MAX))
}

impl Default for Folder {
    fn default() -> Self {
        let (id, paths) = (thread::current().id(), own_paths());
        Self {
            id,
            paths,
            durations: Tally::default(),
            callers: Vec::new(),
            outermost: Vec::new(),
            places: Vec::new(),
        }
    }
}

impl Folder {
    /// Calls longer than `longest_ns` stay. `time_mask` is as in a stack.
    pub fn fold(&mut self, folded: &mut Folded, longest_ns: u64, time_mask: u64, most_paths: usize) {
        let known = self.paths.nodes.len();
        self.sum(&folded.batch, &folded.open, longest_ns, time_mask);
        self.find_runs(folded, time_mask);
        folded.folder = Some(self.id);
        folded.new_paths.clear();
        folded.new_paths.extend(self.paths.nodes[known..].iter().map(|path| (path.parent, path.method)));
        if self.paths.nodes.len() > most_paths {
            folded.retired = std::mem::replace(&mut self.paths, own_paths()).nodes;
        }
    }

    fn sum(&mut self, batch: &Batch, open: &[u32], longest_ns: u64, time_mask: u64) {
        // Locals, so that no store seems to change where the lists are.
        let (mut callers, mut outermost) =
            (std::mem::take(&mut self.callers), std::mem::take(&mut self.outermost));
        callers.clear();
        outermost.clear();
        let mut top = OpenCall::default();
        for &method in open {
            callers.push(top);
            top.node = self.paths.find(top.node, method, || true);
        }
        // The calls with at most so many callers stay.
        let (mut staying, mut before) = (callers.len(), batch.times.first().copied().unwrap_or(0));
        for (place, (&code, &time)) in (0..).zip(batch.codes.iter().zip(&batch.times)) {
            if time.wrapping_sub(std::mem::replace(&mut before, time)) >= SHORTEST_PAUSE_NS {
                std::hint::cold_path();
                staying = callers.len();
            }
            if code >= code::CALL {
                let (method, mut node) = (code::method(code), top.guess);
                if self.paths.nodes[node as usize].method != method {
                    node = self.find_path(top.node, top.latest_child, method);
                }
                callers.push(top);
                let (guess, callees_from) =
                    (self.paths.nodes[node as usize].guesses[FIRST_CHILD], outermost.len() as u32);
                top = OpenCall { start: time, enter: place, callees_from, node, latest_child: 0, guess };
                if code & 1 != 0 {
                    std::hint::cold_path();
                    staying = callers.len();
                }
                continue;
            }
            let (path, duration) =
                (&mut self.paths.nodes[top.node as usize], time.wrapping_sub(top.start) & time_mask);
            if code == Exit::Return as u32 && callers.len() > staying && duration <= longest_ns {
                path.calls += 1;
                path.total_ns = path.total_ns.saturating_add(duration);
                self.durations.add(path.method, duration);
                outermost.truncate(top.callees_from as usize);
                outermost.push([top.enter, place]);
            } else if code < code::RECORD {
                std::hint::cold_path();
                staying = callers.len().saturating_sub(1);
            } else {
                staying = callers.len();
                continue;
            }
            if let Some(caller) = callers.pop() {
                top = OpenCall { latest_child: top.node, guess: path.guesses[NEXT_SIBLING], ..caller };
            }
        }
        (self.callers, self.outermost) = (callers, outermost);
    }

    #[cold]
    fn find_path(&mut self, parent: u32, previous: u32, method: u32) -> u32 {
        self.paths.child(parent, previous, method, || true)
    }

    fn find_runs(&mut self, Folded { batch, runs, callees, .. }: &mut Folded, time_mask: u64) {
        let times = &batch.times;
        callees.clear();
        for &[enter, leave] in &self.outermost {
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
