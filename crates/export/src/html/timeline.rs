//! The longest calls and waits of a trace, for the page's timeline.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use ringtrace_trace::{
    Batch, CallStacks, Catalog, EndedCall, Event, MethodId, Move, OpenCall, Sink, ThreadId, WaitKind,
};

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
    pub what: What,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum What {
    Call(MethodId),
    Wait(WaitKind),
}

/// A sink that keeps what [`write_html`](crate::write_html) draws on its timeline.
#[derive(Default)]
pub struct Timeline {
    stacks: CallStacks<()>,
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
    fn offer(&mut self, thread: ThreadId, ended: EndedCall<()>) {
        let EndedCall { call: OpenCall { method, start_ns, .. }, duration_ns, depth, .. } = ended;
        self.offer_slice(Slice {
            duration_ns,
            depth: Reverse(depth),
            start_ns,
            thread,
            what: What::Call(method),
        });
    }

    #[inline]
    fn offer_slice(&mut self, slice: Slice) {
        let Slice { duration_ns, depth: Reverse(depth), .. } = slice;
        if duration_ns <= self.floor_ns {
            return;
        }
        if depth >= MAX_DEPTH {
            self.is_too_deep = true;
            return;
        }
        self.slices.push(Reverse(slice));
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
        let stack = self.stacks.of(batch);
        for (time_ns, event) in batch {
            if let Move::Ended(ended) = stack.follow(time_ns, &event) {
                self.longest.offer(batch.thread(), ended);
            } else if let Event::Wait { kind, duration_ns, .. } = event {
                let ((start_ns, end_ns), thread) = (stack.place_wait(time_ns, duration_ns), batch.thread());
                let (duration_ns, depth) = (end_ns - start_ns, Reverse(stack.len()));
                self.longest.offer_slice(Slice {
                    duration_ns,
                    depth,
                    start_ns,
                    thread,
                    what: What::Wait(kind),
                });
            }
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        for (thread, stack, end_ns) in self.stacks.at_end(catalog) {
            while let Some(ended) = stack.end(end_ns, None) {
                self.longest.offer(thread, ended);
            }
        }
        Ok(())
    }
}
