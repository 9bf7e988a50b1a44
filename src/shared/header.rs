//! The start of an arena: what a process and its drain tell each other.

use std::sync::atomic::{AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;

use super::request::Request;
use super::slots::Counters;
use super::stock::Place;
use super::table::Ends;

/// How many further pieces the slots, and the table, can each grow by.
pub(super) const MAX_PIECES: usize = 13;

/// Fields without methods of their own are hints or counts, and relaxed.
///
/// `record` reads the arenas of the first release too, so fields are only ever added at the end.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct Header {
    pub(super) slots: CachePadded<Counters>,
    pub(super) table: CachePadded<Ends>,
    /// Whether the drain is awake, asleep or parked; a futex.
    pub(super) rest: AtomicU32,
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
    /// Asks for a flight snapshot under a name of the drain's choosing.
    pub(crate) snapshot: Request,
    /// The same, with a path in `message`, which then holds `+PATH` or `-ERROR`.
    pub(crate) named_snapshot: Request,
    pub(crate) message: [AtomicU64; 640],
    pub(super) slot_pieces: [Place; MAX_PIECES],
    pub(super) table_pieces: [Place; MAX_PIECES],
    /// When the process called `exit`, on the monotonic clock.
    pub(crate) exit_ns: AtomicU64,
}
