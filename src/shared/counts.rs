//! Tables of counts, for calls that are only counted.
//!
//! A method that is counted has a *cell*: the same index in every thread's table. An entry of the definition
//! table says whose it is. A table lives in a slot, as a ring does, so a killed process loses no count.

use crate::sync::{AtomicU64, Ordering};

/// The cells that a thread's tables have, one table after the other. A thread keeps its smaller tables,
/// since a signal handler may make a larger one while the code under it is about to write.
pub(crate) const TABLE_CELLS: [u64; 4] = [1 << 11, 1 << 13, 1 << 15, 1 << 17];
/// Methods beyond so many stay timed.
pub(crate) const MAX_CELLS: u32 = TABLE_CELLS[TABLE_CELLS.len() - 1] as u32;

/// Readies a table before its slot is opened, which publishes the zeros.
pub(crate) fn clear(table: &[AtomicU64]) {
    table.iter().for_each(|count| count.store(0, Ordering::Relaxed));
}

/// Counts a call. For the table's owner only.
#[inline(always)]
pub(crate) fn bump(count: &AtomicU64) {
    // Counts only grow, so a reader that is behind catches up later. The end of the slot orders the last.
    count.store(count.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
}

/// How much of one table has been delivered.
#[derive(Debug, Default)]
pub(crate) struct Harvested(Vec<u64>);

impl Harvested {
    /// Gives `take` each of the first `cells` cells that has grown since the last call, and by how much.
    pub(crate) fn update(&mut self, table: &[AtomicU64], cells: usize, mut take: impl FnMut(usize, u64)) {
        self.0.resize(self.0.len().max(cells.min(table.len())), 0);
        for (cell, (seen, count)) in self.0.iter_mut().zip(table).enumerate().take(cells) {
            let count = count.load(Ordering::Relaxed);
            if count > *seen {
                take(cell, count - std::mem::replace(seen, count));
            }
        }
    }
}
