//! A thread's tables of the calls that are only counted: one increment each, with no clock and no ring.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;

use super::meter::Meter;
use crate::shared::counts::{self, TABLE_CELLS};
use crate::shared::slots::Slot;

/// A thread's tables. All zeros is none.
#[repr(C)]
pub(crate) struct Counts {
    /// The largest table, and its size in bytes.
    pub(super) table: Cell<*const AtomicU64>,
    pub(super) bytes: Cell<u64>,
    /// Offsets below it can be counted at once. It is 0 during the tracer's own work.
    pub(super) limit: Cell<u64>,
    pub(super) slots: [Cell<Option<&'static Slot>>; TABLE_CELLS.len()],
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
    pub(super) fn follow(&self, is_untraced: bool) {
        self.limit.set(if is_untraced { 0 } else { self.bytes.get() });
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
