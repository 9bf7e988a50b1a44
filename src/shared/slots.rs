//! The directory of rings: how a thread gets one, and how it comes back.
//!
//! ```text
//! unused ─claim→ claimed ─open→ live ─→ ending ─(thread is dead)─┐
//!                   ↑             └───────┴─close→ closed ───────┤
//!                   └──────────── free ←──────── drain retires ←─┘
//! ```

use super::ring::Indices;
use super::store::Store;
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
    /// Where the ring is in the pool.
    pub(crate) place: AtomicU64,
    /// Its words.
    pub(crate) capacity: AtomicU64,
    /// Counts claims, so that one thread's rings are read in the order that it used them.
    pub(crate) serial: AtomicU64,
    /// The owner's `ThreadId`; 0 for a ring that any thread may borrow.
    pub(crate) thread: AtomicU32,
    pub(crate) os_id: AtomicU32,
    /// Events that found no room, since the claim.
    pub(crate) dropped: AtomicU64,
    /// What the drain must know if the owner drops a leave and then never writes again:
    ///
    /// ```text
    /// high 42 bits: the ring's head at the last dropped leave | low 22 bits: the calls ended since
    /// ```
    ///
    /// It is one word, so that the count cannot be taken for that of another gap.
    gap: AtomicU64,
    /// The owner's name, padded with zeros.
    pub(crate) name: [AtomicU64; 8],
    /// Whether its words are a table of counts, and no ring.
    pub(crate) holds_counts: AtomicU32,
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

    /// A number that changes when there is something new to read. Only a hint.
    pub(crate) fn activity(&self) -> u64 {
        let changes = self.dropped.load(Ordering::Relaxed).wrapping_add(self.indices.head());
        changes.wrapping_mul(8).wrapping_add(self.state.load(Ordering::Relaxed).into())
    }

    /// Makes a slot that nobody uses yet stand for `old`, with its ring empty.
    pub(crate) fn continue_from(&self, old: &Self) {
        self.indices.begin_at(old.indices.head());
        let halves = [
            (&self.state, &old.state),
            (&self.thread, &old.thread),
            (&self.os_id, &old.os_id),
            (&self.holds_counts, &old.holds_counts),
        ];
        halves.iter().for_each(|(new, old)| new.store(old.load(Ordering::Relaxed), Ordering::Relaxed));
        let words = self.name.iter().zip(&old.name).chain([(&self.serial, &old.serial)]);
        words.for_each(|(new, old)| new.store(old.load(Ordering::Relaxed), Ordering::Relaxed));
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
        // Pairs with the exchange in `Directory::reuse`: the drain is done with the old owner.
        self.state.store(FREE, Ordering::Release);
    }
}

/// The shared counters of a [`Directory`]. Those that only hand out numbers are relaxed.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Counters {
    slots: AtomicU64,
    /// Only the first release uses it.
    _words: AtomicU64,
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
    pub(crate) holds_counts: bool,
    /// Its thread has begun to exit, and has left its last name.
    pub(crate) is_ending: bool,
    /// If it is set, the slot can be retired once it is read up to `head`.
    pub(crate) end: Option<End>,
}

/// A view of all slots.
#[derive(Clone, Copy)]
pub(crate) struct Directory<'a> {
    pub(crate) counters: &'a Counters,
    pub(crate) slots: &'a dyn Store<Slot>,
    pub(crate) max_slots: u64,
}

impl<'a> Directory<'a> {
    /// Every slot that has ever been handed out, with its index.
    pub(crate) fn used(&self) -> impl Iterator<Item = (usize, &'a Slot)> + use<'a> {
        let (slots, mut piece) = (self.slots, &[][..]);
        (0..self.counters.slots.load(Ordering::Relaxed).min(self.max_slots) as usize).filter_map(
            move |index| {
                if piece.is_empty() {
                    piece = slots.from(index, false)?;
                }
                Some((index, piece.split_off_first()?))
            },
        )
    }

    pub(crate) fn slot(&self, index: usize) -> Option<&'a Slot> {
        self.slots.from(index, false)?.first()
    }

    /// Claims a retired ring whose capacity `fits`.
    pub(crate) fn reuse(&self, fits: impl Fn(u64) -> bool) -> Option<(usize, &'a Slot)> {
        let take = |(_, slot): &(usize, &Slot)| {
            // The exchange pairs with the store in `Slot::retire`.
            slot.state.load(Ordering::Relaxed) == FREE
                && fits(slot.capacity.load(Ordering::Relaxed))
                && slot.state.compare_exchange(FREE, CLAIMED, Ordering::Acquire, Ordering::Relaxed).is_ok()
        };
        self.used().find(take).inspect(|(_, slot)| {
            slot.serial.store(self.number_claim(), Ordering::Relaxed);
            slot.dropped.store(0, Ordering::Relaxed);
            slot.holds_counts.store(0, Ordering::Relaxed);
        })
    }

    /// Claims a new slot for the ring at `place`.
    pub(crate) fn add(&self, place: u64, capacity: u64) -> Option<(usize, &'a Slot)> {
        let next = |used: u64| (used < self.max_slots).then(|| used + 1);
        let index =
            self.counters.slots.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next).ok()? as usize;
        let slot = self.slots.from(index, true)?.first()?;
        slot.place.store(place, Ordering::Relaxed);
        slot.capacity.store(capacity, Ordering::Relaxed);
        slot.serial.store(self.number_claim(), Ordering::Relaxed);
        Some((index, slot))
    }

    /// Makes a directory that nobody uses yet number its claims on from those of `old`.
    pub(crate) fn continue_from(&self, old: &Directory<'_>) {
        self.counters.claims.store(old.counters.claims.load(Ordering::Relaxed), Ordering::Relaxed);
    }

    /// Whether another slot can be added.
    pub(crate) fn has_room(&self) -> bool {
        self.counters.slots.load(Ordering::Relaxed) < self.max_slots
    }

    fn number_claim(&self) -> u64 {
        // Pairs with the load in `scan`: this thread's earlier ring is seen closed.
        self.counters.claims.fetch_add(1, Ordering::Release) + 1
    }

    /// The rings that the drain may read, and how far, in the order in which they were claimed.
    /// `is_dead` says whether an ending ring's thread is gone.
    pub(crate) fn scan(&self, mut is_dead: impl FnMut(&Slot) -> bool) -> Vec<Sighting<'a>> {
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
                holds_counts: slot.holds_counts.load(Ordering::Relaxed) != 0,
                is_ending: phase == Phase::Ending,
            })
        };
        let mut sightings: Vec<_> = self.used().filter_map(sight).collect();
        // Every head after every phase: a ring that has ended, or has a successor, is seen whole.
        sightings.iter_mut().for_each(|sighting| sighting.head = sighting.slot.indices.head());
        sightings.sort_unstable_by_key(|sighting| sighting.serial);
        sightings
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
