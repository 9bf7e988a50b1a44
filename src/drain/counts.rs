//! What the drain has read so far of the threads' tables of counts.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;

use ringtrace_trace::{MethodId, slot};

use crate::shared::arena::Arena;
use crate::shared::counts::{Harvested, MAX_CELLS};

#[derive(Debug, Default)]
pub(super) struct Counts {
    /// By cell. A cell that another thread has taken and not yet defined has none.
    methods: Vec<Option<MethodId>>,
    /// By the serial of the table's claim.
    tables: HashMap<u64, Table>,
    pub(super) due_ns: u64,
    /// Whether a round has left counts for the next reading.
    pub(super) are_waiting: bool,
    /// When the process ended, once that is known.
    pub(super) ended_ns: Option<u64>,
}

#[derive(Debug, Default)]
struct Table {
    harvested: Harvested,
    /// Calls in cells that were not yet defined when they were read.
    unnamed: Vec<(usize, u64)>,
}

impl Counts {
    /// Passes over what earlier sessions counted in the process's own arena.
    pub(super) fn new(arena: &Arena) -> Self {
        let mut counts = Self::default();
        let earlier = if arena.is_shared() { Vec::new() } else { arena.directory().scan(|_| false) };
        for sighting in earlier.iter().filter(|sighting| sighting.holds_counts) {
            let table = arena.ring(sighting.index, sighting.slot).map_or(&[][..], |ring| ring.words);
            counts.tables.entry(sighting.serial).or_default().harvested.update(table, table.len(), |_, _| {});
        }
        counts
    }

    pub(super) fn define(&mut self, cell: u32, method: MethodId) {
        if cell < MAX_CELLS {
            *slot(&mut self.methods, cell as usize) = Some(method);
        }
    }

    pub(super) fn forget_table(&mut self, serial: u64) {
        self.tables.remove(&serial);
    }

    /// The calls in a table since it was last read.
    pub(super) fn harvest(&mut self, serial: u64, table: &[AtomicU64]) -> Vec<(MethodId, u64)> {
        let Table { harvested, unnamed } = self.tables.entry(serial).or_default();
        harvested.update(table, self.methods.len(), |cell, calls| unnamed.push((cell, calls)));
        let mut found = Vec::new();
        unnamed
            .retain(|&(cell, calls)| self.methods[cell].map(|method| found.push((method, calls))).is_none());
        unnamed.shrink_to_fit();
        found
    }
}
