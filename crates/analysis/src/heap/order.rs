//! Merges the heap events of a process's threads by time.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::vec;

use ringtrace_trace::{Catalog, ThreadId};
use rustc_hash::FxHashMap;

use super::process::{Change, ProcessState};

/// How often an event may yield to others of the same nanosecond.
const MAX_YIELDS: u8 = 8;

/// One thread's events, in the pieces in which they came. No piece is empty.
type Queue = VecDeque<vec::IntoIter<(u64, Change)>>;

fn first_ns(queue: &Queue) -> Option<u64> {
    Some(queue.front()?.as_slice().first()?.0)
}

/// The events that wait for a watermark.
#[derive(Default)]
pub(super) struct Pending {
    queues: FxHashMap<ThreadId, Queue>,
    /// The memory that they take.
    pub bytes: usize,
    /// Events before this time were applied without a watermark, to bound memory.
    forced_until: u64,
    /// Whether an event then came that belonged before them.
    pub is_misordered: bool,
}

impl Pending {
    /// Takes one thread's next events, and `extra_bytes` that they hold elsewhere.
    pub fn append(&mut self, thread: ThreadId, mut changes: Vec<(u64, Change)>, extra_bytes: usize) {
        let Some(&(first_ns, _)) = changes.first() else { return };
        self.is_misordered |= first_ns < self.forced_until;
        self.bytes += size_of_val(&changes[..]) + extra_bytes;
        changes.shrink_to(changes.len() + changes.len() / 8);
        self.queues.entry(thread).or_default().push_back(changes.into_iter());
    }

    /// The time that releases the older half of the longest queue, though no watermark allows it.
    pub fn give_up_waiting(&mut self) -> u64 {
        let length = |queue: &Queue| queue.iter().map(ExactSizeIterator::len).sum::<usize>();
        if let Some(longest) = self.queues.values().max_by_key(|queue| length(queue)) {
            let older = longest.iter().flat_map(|piece| piece.as_slice()).take(length(longest) / 2 + 1);
            self.forced_until = older.map(|(time_ns, _)| *time_ns).fold(self.forced_until, u64::max);
        }
        self.forced_until
    }

    /// Applies the events up to and including `until_ns`, in order.
    pub fn release(&mut self, until_ns: u64, state: &mut ProcessState, catalog: &Catalog) {
        let mut queues: Vec<_> = self.queues.iter_mut().collect();
        let head = |(index, (_, queue)): (usize, &(_, &mut Queue))| {
            Some(Reverse((first_ns(queue).filter(|&it| it <= until_ns)?, 0, index)))
        };
        let mut heads: BinaryHeap<_> = queues.iter().enumerate().filter_map(head).collect();
        while let Some(Reverse((_, mut yields, index))) = heads.pop() {
            let (thread, queue) = (*queues[index].0, &mut *queues[index].1);
            let rival_ns = heads.peek().map(|Reverse(head)| head.0);
            'thread: while let Some(piece) = queue.front_mut() {
                while let Some(&(time_ns, ref change)) = piece.as_slice().first() {
                    if time_ns > until_ns {
                        break 'thread;
                    } else if let Some(rival_ns) = rival_ns.filter(|&rival_ns| time_ns >= rival_ns) {
                        // The clock cannot order a tie, but the state of the address can.
                        let yields_now =
                            time_ns == rival_ns && yields < MAX_YIELDS && state.is_premature(change);
                        if yields_now || time_ns > rival_ns {
                            heads.push(Reverse((time_ns, yields + u8::from(yields_now), index)));
                            break 'thread;
                        }
                    }
                    self.bytes -= size_of::<(u64, Change)>() + change.extra_bytes();
                    if let Some((_, change)) = piece.next() {
                        state.apply(catalog, thread, time_ns, change);
                    }
                    yields = 0;
                }
                queue.pop_front();
            }
        }
        self.queues.retain(|_, queue| !queue.is_empty());
    }
}
