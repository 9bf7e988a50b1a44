//! Turns the calls that were only counted into events.

use std::sync::atomic::Ordering::Relaxed;

use ringtrace_trace::format::BATCH_EVENTS;
use ringtrace_trace::{Batch, Event, ThreadId};

use super::round::Drain;
use crate::shared::slots::Sighting;
use crate::shared::text;

/// How often the tables are read, which is how closely counted calls are placed in time.
const INTERVAL_NS: u64 = 50_000_000;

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
                self.counts.forget_table(serial);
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
