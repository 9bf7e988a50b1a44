//! The latest part of a trace, within a limit, whichever drains it comes from.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use ringtrace_trace::format::Kind;
use ringtrace_trace::{Catalog, ThreadId};

/// What an item costs beyond its payload, in a file and in memory.
const OVERHEAD: usize = 48;

#[derive(Clone)]
pub(super) enum Content {
    /// A chunk of the file, and the events that it stands for.
    Chunk { kind: Kind, payload: Arc<[u8]>, events: u64 },
    /// Nothing after this refers to the threads, so when it is pushed out, they can be forgotten.
    ThreadsEnded(Arc<[ThreadId]>),
    /// The names of a process that has ended. They stay as long as its chunks may.
    ProcessEnded(Arc<Catalog>),
}

#[derive(Clone)]
pub(super) struct Item {
    /// Which drain it is from.
    pub(super) lane: u64,
    /// Counts all items.
    pub(super) number: u64,
    pub(super) content: Content,
    cost: usize,
}

#[derive(Clone, Default)]
pub(super) struct Items {
    pub(super) queue: VecDeque<Item>,
    /// Events that newer ones have pushed out.
    pub(super) overwritten: u64,
}

#[derive(Default)]
pub(super) struct Log {
    pub(super) limit: usize,
    size: usize,
    pub(super) items: Items,
    /// How many items there have been, and their cost.
    pub(super) count: u64,
    pub(super) total_cost: u64,
    /// For each drain at work: its threads that nothing here refers to any more.
    pub(super) forgotten: HashMap<u64, Vec<ThreadId>>,
}

impl Log {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(super) fn keep(&mut self, lane: u64, content: Content) {
        let is_watermark =
            |content: &Content| matches!(content, Content::Chunk { kind: Kind::Watermark, .. });
        let cost = OVERHEAD
            + match &content {
                Content::Chunk { payload, .. } => payload.len(),
                Content::ThreadsEnded(threads) => size_of_val(&**threads),
                // One program's names must not leave no room for events.
                Content::ProcessEnded(catalog) => catalog.stored_size().min(self.limit / 4),
            };
        // One watermark says all that several in a row do, and an idle program must not push out its events.
        let is_repeated =
            |last: &mut Item| last.lane == lane && is_watermark(&last.content) && is_watermark(&content);
        self.size -= self.items.queue.pop_back_if(is_repeated).map_or(0, |earlier| earlier.cost);
        // The names of the last process to end come on top of the limit, as those of live ones do.
        let makes_room = !matches!(content, Content::ProcessEnded(_));
        (self.count, self.size, self.total_cost) =
            (self.count + 1, self.size + cost, self.total_cost + cost as u64);
        self.items.queue.push_back(Item { lane, number: self.count, content, cost });
        while makes_room
            && self.size > self.limit
            && self.items.queue.len() > 2
            && let Some(oldest) = self.items.queue.pop_front()
        {
            self.size -= oldest.cost;
            match oldest.content {
                Content::Chunk { events, .. } => self.items.overwritten += events,
                Content::ThreadsEnded(threads) => {
                    _ = self.forgotten.entry(oldest.lane).and_modify(|list| list.extend(&*threads))
                }
                Content::ProcessEnded(_) => {}
            }
        }
    }
}
