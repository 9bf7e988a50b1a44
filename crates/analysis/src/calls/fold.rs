//! Sums up the plain calls of one batch, knowing nothing of the batches before it. So any number of threads can
//! share the events of one.
//!
//! A call is *folded* if it begins and returns within the batch, is too short to be among the slowest, and has
//! nothing but such calls inside. That is nearly every call. The others stay, and are followed in order.

use std::ops::Range;

use ringtrace_trace::model::code;
use ringtrace_trace::{Batch, Exit};

use super::SHORTEST_PAUSE_NS;
use super::slowest::Callee;
use crate::durations::Durations;
use crate::slot;

/// Folding does not pay unless there are this many events for each that must stay.
const EVENTS_PER_STAYING: usize = 16;
const SMALLEST_TABLE: usize = 1 << 13;

/// A call path within the batch. Its figures are those of the folded calls.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LocalPath {
    pub parent: u32,
    /// The catalog's id.
    pub method: u32,
    pub calls: u64,
    pub total_ns: u64,
}

/// Folded calls that follow each other in one caller.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub events: Range<usize>,
    /// Its part of `Folded::callees`.
    pub(super) callees: Range<usize>,
}

/// A batch, and what was made of it. With no runs, all of it stays.
#[derive(Debug, Default)]
pub(crate) struct Folded {
    pub batch: Batch,
    pub runs: Vec<Run>,
    /// Their methods are the catalog's ids.
    pub(super) callees: Vec<Callee>,
    /// In order of first sight, after the roots.
    pub(super) paths: Vec<LocalPath>,
    /// The roots stand for the innermost so many frames of the stack before the batch, outermost first.
    pub(super) roots: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Call {
    /// Places among the events.
    enter: u32,
    leave: u32,
    /// A place among the calls.
    caller: u32,
    path: u32,
}

/// What one thread keeps between batches.
#[derive(Debug, Default)]
pub(super) struct Folder {
    /// Of the folded calls, by the catalog's id.
    pub durations: Vec<Durations>,
    /// The roots, then the calls in order of their start.
    calls: Vec<Call>,
    stays: Vec<bool>,
    stack: Vec<u32>,
    /// Open addressing over the paths, with 0 for a free place.
    table: Vec<u32>,
    /// By the catalog's id, where it was last put among the callees.
    places: Vec<usize>,
}

impl Folder {
    /// Calls longer than `longest_ns` stay. `time_mask` is as in a stack.
    pub fn fold(&mut self, folded: &mut Folded, longest_ns: u64, time_mask: u64) {
        folded.runs.clear();
        folded.callees.clear();
        folded.paths.clear();
        folded.roots = folded.batch.outline().closed as usize + 1;
        if let Some(calls) = self.pair(&folded.batch, folded.roots) {
            self.sum(folded, calls, longest_ns, time_mask);
        }
    }

    /// Finds each call's end and caller, and gives the number of entries in `calls`. Enters and leaves come in no
    /// order that a processor could predict, so both take the same steps.
    fn pair(&mut self, batch: &Batch, roots: usize) -> Option<usize> {
        let room = roots + batch.len() + 1;
        self.calls.resize(self.calls.len().max(room), Call::default());
        self.stack.resize(self.stack.len().max(room), 0);
        self.stays.clear();
        self.stays.resize(room, false);
        let (calls, stack, stays) =
            (&mut self.calls[..room], &mut self.stack[..room], &mut self.stays[..room]);
        for root in 0..roots {
            (calls[root].path, stack[root], stays[root]) = (root as u32, root as u32, true);
        }
        let (mut count, mut depth, mut before) = (roots, roots - 1, *batch.times.first()?);
        let mut allowance = batch.len() / EVENTS_PER_STAYING;
        for (place, (&code, &time)) in (0..).zip(batch.codes.iter().zip(&batch.times)) {
            let top = stack[depth];
            // The last event for which a call is innermost is its leave.
            calls[top as usize].leave = place;
            (calls[count].enter, calls[count].caller, stack[depth + 1]) = (place, top, count as u32);
            let is_call = code >= code::CALL;
            let is_plain = (code == Exit::Return as u32) | is_call & (code & 1 == 0);
            if !is_plain | (time.wrapping_sub(before) >= SHORTEST_PAUSE_NS) {
                allowance = allowance.checked_sub(1)?;
                keep(calls, stays, if is_call && !is_plain { count } else { top as usize });
            }
            count += usize::from(is_call);
            depth = depth + usize::from(is_call) - usize::from(code < code::RECORD);
            before = time;
        }
        keep(calls, stays, stack[depth] as usize);
        Some(count)
    }

    fn sum(&mut self, folded: &mut Folded, count: usize, longest_ns: u64, time_mask: u64) {
        let Folded { batch, runs, callees, paths, roots } = folded;
        let (calls, stays, times) = (&mut self.calls[..count], &mut self.stays[..count], &batch.times[..]);
        paths.resize(*roots, LocalPath::default());
        self.table.clear();
        self.table.resize(SMALLEST_TABLE, 0);
        for index in *roots..count {
            let Call { enter, leave, caller, .. } = calls[index];
            let (enter, leave, caller) = (enter as usize, leave as usize, caller as usize);
            let method = code::method(batch.codes[enter]);
            let path = find(&mut self.table, paths, *roots, calls[caller].path, method);
            calls[index].path = path;
            if stays[index] || (times[leave] - times[enter]) & time_mask > longest_ns {
                stays[index] = true;
                continue;
            }
            let duration = (times[leave] - times[enter]) & time_mask;
            paths[path as usize].calls += 1;
            paths[path as usize].total_ns += duration;
            slot(&mut self.durations, method as usize).add(duration);
            if !stays[caller] {
                continue;
            }
            let goes_on =
                |run: &Run| run.events.end == enter && times[enter] - times[enter - 1] < SHORTEST_PAUSE_NS;
            if !runs.last().is_some_and(goes_on) {
                runs.push(Run { events: enter..enter, callees: callees.len()..callees.len() });
            }
            let (last, place) = (runs.len() - 1, slot(&mut self.places, method as usize));
            if !runs[last].callees.contains(place) || callees[*place].method != method {
                *place = callees.len();
                callees.push(Callee { method, calls: 0, total_ns: 0 });
            }
            callees[*place].calls += 1;
            callees[*place].total_ns += duration;
            (runs[last].events.end, runs[last].callees.end) = (leave + 1, callees.len());
        }
    }
}

/// Lets a call stay, with its callers.
#[cold]
fn keep(calls: &[Call], stays: &mut [bool], mut call: usize) {
    while !std::mem::replace(&mut stays[call], true) {
        call = calls[call].caller as usize;
    }
}

/// The place in `table` that holds this path, or else the free one where it belongs.
#[inline(always)]
fn place_of(table: &[u32], paths: &[LocalPath], parent: u32, method: u32) -> usize {
    let mixed = (u64::from(parent) << 32 | u64::from(method)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mut place = (mixed >> (64 - table.len().trailing_zeros())) as usize;
    loop {
        let path = &paths[table[place] as usize];
        if (path.parent == parent) & (path.method == method) | (table[place] == 0) {
            return place;
        }
        place = (place + 1) & (table.len() - 1);
    }
}

#[inline(always)]
fn find(table: &mut Vec<u32>, paths: &mut Vec<LocalPath>, roots: usize, parent: u32, method: u32) -> u32 {
    let place = place_of(table, paths, parent, method);
    if table[place] != 0 {
        return table[place];
    }
    table[place] = paths.len() as u32;
    paths.push(LocalPath { parent, method, ..LocalPath::default() });
    // A sparse table spares collisions, each of which is a wrong prediction.
    if (paths.len() - roots) * 8 > table.len() {
        grow(table, paths, roots);
    }
    paths.len() as u32 - 1
}

#[cold]
fn grow(table: &mut Vec<u32>, paths: &[LocalPath], roots: usize) {
    let size = table.len() * 8;
    table.clear();
    table.resize(size, 0);
    for (index, path) in paths.iter().enumerate().skip(roots) {
        let place = place_of(table, paths, path.parent, path.method);
        table[place] = index as u32;
    }
}
