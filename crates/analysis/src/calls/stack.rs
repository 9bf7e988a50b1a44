//! One thread's open calls.

use std::collections::hash_map::Entry;

use ringtrace_trace::{ArgumentRole, Catalog, ProcessId, ThreadId};
use rustc_hash::FxHashMap;

use super::paths::NONE;
use super::slowest::{Callee, Values};
use crate::waits::{Wait, WaitSum};
use crate::{Allocated, Argument, add, sum};

const MAX_ARGUMENTS: usize = 256;
/// A frame's list of callees is merged when it has doubled, and grown by this many.
pub(super) const CALLEE_SLACK: usize = 64;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Frame {
    pub start: u64,
    /// Where its part of `Stack::callees` starts, and the length at which to merge that part.
    pub callees_from: usize,
    pub merge_at: usize,
    pub node: u32,
    /// The nodes of its latest callee and of the one that is likely next; 0 for none.
    pub latest_child: u32,
    pub guess: u32,
    pub method: u32,
}

#[derive(Debug, Default)]
pub(crate) struct Stack {
    pub(super) thread: ThreadId,
    pub(super) process: ProcessId,
    /// All ones, or zero if calls carry no times.
    pub(super) time_mask: u64,
    pub(super) latest: u64,
    /// A frame for the root, then the open calls.
    pub(super) frames: Vec<Frame>,
    /// What each frame has called so far, outermost frame first.
    pub(super) callees: Vec<Callee>,
    /// The values of the frames that have any, each with its place in `frames`.
    pub(super) values: Vec<(usize, Values)>,
    /// The place of the last of those, or 0.
    pub(super) valued_frame: usize,
    pub(super) open: OpenMethods,
    /// The time in outermost calls that are no longer among `callees`.
    earlier_ns: u64,
    pub calls: u64,
    /// The time that it waited inside calls, and when it last did.
    pub waiting_ns: u64,
    latest_wait: u64,
    /// Whether its process records every allocation, so that calls can be charged with them.
    pub(super) has_every_allocation: bool,
}

/// Which methods are on a stack. Only a new call path asks, so it is brought up to date only then.
#[derive(Debug, Default)]
pub(super) struct OpenMethods {
    /// The frames' methods when it was last asked.
    methods: Vec<u32>,
    counts: FxHashMap<u32, u32>,
    /// How many of those frames have not left since.
    pub unchanged: usize,
}

impl OpenMethods {
    /// For a stack of so many `frames`.
    pub fn contains(&mut self, frames: usize, method_of: impl Fn(usize) -> u32, method: u32) -> bool {
        for left in self.methods.drain(self.unchanged..) {
            if let Entry::Occupied(mut count) = self.counts.entry(left) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
        for open in (self.unchanged..frames).map(method_of) {
            self.methods.push(open);
            *self.counts.entry(open).or_default() += 1;
        }
        self.unchanged = frames;
        self.counts.contains_key(&method)
    }
}

impl Stack {
    pub fn new(catalog: &Catalog, thread: ThreadId) -> Self {
        let process = catalog.thread(thread).process;
        let is_untimed = catalog.process(process).has_calls && !catalog.process(process).is_timed;
        let frames = vec![Frame { method: NONE, merge_at: CALLEE_SLACK, ..Frame::default() }];
        let (time_mask, has_every_allocation) =
            (if is_untimed { 0 } else { u64::MAX }, catalog.process(process).alloc_sample_bytes == 0);
        Self { thread, process, time_mask, frames, has_every_allocation, ..Self::default() }
    }

    pub(super) fn top(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    pub(super) fn is_idle(&self) -> bool {
        self.frames.len() == 1
    }

    /// The time inside calls; asked when none is open.
    pub fn total_ns(&self) -> u64 {
        self.earlier_ns + sum(self.callees.iter().map(|callee| callee.total_ns))
    }

    pub fn is_timed(&self) -> bool {
        self.time_mask != 0
    }

    /// The path of the innermost call.
    pub fn node(&self) -> u32 {
        self.top().node
    }

    /// The numbers of the open methods, innermost first.
    pub fn open_methods(&self) -> Vec<u32> {
        self.frames[1..].iter().rev().map(|frame| frame.method).collect()
    }

    /// Gives back the memory of a thread that may have ended.
    pub fn shrink_if_idle(&mut self) {
        if self.is_idle() {
            self.earlier_ns = self.total_ns();
            (self.callees, self.open) = Default::default();
            self.frames.shrink_to_fit();
        }
    }

    pub(super) fn top_values(&mut self) -> Option<&mut Values> {
        let top = self.frames.len() - 1;
        if std::mem::replace(&mut self.valued_frame, top) != top {
            self.values.push((top, Values::default()));
        }
        self.values.last_mut().map(|(_, values)| values)
    }

    /// Takes the values of the call that has just left, and charges its caller with what it waited and allocated.
    pub(super) fn take_values(&mut self) -> Option<Values> {
        let (_, values) = self.values.pop_if(|(frame, _)| *frame == self.frames.len())?;
        self.valued_frame = self.values.last().map_or(0, |(frame, _)| *frame);
        if (!values.waits.is_empty() || !values.allocated.is_nothing())
            && let Some(caller) = self.top_values()
        {
            values.waits.iter().for_each(|sum| sum.add_to(&mut caller.waits));
            caller.allocated.absorb(values.allocated);
        }
        Some(values)
    }

    /// Charges the innermost call with a wait that ended at `time`. Gives the part that lies in the call.
    pub(super) fn add_wait(&mut self, time: u64, wait: Wait) -> u64 {
        let duration_ns = wait.duration_ns.min(time.saturating_sub(self.latest.max(self.latest_wait)));
        if duration_ns == 0 || !self.is_timed() {
            return 0;
        }
        let Some(values) = self.top_values() else { return 0 };
        WaitSum::of(Wait { duration_ns, ..wait }).add_to(&mut values.waits);
        self.latest_wait = time;
        add(&mut self.waiting_ns, duration_ns);
        duration_ns
    }

    pub(super) fn add_allocation(&mut self, allocated: Allocated) {
        self.top_values().into_iter().for_each(|values| values.allocated.absorb(allocated));
    }

    pub fn set_value(&mut self, value: i64) {
        if let Some(values) = self.top_values() {
            values.value = Some(value);
        }
    }

    pub fn add_argument(&mut self, role: ArgumentRole, name: &str, value: &str) {
        if let Some(values) = self.top_values().filter(|values| values.arguments.len() < MAX_ARGUMENTS) {
            values.arguments.push(Argument::new(role, name, value));
        }
    }
}
