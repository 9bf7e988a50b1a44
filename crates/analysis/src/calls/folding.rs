//! Has batches folded on other threads, and gives them back in order.

use std::collections::VecDeque;

use ringtrace_trace::format::BATCH_EVENTS;
use ringtrace_trace::{Batch, ProcessId, ThreadId, Ticket, Workers, cores};
use rustc_hash::FxHashMap;

use super::fold::{Folded, Folder};
use super::{Calls, Stack};
use crate::slot;

/// A smaller batch is followed in less time than it takes to hand it over.
const FEWEST_EVENTS: usize = 1024;
/// The folders' own call trees hold about so many paths together.
const MOST_PATHS: usize = 1 << 20;
/// A path that is new costs more with folding than without. After a batch of those, so many are not folded.
const REST: usize = 256;

#[allow(clippy::large_enum_variant, reason = "the queue is short")]
enum Waiting {
    Folding(Ticket<Folded>),
    Ready(Ready),
}

/// The next thing in the trace.
#[allow(clippy::large_enum_variant, reason = "the queue is short")]
pub(crate) enum Ready {
    Batch(Folded),
    Watermark(ProcessId, u64),
}

pub(crate) struct Folding {
    cores: Option<usize>,
    /// Started for the first batch that is worth it.
    workers: Option<Workers<Folder>>,
    queue: VecDeque<Waiting>,
    spares: Vec<Folded>,
    /// By thread, the time of the latest event.
    latest: Vec<u64>,
    rest: usize,
    /// For the threads that have batches in the queue, the methods that are open after those.
    open: FxHashMap<ThreadId, Vec<u32>>,
}

impl Folding {
    pub fn new(cores: Option<usize>) -> Self {
        Self {
            cores,
            workers: None,
            queue: VecDeque::new(),
            spares: Vec::new(),
            latest: Vec::new(),
            rest: 0,
            open: FxHashMap::default(),
        }
    }

    /// Queues a copy of the batch, unless it is best followed at once.
    pub fn offer(&mut self, batch: &Batch, calls: &Calls, stack: &Stack) -> bool {
        let (first, last) = batch.time_range().unwrap_or_default();
        let latest = slot(&mut self.latest, batch.thread().index());
        let is_in_order = first >= *latest && batch.thread() != ThreadId::NONE;
        *latest = last.max(*latest);
        // A record takes at least two words.
        let is_mostly_calls = batch.len() >= FEWEST_EVENTS.max(batch.words.len() * 2);
        if self.queue.is_empty() {
            self.open.clear();
        }
        let depth = self.open.get(&batch.thread()).map_or(stack.frames.len(), Vec::len);
        self.rest = self.rest.saturating_sub(1);
        let pays = self.rest == 0
            && is_in_order
            && is_mostly_calls
            && depth * 8 <= batch.len()
            && self.cores != Some(1);
        if !pays && self.queue.is_empty() {
            return false;
        }
        let mut folded = self.spares.pop().unwrap_or_default();
        folded.batch.copy_from(batch);
        folded.runs.clear();
        (folded.folder, folded.retired) = (None, Vec::new());
        let ids = || stack.frames[1..].iter().map(|frame| calls.names.id(frame.method).0).collect();
        let open = self.open.entry(batch.thread()).or_insert_with(ids);
        if pays {
            folded.open.clone_from(open);
        }
        batch.update_open_methods(open);
        if !pays {
            self.queue.push_back(Waiting::Ready(Ready::Batch(folded)));
            return true;
        }
        let count = || Some(self.cores.unwrap_or_else(cores)).filter(|&cores| cores > 1).unwrap_or(0);
        let workers = self.workers.get_or_insert_with(|| Workers::new(count()));
        // The threshold only rises, so an old one lets more calls stay than need to, and no fewer.
        let (longest_ns, time_mask) = (calls.slowest.threshold(), stack.time_mask);
        let most_paths = MOST_PATHS / workers.count().max(1);
        self.queue.push_back(Waiting::Folding(workers.submit(move |folder| {
            folder.fold(&mut folded, longest_ns, time_mask, most_paths);
            folded
        })));
        true
    }

    pub fn add_watermark(&mut self, process: ProcessId, time_ns: u64) {
        self.queue.push_back(Waiting::Ready(Ready::Watermark(process, time_ns)));
    }

    /// The oldest thing in the queue. Unless `all` is wanted, it waits for one only if the workers have enough to do.
    pub fn next(&mut self, all: bool) -> Option<Ready> {
        let is_full = self.queue.len() > 2 * self.workers.as_ref().map_or(0, Workers::count);
        match self.queue.pop_front_if(|first| all || is_full || matches!(first, Waiting::Ready(_)))? {
            Waiting::Folding(ticket) => Some(Ready::Batch(ticket.wait())),
            Waiting::Ready(ready) => Some(ready),
        }
    }

    /// Takes a batch back, for its memory.
    pub fn reuse(&mut self, folded: Folded) {
        if folded.folder.is_some() && folded.new_paths.len() > BATCH_EVENTS / 4 {
            self.rest = REST;
        }
        self.spares.push(folded);
    }

    /// Ends the workers.
    pub(super) fn finish(&mut self) -> Vec<Folder> {
        self.spares = Vec::new();
        self.workers.take().map(Workers::finish).unwrap_or_default()
    }
}
