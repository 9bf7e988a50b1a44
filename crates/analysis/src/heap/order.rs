//! Merges the heap events of a process's threads by time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use ringtrace_trace::{Catalog, ThreadId};
use rustc_hash::FxHashMap;

use super::process::{Change, ProcessState};

/// How often an event may yield to others of the same nanosecond.
const MAX_YIELDS: u8 = 8;

/// The events that wait for a watermark.
#[derive(Default)]
pub(super) struct Pending {
    queues: FxHashMap<ThreadId, VecDeque<(u64, Change)>>,
    /// The memory that they take.
    pub bytes: usize,
    /// Events before this time were applied without a watermark, to bound memory.
    forced_until: u64,
    /// Whether an event then came that belonged before them.
    pub is_misordered: bool,
}

impl Pending {
    /// Moves one thread's next events into its queue.
    pub fn append(&mut self, thread: ThreadId, changes: &mut Vec<(u64, Change)>) {
        let Some(&(first_ns, _)) = changes.first() else { return };
        self.is_misordered |= first_ns < self.forced_until;
        self.bytes += changes.iter().map(|(_, change)| change.memory()).sum::<usize>();
        self.queues.entry(thread).or_default().extend(changes.drain(..));
    }

    /// The time that releases the older half of the longest queue, though no watermark allows it.
    pub fn give_up_waiting(&mut self) -> u64 {
        if let Some(longest) = self.queues.values().max_by_key(|queue| queue.len()) {
            let time_ns = longest[0].0.max(longest[longest.len() / 2].0);
            self.forced_until = self.forced_until.max(time_ns);
        }
        self.forced_until
    }

    /// Applies the events up to and including `until_ns`, in order.
    pub fn release(&mut self, until_ns: u64, state: &mut ProcessState, catalog: &Catalog) {
        let mut queues: Vec<_> = self.queues.iter_mut().filter(|(_, queue)| queue[0].0 <= until_ns).collect();
        let heads = queues.iter().enumerate().map(|(index, (_, queue))| Reverse((queue[0].0, 0, index)));
        let mut heads: BinaryHeap<_> = heads.collect();
        while let Some(Reverse((_, mut yields, index))) = heads.pop() {
            let (thread, queue) = &mut queues[index];
            let rival_ns = heads.peek().map(|Reverse(head)| head.0);
            while let Some(&(time_ns, ref change)) = queue.front().filter(|(time, _)| *time <= until_ns) {
                if let Some(rival_ns) = rival_ns
                    && time_ns >= rival_ns
                {
                    // The clock cannot order a tie, but the state of the address can.
                    let yields_now = time_ns == rival_ns && yields < MAX_YIELDS && state.is_premature(change);
                    if yields_now || time_ns > rival_ns {
                        heads.push(Reverse((time_ns, yields + u8::from(yields_now), index)));
                        break;
                    }
                }
                self.bytes -= change.memory();
                if let Some((_, change)) = queue.pop_front() {
                    state.apply(catalog, **thread, time_ns, change);
                }
                yields = 0;
            }
        }
        self.queues.retain(|_, queue| {
            if queue.capacity() / 4 > queue.len() {
                queue.shrink_to(queue.len() * 2);
            }
            !queue.is_empty()
        });
    }
}
