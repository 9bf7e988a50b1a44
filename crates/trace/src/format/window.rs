//! Decides which events chunks a time window needs, from their heads alone.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use super::events::Head;

/// Once this many bytes are held back, chunks are delivered instead.
const MAX_HELD: usize = 64 << 20;

/// An events chunk that is not unpacked yet.
pub(super) struct Packed {
    pub(super) stream: u32,
    pub(super) bytes: Range<u64>,
    pub(super) head: Head,
    pub(super) planes: Vec<u8>,
}

pub(super) struct Window {
    from: Duration,
    to: Duration,
    /// The start of the first process.
    pub(super) origin: Option<u64>,
    /// If the sink follows heaps from their start, the streams that have allocations.
    pub(super) with_heaps: Option<HashSet<u32>>,
    /// Each thread's latest chunk before the window, if it leaves calls open: they may last into the
    /// window, and no later chunk need follow to say so.
    held: HashMap<(u32, u32), Packed>,
    held_bytes: usize,
    /// Threads that have had a chunk after the window.
    done: HashSet<(u32, u32)>,
}

impl Window {
    pub(super) fn new(from: Duration, to: Duration) -> Self {
        Self {
            from,
            to,
            origin: None,
            with_heaps: None,
            held: HashMap::new(),
            held_bytes: 0,
            done: HashSet::new(),
        }
    }

    /// Gives a chunk back if it is to be unpacked now. A stream that `has_siblings` keeps every call that outlasts a
    /// chunk, since only the true times say how that nests with the calls of the others.
    pub(super) fn admit(&mut self, packed: Packed, has_siblings: bool) -> Option<Packed> {
        let Some(origin) = self.origin else { return Some(packed) };
        let (stream, head) = (packed.stream, &packed.head);
        let elapsed = |time: u64| Duration::from_nanos(time.saturating_sub(origin));
        let key = (stream, head.thread);
        self.held_bytes -= self.held.remove(&key).map_or(0, |held| held.planes.len());
        if elapsed(head.first_time) > self.to {
            // The first chunk after the window says which calls were open all through it.
            let is_first = head.depth > 0 && self.done.insert(key) && elapsed(head.previous_time) <= self.to;
            return is_first.then_some(packed);
        }
        let cannot_wait = head.depth_after > 0 && self.held_bytes > MAX_HELD;
        if elapsed(head.last_time) >= self.from
            || cannot_wait
            || self.with_heaps.as_ref().is_some_and(|streams| streams.contains(&stream))
            || has_siblings && head.depth + head.depth_after > 0
        {
            return Some(packed);
        }
        if head.depth_after > 0 {
            self.held_bytes += packed.planes.len();
            self.held.insert(key, packed);
        }
        None
    }

    /// The chunks held back for a stream that has ended, or for all.
    pub(super) fn release(&mut self, stream: Option<u32>) -> Vec<Packed> {
        let has_ended = |key: &(u32, u32)| stream.is_none_or(|stream| stream == key.0);
        self.done.retain(|key| !has_ended(key));
        let mut released: Vec<Packed> =
            self.held.extract_if(|key, _| has_ended(key)).map(|(_, held)| held).collect();
        released.sort_unstable_by_key(|held| held.bytes.start);
        self.held_bytes -= released.iter().map(|held| held.planes.len()).sum::<usize>();
        released
    }
}
