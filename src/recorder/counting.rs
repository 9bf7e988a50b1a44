//! The slow way to count a call, which gives its method a cell and its thread a table.

use std::sync::atomic::Ordering::Relaxed;

use super::meter::Meter;
use super::own_stack::on_own_stack;
use super::thread::{Activity, Recorder};
use crate::current;
use crate::shared::arena::Arena;
use crate::shared::counts::{self, TABLE_CELLS};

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
            self.counts.follow(self.activity.get() == Activity::Untraced);
            Some(())
        };
        arena.unless_moving(claim).flatten().is_some()
    }
}
