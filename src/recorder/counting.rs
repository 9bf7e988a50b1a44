//! Calls that are only counted: one increment in the thread's table, with no clock and no ring.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::meter::Meter;
use super::own_stack::on_own_stack;
use super::thread::{Activity, Recorder};
use crate::current;
use crate::shared::arena::Arena;
use crate::shared::counts::{self, TABLE_CELLS};
use crate::shared::slots::Slot;

/// A thread's tables. All zeros is none.
#[repr(C)]
pub(crate) struct Counts {
    /// The largest table, and its size in bytes.
    pub(super) table: Cell<*const AtomicU64>,
    bytes: Cell<u64>,
    /// Offsets below it can be counted at once. It is 0 during the tracer's own work.
    pub(super) limit: Cell<u64>,
    slots: [Cell<Option<&'static Slot>>; TABLE_CELLS.len()],
}

impl Counts {
    /// Counts a call if its method is only counted, and this thread has the cell.
    #[inline(always)]
    pub(crate) fn try_count(&self, meter: &Meter) -> bool {
        self.try_count_at(meter.shortcut.get())
    }

    /// The same for the cell at this offset.
    #[inline(always)]
    pub(super) fn try_count_at(&self, offset: u64) -> bool {
        let is_inside = offset < self.limit.get();
        if is_inside {
            // SAFETY: the limit is at most the table's size, and arenas are never unmapped.
            counts::bump(unsafe { &*self.table.get().byte_add(offset as usize) });
        }
        is_inside
    }

    /// Keeps the limit in step with the thread's activity.
    #[inline]
    pub(super) fn follow(&self, activity: Activity) {
        self.limit.set(if activity == Activity::Untraced { 0 } else { self.bytes.get() });
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = &'static Slot> {
        self.slots.iter().filter_map(Cell::get)
    }

    /// In a forked child: the tables are the parent's.
    pub(super) fn forget(&self) {
        self.limit.set(0);
        self.bytes.set(0);
        self.slots.iter().for_each(|slot| slot.set(None));
    }
}

impl Recorder {
    /// Counts a call in its method's cell, whether or not the method is still timed. Without
    /// `may_start`, which starts an armed recording, it is safe in a handler that interrupted a hook.
    #[cold]
    #[inline(never)]
    pub(crate) fn count_slowly(&self, meter: &Meter, may_start: bool) {
        let running = current::arena().filter(|arena| arena.directory().is_accepting());
        let Some(arena) = running.or_else(|| may_start.then(current::arena_for_events)?) else { return };
        let counts = &self.counts;
        let is_inside = |offset: &u64| *offset < counts.bytes.get();
        let prepare = || meter.cell().filter(|offset| is_inside(offset) || self.claim_table(arena, *offset));
        match meter.known_cell().filter(is_inside).or_else(|| on_own_stack(prepare)) {
            Some(offset) => {
                // SAFETY: as in `try_count`. It is one instruction, since a handler may count in the same cell.
                _ = unsafe { &*counts.table.get().byte_add(offset as usize) }.fetch_add(1, Relaxed)
            }
            None => self.count_dropped(2),
        }
    }

    /// Moves on to a table that has `offset`. Signals are blocked.
    fn claim_table(&self, arena: &'static Arena, offset: u64) -> bool {
        let claim = || {
            let (place, cells) = self.counts.slots.iter().zip(TABLE_CELLS).find(|it| offset < it.1 * 8)?;
            let (index, slot) = arena.claim(cells)?;
            let table = arena.ring(index, slot)?.words;
            counts::clear(table);
            // `open` publishes it.
            slot.holds_counts.store(1, Relaxed);
            self.open_slot(slot);
            place.set(Some(slot));
            self.counts.table.set(table.as_ptr());
            self.counts.bytes.set(cells * 8);
            self.counts.follow(self.activity.get());
            Some(())
        };
        claim().is_some()
    }
}
