//! The one mapping that holds a process's rings and definitions.
//!
//! It is address space, not memory: a part becomes accessible when it is first handed out, which
//! keeps `mlockall` and core dumps from touching the rest.

use std::io;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::entry::Entry;
use super::request::Request;
use super::ring::Ring;
use super::slots::{Counters, Directory, Slot};
use super::table::{DefinitionTable, Ends};
use crate::sys::{self, Mapping};

/// Changes with the layout of anything in the arena. `record` and the program must agree on it.
pub(crate) const LAYOUT: u32 = 1;

const LARGEST: usize = 64 << 30;
const SMALLEST: usize = 8 << 20;
const MAX_SLOTS: usize = 1 << 15;
const MAX_TABLE: usize = 1 << 30;
/// A multiple of every page size.
const ALIGN: usize = 64 << 10;
const TABLE_STEP: usize = 1 << 20;
/// No ring is smaller, so that the largest event always fits.
pub(crate) const MIN_RING_WORDS: u64 = 2048;

/// The start of the arena. Fields without methods of their own are hints or counts, and relaxed.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Header {
    slots: CachePadded<Counters>,
    table: CachePadded<Ends>,
    /// Set by the drain while it sleeps; a futex.
    is_drain_asleep: AtomicU32,
    /// Whether clock readings are those of the cycle counter.
    pub(crate) uses_counter: AtomicU32,
    /// Grows while the drain makes progress.
    pub(crate) progress: AtomicU64,
    /// The newest table entry from before this recording.
    pub(crate) history: AtomicU64,
    /// Events of threads that had no ring to count them in.
    pub(crate) dropped: AtomicU64,
    /// The events that the drain has delivered, and those that it has reported as dropped.
    pub(crate) totals: [AtomicU64; 2],
    /// The drain's latest watermark.
    pub(crate) watermark: AtomicU64,
    /// Entries that the table had no room for.
    pub(crate) lost_entries: AtomicU64,
    /// One more than the status that the process gave to `exit`.
    pub(crate) exit_status: AtomicU32,
    /// One more than the signal that is about to end it.
    pub(crate) fatal_signal: AtomicU32,
    /// Asks for a watermark.
    pub(crate) flush: Request,
    /// Asks `record` to end the program's own copy of the trace.
    pub(crate) unfollow: Request,
    /// Asks for a flight recorder's snapshot under a name of the drain's choosing.
    pub(crate) snapshot: Request,
    /// The same, with a path in `message`, which then holds `+PATH` or `-ERROR`.
    pub(crate) named_snapshot: Request,
    pub(crate) message: [AtomicU64; 640],
}

/// A process's rings and definitions.
#[derive(Debug)]
pub(crate) struct Arena {
    mapping: Mapping,
    slot_count: usize,
    table_start: usize,
    rings_start: usize,
    /// The bytes of the table that are accessible. Opening them twice is harmless, so it is relaxed.
    table_open: AtomicUsize,
}

impl Arena {
    /// A new arena, as large as the system allows. A shared one can be attached by its id.
    pub(crate) fn create(shared: bool) -> io::Result<Self> {
        let mut size = LARGEST.min(sys::address_space_allowance()).next_power_of_two().max(SMALLEST);
        loop {
            let mapping = if shared { Mapping::shared(size) } else { Mapping::private(size) };
            match mapping.map(Self::lay_out) {
                Ok(arena) if arena.mapping.open(0..arena.table_start) => return Ok(arena),
                Ok(_) if size == SMALLEST => return Err(io::Error::last_os_error()),
                Err(error) if size == SMALLEST => return Err(error),
                _ => size /= 2,
            }
        }
    }

    /// Another process's shared arena.
    pub(crate) fn attach(id: i32) -> io::Result<Self> {
        let mapping = Mapping::attach(id)?;
        if mapping.len() < SMALLEST {
            return Err(io::Error::other("the shared memory is too small"));
        }
        Ok(Self::lay_out(mapping))
    }

    fn lay_out(mapping: Mapping) -> Self {
        const { assert!(size_of::<Header>() <= ALIGN) };
        let slot_count = MAX_SLOTS.min(mapping.len() / ALIGN);
        let table_start = (ALIGN + slot_count * size_of::<Slot>()).next_multiple_of(ALIGN);
        let rings_start = table_start + MAX_TABLE.min(mapping.len() / 4).next_multiple_of(TABLE_STEP);
        Self { mapping, slot_count, table_start, rings_start, table_open: AtomicUsize::new(0) }
    }

    pub(crate) fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    /// The bytes in `range`, as items.
    ///
    /// # Safety
    /// `T` is made of atomic integers, and `range` is aligned for it and inside the mapping.
    unsafe fn view<T>(&self, range: std::ops::Range<usize>) -> &[T] {
        let first = self.mapping.base().wrapping_add(range.start).cast();
        // SAFETY: atomics are valid with any content, whoever else writes to them.
        unsafe { std::slice::from_raw_parts(first, range.len() / size_of::<T>()) }
    }

    pub(crate) fn header(&self) -> &Header {
        // SAFETY: a header is atomics, and the mapping starts on a page and is larger than one.
        unsafe { &self.view(0..size_of::<Header>())[0] }
    }

    pub(crate) fn directory(&self) -> Directory<'_> {
        // SAFETY: a slot is atomics, and `lay_out` left room for this many.
        let slots = unsafe { self.view(ALIGN..ALIGN + self.slot_count * size_of::<Slot>()) };
        let words = ((self.mapping.len() - self.rings_start) / 8) as u64;
        Directory { counters: &self.header().slots, slots, words }
    }

    pub(crate) fn table(&self) -> DefinitionTable<'_> {
        // SAFETY: `lay_out` put the range inside the mapping, on page boundaries.
        let words = unsafe { self.view(self.table_start..self.rings_start) };
        DefinitionTable { ends: &self.header().table, words }
    }

    fn ring_bytes(&self, slot: &Slot) -> Option<std::ops::Range<usize>> {
        let [offset, capacity] =
            [&slot.offset, &slot.capacity].map(|field| field.load(Ordering::Relaxed) as usize);
        let start = offset.checked_mul(8)?.checked_add(self.rings_start)?;
        let end = capacity.checked_mul(8)?.checked_add(start)?;
        (capacity.is_power_of_two() && end <= self.mapping.len()).then_some(start..end)
    }

    /// The ring of a claimed slot.
    pub(crate) fn ring<'a>(&'a self, slot: &'a Slot) -> Option<Ring<'a>> {
        // SAFETY: `ring_bytes` has checked the range, which is made of whole words.
        Some(Ring { indices: &slot.indices, words: unsafe { self.view(self.ring_bytes(slot)?) } })
    }

    /// Claims a ring of `words`. Rings get smaller as address space runs out.
    pub(crate) fn claim(&self, words: u64) -> Option<&Slot> {
        let directory = self.directory();
        let share = (directory.words - directory.words_used()) / 4 + 1;
        let slot = directory.claim(words.min(1 << share.ilog2()).max(MIN_RING_WORDS))?;
        self.mapping.open(self.ring_bytes(slot)?).then_some(slot)
    }

    /// Gives the memory of an empty ring back to the system.
    pub(crate) fn trim(&self, slot: &Slot) {
        if let Some(bytes) = self.ring_bytes(slot) {
            self.mapping.discard(bytes);
        }
    }

    /// Appends to the definition table. An entry that does not fit is counted.
    pub(crate) fn push(&self, entry: &Entry) {
        self.push_bytes(&entry.encode());
    }

    fn push_bytes(&self, bytes: &[u8]) {
        let prepare = |words: usize| {
            let wanted = (words * 8).next_multiple_of(TABLE_STEP);
            wanted <= self.table_open.load(Ordering::Relaxed)
                || self.mapping.open(self.table_start..self.table_start + wanted) && {
                    self.table_open.fetch_max(wanted, Ordering::Relaxed);
                    true
                }
        };
        if !self.table().push(bytes, prepare) {
            self.header().lost_entries.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Copies `parent`'s entries up to `newest`, whose ids a forked child has inherited.
    pub(crate) fn inherit(&self, parent: &Self, newest: u64) {
        let table = parent.table();
        table
            .between(0, newest)
            .into_iter()
            .filter_map(|at| table.read(at))
            .for_each(|bytes| self.push_bytes(&bytes));
    }

    /// Cuts the drain's sleep short. A missed wake only costs the rest of that sleep.
    pub(crate) fn wake_drain(&self) {
        let asleep = &self.header().is_drain_asleep;
        if asleep.swap(0, Ordering::Relaxed) != 0 {
            sys::futex_wake(asleep);
        }
    }

    /// Sleeps, as the drain, unless someone has called for it since the last `prepare_to_sleep`.
    pub(crate) fn sleep(&self, timeout: Duration) {
        sys::futex_wait(&self.header().is_drain_asleep, 1, timeout);
    }

    /// Call before looking for work.
    pub(crate) fn prepare_to_sleep(&self) {
        // A full barrier, so that the look for work comes after it.
        self.header().is_drain_asleep.swap(1, Ordering::SeqCst);
    }
}
