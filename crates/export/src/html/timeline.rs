//! The longest calls of a trace, for the page's timeline.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use ringtrace_trace::{Batch, Catalog, Event, MethodId, Sink, ThreadId};

use crate::facts::{self, slot};

const MAX_SLICES: usize = 20_000;
pub(super) const MAX_DEPTH: usize = 200;

/// Ordered by what is most worth keeping. A caller ranks above its callees, so none is kept without it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slice {
    pub duration_ns: u64,
    pub depth: Reverse<usize>,
    /// On the clock of the events.
    pub start_ns: u64,
    pub thread: ThreadId,
    pub method: MethodId,
}

#[derive(Default)]
struct ThreadState {
    /// The open calls, with their start times.
    calls: Vec<(MethodId, u64)>,
    latest_ns: u64,
}

/// A sink that keeps what [`write_html`](crate::write_html) draws on its timeline.
#[derive(Default)]
pub struct Timeline {
    threads: Vec<ThreadState>,
    longest: Longest,
}

#[derive(Default)]
pub(super) struct Longest {
    slices: BinaryHeap<Reverse<Slice>>,
    /// Calls of this duration or less may be missing.
    pub floor_ns: u64,
    pub is_too_deep: bool,
}

impl Longest {
    #[inline]
    fn close(&mut self, thread: ThreadId, state: &mut ThreadState, end_ns: u64) {
        let Some((method, start_ns)) = state.calls.pop() else { return };
        let (duration_ns, depth) = (end_ns.saturating_sub(start_ns), state.calls.len());
        if duration_ns <= self.floor_ns {
            return;
        }
        if depth >= MAX_DEPTH {
            self.is_too_deep = true;
            return;
        }
        self.slices.push(Reverse(Slice { duration_ns, depth: Reverse(depth), start_ns, thread, method }));
        if self.slices.len() > MAX_SLICES
            && let Some(Reverse(shortest)) = self.slices.pop()
        {
            self.floor_ns = shortest.duration_ns;
        }
    }

    /// By thread, then by start.
    pub fn slices(&self) -> Vec<Slice> {
        let all = self.slices.iter().map(|&Reverse(slice)| slice);
        let mut slices: Vec<_> = all.filter(|slice| slice.duration_ns > self.floor_ns).collect();
        slices.sort_unstable_by_key(|slice| (slice.thread, slice.start_ns, slice.depth.0));
        slices
    }
}

impl Timeline {
    pub(super) fn longest(&self) -> &Longest {
        &self.longest
    }
}

impl Sink for Timeline {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let process = catalog.thread(batch.thread()).process;
        if !catalog.process(process).is_timed {
            return Ok(());
        }
        let state = slot(&mut self.threads, batch.thread().index());
        state.latest_ns = batch.time_range().map_or(0, |(_, last)| last).max(state.latest_ns);
        for (time_ns, event) in batch {
            match event {
                Event::Enter(method) | Event::Resume(method) => state.calls.push((method, time_ns)),
                Event::Leave(_) => self.longest.close(batch.thread(), state, time_ns),
                _ => {}
            }
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        let ends = facts::thread_ends(catalog, self.threads.iter().map(|state| state.latest_ns));
        for (index, state) in self.threads.iter_mut().enumerate() {
            while !state.calls.is_empty() {
                self.longest.close(ThreadId::from_index(index), state, ends[index]);
            }
        }
        Ok(())
    }
}
