//! One pass over the rings and the definition table.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use ringtrace_trace::options::Options;
use ringtrace_trace::{Batch, Ending, Event, ThreadId};

use super::Drain;
use super::decode::{Decoder, ThreadState};
use crate::shared::arena::Arena;
use crate::shared::entry::Entry;
use crate::shared::slots::{End, Sighting};
use crate::shared::text;
use crate::sys::{self, process};

/// A new thread's name is looked at again after this long, since it is often set from outside.
const NAMING_DELAY_NS: u64 = 50_000_000;
/// A retired ring that carried fewer words than this keeps its page for the next thread.
const TRIM_WORDS: u64 = 256;

/// What the drain remembers of one claim of a slot.
#[derive(Clone, Copy, Debug, Default)]
struct Claim {
    serial: u64,
    /// Where the ring stood when it was last trimmed.
    trimmed_at: u64,
    reported_drops: u64,
}

#[derive(Debug)]
pub(super) struct Rings {
    /// By slot.
    claims: Vec<Claim>,
    /// By the id that the program gave; 0 stands for the spare rings.
    threads: HashMap<u32, ThreadState>,
    /// Threads whose names are to be looked at again, and when.
    unnamed: Vec<(u32, u64)>,
    /// The newest table entry that has been applied.
    seen_entry: u64,
    is_in_history: bool,
    reported_drops: u64,
    batch: Batch,
    batch_events: usize,
    pub(super) was_active: bool,
}

impl Rings {
    /// Discards what earlier sessions left behind. Make this before anything is switched on.
    pub(super) fn new(arena: &Arena, batch_events: usize) -> Self {
        let slots = arena.directory().used();
        let claim = |slot: &crate::shared::slots::Slot| {
            slot.indices.release(slot.indices.head());
            Claim {
                serial: slot.serial.load(Relaxed),
                trimmed_at: 0,
                reported_drops: slot.dropped.load(Relaxed),
            }
        };
        Self {
            claims: slots.iter().map(claim).collect(),
            threads: HashMap::new(),
            unnamed: Vec::new(),
            seen_entry: 0,
            is_in_history: arena.header().history.load(Relaxed) != 0,
            reported_drops: arena.header().dropped.load(Relaxed),
            batch: Batch::default(),
            batch_events,
            was_active: false,
        }
    }
}

impl<'a> Drain<'a> {
    /// Delivers all that was published before the call. Gives the share of the fullest ring in use.
    pub(super) fn round(&mut self) -> f32 {
        let sightings = self.scan();
        let table = self.arena.table();
        let newest = table.newest();
        for position in table.between(self.rings.seen_entry, newest) {
            if let Some(entry) = table.read(position).as_deref().and_then(Entry::decode) {
                self.apply(entry);
            }
            self.rings.is_in_history &= position != self.arena.header().history.load(Relaxed);
        }
        self.rings.seen_entry = newest;

        let mut fullness = 0f32;
        for sighting in &sightings {
            fullness = fullness.max(self.read_ring(sighting, sighting.head));
            if let Some(end) = sighting.end {
                self.retire(sighting, end);
            }
        }
        self.report_stray_drops();
        let now = self.timebase.now();
        for (thread, _) in self.rings.unnamed.extract_if(.., |(_, due)| *due < now).collect::<Vec<_>>() {
            self.name_thread(thread);
        }
        self.arena.header().progress.fetch_add(1, Relaxed);
        fullness
    }

    /// Whether the program's thread ids mean the same here, which in another pid namespace they do not.
    fn shares_thread_ids(&self) -> bool {
        self.catalog().process(self.names.process).pid == self.pid
    }

    fn scan(&self) -> Vec<Sighting<'a>> {
        let can_tell = self.shares_thread_ids();
        self.arena
            .directory()
            .scan(|slot| can_tell && sys::is_thread_dead(self.pid, slot.os_id.load(Relaxed)))
    }

    fn apply(&mut self, entry: Entry) {
        // From the time before this recording, only what ids mean still holds.
        let is_current = !self.rings.is_in_history;
        match entry {
            Entry::Define { id, key, definition } => self.names.define(id, key, definition, is_current),
            Entry::Forget { heads, methods, classes, image } => {
                // A ring may have been opened since this round's scan.
                for sighting in if is_current { self.scan() } else { Vec::new() } {
                    self.read_ring(
                        &sighting,
                        heads.get(sighting.index).map_or(0, |&head| head.min(sighting.head)),
                    );
                }
                self.names.forget(&methods, &classes, image);
            }
            Entry::Options(text) if is_current => {
                if let Ok(options) = Options::parse(&text) {
                    self.pruner.set_options(&options);
                    self.names.set_options(&options, &text);
                }
            }
            Entry::ThreadName { thread, name } => self.names.name_thread(thread, name),
            Entry::Runtime(name) => {
                self.names.catalog.update_process(self.names.process, |process| process.runtime = name)
            }
            Entry::Options(_) => {}
        }
    }

    /// Delivers a ring's events up to `head`. Gives the share of the ring that they took.
    fn read_ring(&mut self, sighting: &Sighting<'a>, head: u64) -> f32 {
        let Sighting { index, slot, serial, .. } = *sighting;
        let Some(ring) = self.arena.ring(slot) else { return 0.0 };
        let batch_events = self.rings.batch_events;
        let Rings { claims, threads, batch, unnamed, .. } = &mut self.rings;
        claims.resize(claims.len().max(index + 1), Claim::default());
        let claim = &mut claims[index];
        if claim.serial != serial {
            (claim.serial, claim.reported_drops) = (serial, 0);
        }
        let start = slot.indices.tail();
        let head = head.clamp(start, start.saturating_add(ring.capacity()));
        // Drops come after the events that are in the ring, so they wait until it is empty.
        let dropped = slot.dropped.load(Relaxed);
        let has_drops = dropped > claim.reported_drops && slot.indices.head() == head;
        let owner = slot.thread.load(Relaxed);
        let closed_in_gap = slot.closed_in_gap(head);
        let has_leaves =
            |thread: &ThreadState| thread.unseen_leaves + thread.left_to_close(closed_in_gap) > 0;
        let is_closing =
            || (sighting.end.is_some() || closed_in_gap > 0) && threads.get(&owner).is_some_and(has_leaves);
        if head == start && !has_drops && !is_closing() {
            return 0.0;
        }

        let thread = threads.entry(owner).or_insert_with(|| {
            let id = self.names.thread(owner, slot.os_id.load(Relaxed), || text::load_string(&slot.name));
            unnamed.push((owner, self.timebase.now() + NAMING_DELAY_NS));
            ThreadState::new(id, self.names.catalog.process(self.names.process).start_ns)
        });
        if owner == 0 {
            thread.last_time = 0;
        }
        let mut position = start;
        loop {
            let mut decoder =
                Decoder::new(&mut self.names, thread, batch, self.timebase, &mut claim.reported_drops);
            let is_at_head;
            (position, is_at_head) = decoder.fill(ring, position, head, batch_events);
            if is_at_head && has_drops {
                decoder.report_drops(dropped);
            }
            let is_last = is_at_head && !decoder.close_early(closed_in_gap);
            decoder.finish();
            batch.is_urgent = slot.indices.head().saturating_sub(position) > ring.capacity() / 4;
            slot.indices.release(position);
            // A thread that is woken for less soon sleeps again. The swap is a full barrier, and pairs
            // with the one in `wait_for_drain`.
            if (is_last || position - start >= ring.capacity() / 2) && slot.waiting.swap(0, SeqCst) != 0 {
                sys::futex_wake(&slot.waiting);
            }
            self.arena.header().progress.fetch_add(1, Relaxed);
            let catalog = &self.names.catalog;
            self.pruner.pass(catalog, batch, thread.depth, &mut |batch| self.outputs.events(catalog, batch));
            if let Some(flight) = &mut self.outputs.flight {
                if std::mem::take(&mut self.pruner.saw_slow_call) {
                    flight.note_slow_call();
                }
                if flight.is_losing_slow_call() {
                    flight.announced_snapshot(self.names.as_ended(Ending::Finished, self.timebase.now()));
                }
            }
            if is_last {
                return (head - start) as f32 / ring.capacity() as f32;
            }
        }
    }

    fn retire(&mut self, sighting: &Sighting<'a>, end: End) {
        let (slot, owner) = (sighting.slot, sighting.slot.thread.load(Relaxed));
        if end == End::Dead {
            // Calls that `pthread_exit` or cancellation cut off.
            if let Some(thread) = self.rings.threads.get_mut(&owner) {
                thread.unseen_leaves = thread.depth;
                self.read_ring(sighting, sighting.head);
            }
            if let Some(thread) = self.rings.threads.remove(&owner) {
                self.names.offer_thread_name(owner, &text::load_string(&slot.name));
                self.pruner.forget_thread(thread.id);
            }
            self.names.forget_thread(owner);
        }
        if let Some(claim) = self.rings.claims.get_mut(sighting.index)
            && sighting.head.saturating_sub(claim.trimmed_at) > TRIM_WORDS
        {
            claim.trimmed_at = sighting.head;
            self.arena.trim(slot);
        }
        slot.retire();
    }

    /// Reports the events of threads that had no ring.
    fn report_stray_drops(&mut self) {
        let total = self.arena.header().dropped.load(Relaxed);
        if total > self.rings.reported_drops {
            let count = total - std::mem::replace(&mut self.rings.reported_drops, total);
            self.rings.batch.reset(ThreadId::NONE);
            self.rings.batch.push(self.timebase.now(), &Event::Dropped { count });
            self.outputs.events(&self.names.catalog, &self.rings.batch);
        }
    }

    fn name_thread(&mut self, owner: u32) {
        let thread = self.rings.threads.get(&owner).filter(|_| owner != 0 && self.shares_thread_ids());
        if let Some(name) = thread
            .and_then(|thread| process::name_of_thread(self.pid, self.catalog().thread(thread.id).os_id))
        {
            self.names.offer_thread_name(owner, &name);
        }
    }

    pub(super) fn name_live_threads(&mut self) {
        for sighting in self.scan() {
            let owner = sighting.slot.thread.load(Relaxed);
            if sighting.is_ending {
                self.names.offer_thread_name(owner, &text::load_string(&sighting.slot.name));
            } else if self.arena.mapping().id().is_none() {
                // Under `record` the process is gone by now, or is another program.
                self.name_thread(owner);
            }
        }
    }
}
