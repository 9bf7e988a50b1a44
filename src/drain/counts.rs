//! Turns the threads' tables of counts into events.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ringtrace_trace::format::BATCH_EVENTS;
use ringtrace_trace::{Batch, Event, MethodId, ThreadId, slot};

use super::round::Drain;
use crate::shared::arena::Arena;
use crate::shared::counts::{Harvested, MAX_CELLS};
use crate::shared::slots::Sighting;
use crate::shared::text;

/// How often the tables are read, which is how closely counted calls are placed in time.
const INTERVAL_NS: u64 = 50_000_000;

#[derive(Debug, Default)]
pub(super) struct Counts {
    /// By cell. A cell that another thread has taken and not yet defined has none.
    methods: Vec<Option<MethodId>>,
    /// By the serial of the table's claim.
    tables: HashMap<u64, Table>,
    due_ns: u64,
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

    /// The calls in a table since it was last read.
    fn harvest(&mut self, serial: u64, table: &[AtomicU64]) -> Vec<(MethodId, u64)> {
        let Table { harvested, unnamed } = self.tables.entry(serial).or_default();
        harvested.update(table, self.methods.len(), |cell, calls| unnamed.push((cell, calls)));
        let mut found = Vec::new();
        unnamed
            .retain(|&(cell, calls)| self.methods[cell].map(|method| found.push((method, calls))).is_none());
        unnamed.shrink_to_fit();
        found
    }
}

impl<'a> Drain<'a> {
    /// Delivers the counts of `tables`, if they are due or `must` says so, and those of threads that have died.
    /// Gives these threads.
    pub(super) fn deliver_counts(&mut self, tables: &[Sighting<'a>], must: bool) -> Vec<(u32, ThreadId)> {
        let now = self.timebase.now();
        let is_due = must || now >= self.counts.due_ns;
        let (mut calls, mut dead) = (Vec::new(), Vec::new());
        if is_due {
            self.counts.due_ns = now + INTERVAL_NS;
            calls = self.pruner.take_short_calls();
        }
        self.counts.are_waiting = !is_due && (!tables.is_empty() || self.pruner.has_short_calls());
        for &Sighting { index, slot, serial, end, .. } in
            tables.iter().filter(|it| is_due || it.end.is_some())
        {
            let (owner, os_id) = (slot.thread.load(Relaxed), slot.os_id.load(Relaxed));
            let table = self.arena.ring(index, slot).map_or(&[][..], |ring| ring.words);
            let found = self.counts.harvest(serial, table);
            if !found.is_empty() || end.is_some() {
                let thread = self.names.thread(owner, os_id, || text::load_string(&slot.name));
                calls.extend(found.into_iter().map(|(method, calls)| (thread, method, calls)));
                dead.extend(end.map(|_| (owner, thread)));
            }
            if end.is_some() {
                self.names.offer_thread_name(owner, &text::load_string(&slot.name));
                self.counts.tables.remove(&serial);
                self.arena.trim(index, slot);
                slot.retire();
            }
        }
        calls.retain(|&(_, method, _)| self.pruner.wants(&self.names.catalog, method));
        // A reading after the end of the process must not make it seem to have run longer.
        let ended = self.counts.ended_ns.or(self.arena.exit_ns());
        let time = ended.map_or(now, |ended| ended.max(self.outputs.latest_ns).min(now));
        let mut batch = Batch::default();
        for lot in calls.chunks(BATCH_EVENTS) {
            batch.reset(ThreadId::NONE);
            lot.iter().for_each(|&(thread, method, calls)| {
                batch.push(time, &Event::Counted { thread, method, calls })
            });
            self.outputs.events(&self.names.catalog, &batch);
        }
        dead
    }
}
