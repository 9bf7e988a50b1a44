//! One pass over the rings and the definition table.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use ringtrace_trace::format::BATCH_EVENTS;
use ringtrace_trace::options::Options;
use ringtrace_trace::{Batch, Event, Resolver, Sink, Summary, ThreadId};

use super::counts::Counts;
use super::decode::{Decoder, ThreadState};
use super::fan_out::FanOut;
use super::flight::{Flight, Lane};
use super::names::Names;
use super::outputs::Outputs;
use super::prune::Pruner;
use super::resident::Resident;
use super::waits::{Switches, WaitSource, Waits};
use crate::shared::arena::Arena;
use crate::shared::entry::Entry;
use crate::shared::slots::{End, Sighting};
use crate::shared::text;
use crate::sys;
use crate::sys::clock::Timebase;
use crate::sys::tasks::{Pid, Threads};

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

#[derive(Debug, Default)]
struct Rings {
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
    /// Threads that died in the last round. A sample of one may still have been in a spare ring then.
    dead: Vec<ThreadId>,
}

impl Rings {
    /// Discards what earlier sessions left in the process's own arena.
    fn new(arena: &Arena, batch_events: usize) -> Self {
        let is_in_history = arena.header().history.load(Relaxed) != 0;
        let mut rings = Self { is_in_history, batch_events, ..Self::default() };
        if !arena.is_shared() {
            rings.reported_drops = arena.header().dropped.load(Relaxed);
            for (index, slot) in arena.directory().used() {
                slot.indices.release(slot.indices.head());
                let (serial, reported_drops) = (slot.serial.load(Relaxed), slot.dropped.load(Relaxed));
                rings.claims.resize(index, Claim::default());
                rings.claims.push(Claim { serial, trimmed_at: 0, reported_drops });
            }
        }
        rings
    }
}

/// What a drain is to read.
pub struct Setup<'a, 'o> {
    /// The process's arena.
    pub arena: &'a Arena,
    /// The options that it starts with.
    pub options: &'o Options,
    /// Names its native code.
    pub resolver: Option<Box<dyn Resolver>>,
    /// The process, as this one knows it.
    pub pid: Pid,
    /// Runs work that opens files. Inside a program, that must not disturb its descriptors.
    pub with_files: fn(&mut (dyn FnMut() + Send)),
}

/// Empties one process's rings.
pub struct Drain<'a> {
    pub(super) arena: &'a Arena,
    pid: Pid,
    with_files: fn(&mut (dyn FnMut() + Send)),
    pub(super) timebase: Timebase,
    pub(super) names: Names,
    rings: Rings,
    pub(super) counts: Counts,
    pub(super) waits: Waits,
    resident: Resident,
    pub(super) pruner: Pruner,
    pub(super) outputs: Outputs,
    pub(super) sleep: Duration,
    /// The events and the catalog's revision at the last watermark.
    pub(super) marked: (Summary, usize),
    /// Whether the last round found events, so that the next owes a watermark.
    pub(super) was_active: bool,
    /// Whether it left something that only needs time: a dying thread, a name, or a call that is held back.
    pub(super) is_waiting: bool,
}

impl<'a> Drain<'a> {
    /// Make this before anything is switched on, unless the arena is in `record`'s pool.
    pub(crate) fn new(setup: Setup<'a, '_>, sinks: FanOut, flight: Option<&Flight>) -> Self {
        let (Setup { arena, options, resolver, pid, with_files }, lane) = (setup, flight.map(Flight::lane));
        Self {
            arena,
            pid,
            with_files,
            timebase: Timebase::IDENTITY,
            names: Names::new(resolver),
            rings: Rings::new(arena, lane.as_ref().map_or(BATCH_EVENTS, Lane::batch_events)),
            counts: Counts::new(arena),
            waits: Waits::default(),
            resident: Resident::new(arena.is_shared()),
            pruner: Pruner::new(options),
            outputs: Outputs { sinks, lane, follower: None, summary: Summary::default(), latest_ns: 0 },
            sleep: Duration::ZERO,
            marked: Default::default(),
            was_active: false,
            is_waiting: false,
        }
    }

    /// For `record`, which prints failures itself.
    pub fn from_outside(setup: Setup<'a, '_>, sinks: Vec<Box<dyn Sink>>, flight: Option<&Flight>) -> Self {
        Self::new(setup, FanOut::new(sinks, false).0, flight)
    }

    pub(super) fn release_buffers(&mut self) {
        self.rings.batch = Batch::default();
        self.names.release_cache();
    }

    /// Delivers all that was published before the call, though counts may wait unless it `must_catch_up`.
    /// Gives the share of the fullest ring in use.
    pub(super) fn round(&mut self, must_catch_up: bool) -> f32 {
        let (tables, sightings): (Vec<_>, Vec<_>) = self.scan().into_iter().partition(|it| it.holds_counts);
        let mut fullness = self.waits.read_switches(self.timebase);
        let table = self.arena.table();
        let newest = table.newest();
        for position in table.between(self.rings.seen_entry, newest) {
            if let Some(entry) = table.read(position).as_deref().and_then(Entry::decode) {
                self.apply(entry);
            }
            self.rings.is_in_history &= position != self.arena.header().history.load(Relaxed);
        }
        self.rings.seen_entry = newest;

        let died_earlier = std::mem::take(&mut self.rings.dead);
        for sighting in &sightings {
            fullness = fullness.max(self.read_ring(sighting, sighting.head));
            if let Some(end) = sighting.end {
                self.retire(sighting, end);
            }
        }
        for (owner, thread) in self.deliver_counts(&tables, must_catch_up) {
            // A thread may have no ring, if all its calls were counted.
            let is_known = [&self.rings.dead, &died_earlier].iter().any(|dead| dead.contains(&thread));
            if !is_known && !self.rings.threads.contains_key(&owner) {
                self.rings.dead.push(thread);
            }
        }
        self.report_stray_drops();
        if let Some(lane) = self.outputs.lane.as_mut().filter(|_| !died_earlier.is_empty()) {
            lane.end_threads(&died_earlier);
        }
        // A thread that has only samples has no ring to carry its name.
        let (now, mut unnamed) = (self.timebase.now(), std::mem::take(&mut self.names.newly_sampled));
        unnamed.extend(
            self.rings
                .unnamed
                .extract_if(.., |(_, due)| *due < now)
                .map(|(thread, _)| thread)
                .filter(|thread| self.rings.threads.contains_key(thread)),
        );
        self.name_threads(unnamed);
        let is_dying = |sighting: &Sighting<'_>| sighting.is_ending && sighting.end.is_none();
        self.is_waiting = !self.rings.unnamed.is_empty()
            || !self.rings.dead.is_empty()
            || self.counts.are_waiting
            || sightings.iter().chain(&tables).any(is_dying);
        self.arena.header().progress.fetch_add(1, Relaxed);
        fullness
    }

    /// Looks at the resident memory of a process that records allocations. The trace gets it now if `is_urgent`.
    pub(super) fn follow_resident(&mut self, now: u64, is_urgent: bool) {
        let (catalog, id, resident) = (&mut self.names.catalog, self.names.process, &mut self.resident);
        let (Pid::Same(pid) | Pid::Outer(pid), true) = (self.pid, catalog.process(id).has_allocations) else {
            return;
        };
        let start_ns = catalog.process(id).start_ns;
        if resident.is_due(start_ns, now) && catalog.process(id).end_ns == 0 {
            (self.with_files)(&mut || resident.look(pid, now));
        }
        let wants = resident.should_publish(now.saturating_sub(start_ns)) || is_urgent;
        if wants && catalog.process(id).resident != resident.readings {
            catalog.update_process(id, |process| process.resident.clone_from(&resident.readings));
        }
    }

    fn scan(&self) -> Vec<Sighting<'a>> {
        let mut threads = Threads::of(self.pid);
        self.arena.directory().scan(|slot| threads.is_dead(slot.os_id.load(Relaxed)))
    }

    fn apply(&mut self, entry: Entry) {
        // From the time before this recording, only what ids mean still holds.
        let is_current = !self.rings.is_in_history;
        match entry {
            Entry::Define { id, key, definition } => self.names.define(id, key, definition, is_current),
            Entry::Forget { heads, methods, classes, image } => {
                // A ring may have been opened since this round's scan.
                let sightings = if is_current { self.scan() } else { Vec::new() };
                self.waits.read_switches(self.timebase);
                for sighting in sightings {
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
                    if !self.arena.is_shared() {
                        self.follow_waits(options.waits);
                    }
                }
            }
            Entry::Cell { cell, key } => self.counts.define(cell, self.names.function(key)),
            Entry::ThreadName { thread, name } => self.names.name_thread(thread, name),
            Entry::Runtime(name) => {
                self.names.catalog.update_process(self.names.process, |process| process.runtime = name)
            }
            Entry::Sampler(name) if is_current => {
                self.names.catalog.update_process(self.names.process, |process| process.sampler = name)
            }
            Entry::Options(_) | Entry::Sampler(_) => {}
        }
    }

    /// For a drain inside the program, which opens its own source of waits when they are first switched on.
    pub(crate) fn follow_waits(&mut self, on: bool) {
        if on && !self.waits.is_on() {
            let source = &mut self.waits.source;
            (self.with_files)(&mut || {
                *source = match Switches::of_this_process() {
                    Ok(switches) => WaitSource::Switches(switches.feed(std::process::id())),
                    Err(error) => WaitSource::Functions(error.to_string()),
                }
            });
        }
        self.waits.set_paused(!on);
    }

    /// Delivers a ring's events up to `head`. Gives the share of the ring that they took.
    fn read_ring(&mut self, sighting: &Sighting<'a>, head: u64) -> f32 {
        let Sighting { index, slot, serial, .. } = *sighting;
        let Some(ring) = self.arena.ring(index, slot).filter(|_| !sighting.holds_counts) else { return 0.0 };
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
            let latest_ns = thread.last_time;
            let mut decoder =
                Decoder::new(&mut self.names, thread, batch, self.timebase, &mut claim.reported_drops);
            let is_at_head;
            (position, is_at_head) = decoder.fill(ring, position, head, batch_events);
            if is_at_head && has_drops {
                decoder.report_drops(dropped);
            }
            let is_last = is_at_head && !decoder.close_early(closed_in_gap);
            decoder.finish();
            self.waits.merge(&self.names.catalog, batch, latest_ns);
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
            self.outputs.note_slow_call(&mut self.pruner.saw_slow_call);
            if is_last {
                return (head - start) as f32 / ring.capacity() as f32;
            }
        }
    }

    /// Delivers the waits that no event of their thread has followed. `now` was read before the round, and the
    /// result is the time before which none is held back.
    pub(super) fn deliver_waits(&mut self, now: u64, everything: bool) -> u64 {
        if !self.waits.is_on() {
            return now;
        }
        let Rings { threads, batch, .. } = &mut self.rings;
        let known: Vec<u32> = threads.keys().filter_map(|&owner| self.names.os_id(owner)).collect();
        self.waits.look_at_blocked(self.timebase, &mut self.names, known.into_iter(), self.with_files);
        let catalog = &self.names.catalog;
        let os_id = |thread: &ThreadState| catalog.thread(thread.id).os_id as u32;
        let mut settled = now;
        for thread in threads.values_mut() {
            batch.reset(thread.id);
            settled =
                settled.min(self.waits.flush(os_id(thread), now, everything, &mut thread.last_time, batch));
            if !batch.is_empty() {
                self.pruner
                    .pass(catalog, batch, thread.depth, &mut |batch| self.outputs.events(catalog, batch));
            }
        }
        self.waits.tidy(now);
        settled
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
                self.rings.dead.push(thread.id);
            }
            self.names.forget_thread(owner);
        }
        if let Some(claim) = self.rings.claims.get_mut(sighting.index)
            && sighting.head.saturating_sub(claim.trimmed_at) > TRIM_WORDS
        {
            claim.trimmed_at = sighting.head;
            self.arena.trim(sighting.index, slot);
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

    /// Takes the names that the system has for these threads.
    fn name_threads(&mut self, owners: Vec<u32>) {
        let mut threads = Threads::of(self.pid);
        let mut name_all = || {
            for &owner in &owners {
                if let Some(name) = self.names.os_id(owner).and_then(|os_id| threads.name(os_id)) {
                    self.names.offer_thread_name(owner, &name);
                }
            }
        };
        if !owners.is_empty() {
            (self.with_files)(&mut name_all);
        }
    }

    pub(super) fn name_live_threads(&mut self) {
        let mut live = Vec::new();
        for sighting in self.scan() {
            let owner = sighting.slot.thread.load(Relaxed);
            if sighting.is_ending {
                self.names.offer_thread_name(owner, &text::load_string(&sighting.slot.name));
            } else if !self.arena.is_shared() {
                // Under `record` the process is gone by now, or is another program.
                live.push(owner);
            }
        }
        self.name_threads(live);
    }
}
