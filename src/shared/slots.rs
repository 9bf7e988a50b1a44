//! The directory of rings: how a thread gets one, and how it comes back.
//!
//! ```text
//! unused ─claim→ claimed ─open→ live ─→ ending ─(thread is dead)─┐
//!                   ↑             └───────┴─close→ closed ───────┤
//!                   └──────────── free ←──────── drain retires ←─┘
//! ```

use super::ring::Indices;
use crate::sync::{AtomicU32, AtomicU64, Ordering};

const CLAIMED: u32 = 1;
const LIVE: u32 = 2;
const ENDING: u32 = 3;
const CLOSED: u32 = 4;
const FREE: u32 = 5;

const GAP_COUNT_BITS: u32 = 22;
const GAP_COUNT: u64 = (1 << GAP_COUNT_BITS) - 1;

/// What the drain may do with a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Nothing.
    Absent,
    /// Read it.
    Live,
    /// Read it, and retire it once its thread is dead. Other destructors may yet write to it.
    Ending,
    /// Read it one last time, and retire it. Its thread may go on in a later ring.
    Closed,
}

/// One ring and its owner. Fields without a stated ordering are written before `open` and read
/// after `phase`, or are mere hints, and so are relaxed.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Slot {
    pub(crate) indices: Indices,
    state: AtomicU32,
    /// Set by a producer that sleeps until there is room; a futex.
    pub(crate) waiting: AtomicU32,
    /// The ring's first word in the arena.
    pub(crate) offset: AtomicU64,
    /// Its words.
    pub(crate) capacity: AtomicU64,
    /// Counts claims, so that one thread's rings are read in the order that it used them.
    pub(crate) serial: AtomicU64,
    /// The owner's `ThreadId`; 0 for a ring that any thread may borrow.
    pub(crate) thread: AtomicU32,
    pub(crate) os_id: AtomicU32,
    /// Events that found no room, since the claim.
    pub(crate) dropped: AtomicU64,
    /// The head at which the owner last dropped a leave, above the number of recorded calls that have
    /// ended since. One word, so that it says by itself which gap it is about.
    gap: AtomicU64,
    /// The owner's name, padded with zeros.
    pub(crate) name: [AtomicU64; 8],
}

impl Slot {
    /// Says how many recorded calls have ended while the ring was full, in case nothing more follows.
    pub(crate) fn note_closed_in_gap(&self, closed: u64) {
        self.gap.store(self.indices.head() << GAP_COUNT_BITS | closed.min(GAP_COUNT), Ordering::Relaxed);
    }

    /// How many recorded calls are known to have ended in a gap that begins at `position`.
    pub(crate) fn closed_in_gap(&self, position: u64) -> u64 {
        let gap = self.gap.load(Ordering::Relaxed);
        if gap & !GAP_COUNT == position << GAP_COUNT_BITS { gap & GAP_COUNT } else { 0 }
    }

    /// Shows the slot to the drain.
    pub(crate) fn open(&self) {
        // Pairs with the load in `phase`: the owner's fields are filled in.
        self.state.store(LIVE, Ordering::Release);
    }

    /// Says that the owner has begun to exit.
    pub(crate) fn announce_end(&self) {
        // Pairs with the load in `phase`: the name is the final one.
        self.state.store(ENDING, Ordering::Release);
    }

    /// Says that nothing more will be written.
    pub(crate) fn close(&self) {
        // Pairs with the load in `phase`: a head read after that is the last.
        self.state.store(CLOSED, Ordering::Release);
    }

    /// Read this before the head, or a thread's last events can slip in between.
    fn phase(&self) -> Phase {
        // Pairs with the stores in `open`, `announce_end` and `close`.
        match self.state.load(Ordering::Acquire) {
            LIVE => Phase::Live,
            ENDING => Phase::Ending,
            CLOSED => Phase::Closed,
            _ => Phase::Absent,
        }
    }

    /// Offers a finished, empty ring to the next thread. For the drain only.
    pub(crate) fn retire(&self) {
        // Pairs with the exchange in `Directory::claim`: the drain is done with the old owner.
        self.state.store(FREE, Ordering::Release);
    }
}

/// The shared counters of a [`Directory`]. Those that only hand out numbers are relaxed.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Counters {
    slots: AtomicU64,
    words: AtomicU64,
    claims: AtomicU64,
    is_accepting: AtomicU32,
}

/// Why nothing more will come through a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    /// Its thread has moved on to another.
    Closed,
    /// Its thread is gone.
    Dead,
}

/// A ring as a scan found it.
#[derive(Debug)]
pub(crate) struct Sighting<'a> {
    pub(crate) index: usize,
    pub(crate) slot: &'a Slot,
    pub(crate) serial: u64,
    pub(crate) head: u64,
    /// Its thread has begun to exit, and has left its last name.
    pub(crate) is_ending: bool,
    /// If it is set, the slot can be retired once it is read up to `head`.
    pub(crate) end: Option<End>,
}

/// A view of all slots.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Directory<'a> {
    pub(crate) counters: &'a Counters,
    pub(crate) slots: &'a [Slot],
    /// How many words there are for rings.
    pub(crate) words: u64,
}

impl<'a> Directory<'a> {
    /// Every slot that has ever been handed out.
    pub(crate) fn used(&self) -> &'a [Slot] {
        &self.slots[..self.counters.slots.load(Ordering::Relaxed).min(self.slots.len() as u64) as usize]
    }

    /// Takes a retired ring of `capacity` words, or a new one, or else a retired one of any size.
    pub(crate) fn claim(&self, capacity: u64) -> Option<&'a Slot> {
        let take = |slot: &&Slot| {
            // The exchange pairs with the store in `Slot::retire`.
            slot.state.load(Ordering::Relaxed) == FREE
                && slot.state.compare_exchange(FREE, CLAIMED, Ordering::Acquire, Ordering::Relaxed).is_ok()
        };
        let fits = |slot: &&Slot| slot.capacity.load(Ordering::Relaxed) == capacity;
        let slot = (self.used().iter().filter(fits).find(take))
            .or_else(|| self.add(capacity))
            .or_else(|| self.used().iter().find(take))?;
        slot.serial.store(self.number_claim(), Ordering::Relaxed);
        slot.dropped.store(0, Ordering::Relaxed);
        Some(slot)
    }

    fn number_claim(&self) -> u64 {
        // Pairs with the load in `scan`: this thread's earlier ring is seen closed.
        self.counters.claims.fetch_add(1, Ordering::Release) + 1
    }

    fn add(&self, capacity: u64) -> Option<&'a Slot> {
        let take = |counter: &AtomicU64, amount: u64, limit: u64| {
            let next = |used: u64| Some(used + amount).filter(|&end| end <= limit);
            counter.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next).ok()
        };
        let offset = take(&self.counters.words, capacity, self.words)?;
        let slot = &self.slots[take(&self.counters.slots, 1, self.slots.len() as u64)? as usize];
        slot.offset.store(offset, Ordering::Relaxed);
        slot.capacity.store(capacity, Ordering::Relaxed);
        Some(slot)
    }

    /// The rings that the drain may read, and how far, in the order in which they were claimed.
    /// `is_dead` says whether an ending ring's thread is gone.
    pub(crate) fn scan(&self, is_dead: impl Fn(&Slot) -> bool) -> Vec<Sighting<'a>> {
        // A ring claimed during the scan could be seen without the one that its thread used before.
        // Pairs with the addition in `number_claim`.
        let claims = self.counters.claims.load(Ordering::Acquire);
        let sight = |(index, slot): (usize, &'a Slot)| {
            let phase = slot.phase();
            let end = match phase {
                Phase::Absent => return None,
                Phase::Closed => Some(End::Closed),
                Phase::Ending if is_dead(slot) => Some(End::Dead),
                Phase::Live | Phase::Ending => None,
            };
            let serial = slot.serial.load(Ordering::Relaxed);
            (serial <= claims).then_some(Sighting {
                index,
                slot,
                serial,
                end,
                head: 0,
                is_ending: phase == Phase::Ending,
            })
        };
        let mut sightings: Vec<_> = self.used().iter().enumerate().filter_map(sight).collect();
        // Every head after every phase: a ring that has ended, or has a successor, is seen whole.
        sightings.iter_mut().for_each(|sighting| sighting.head = sighting.slot.indices.head());
        sightings.sort_unstable_by_key(|sighting| sighting.serial);
        sightings
    }

    /// How many words have been given to rings.
    pub(crate) fn words_used(&self) -> u64 {
        self.counters.words.load(Ordering::Relaxed)
    }

    /// Whether a drain is reading. A producer never waits for room unless one is.
    pub(crate) fn is_accepting(&self) -> bool {
        // Pairs with the store in `set_accepting`.
        self.counters.is_accepting.load(Ordering::Acquire) != 0
    }

    pub(crate) fn set_accepting(&self, accepting: bool) {
        // Pairs with the load in `is_accepting`: the new drain has emptied the rings.
        self.counters.is_accepting.store(accepting.into(), Ordering::Release);
    }
}
