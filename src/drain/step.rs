//! What the owner of a drain does with it: step after step, and then the end.

use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ringtrace_trace::options::{Filter, Options};
use ringtrace_trace::{Catalog, Ending, Error, ProcessId, Summary, TraceWriter};

use super::flight::Part;
use super::late::Late;
use super::round::Drain;
use super::waits::WaitSource;
use super::wishes::Wishes;
use crate::sys::clock::{self, Timebase};

/// The longest sleep, and so about the longest that an event waits to be written.
const IDLE_SLEEP: Duration = Duration::from_millis(20);
/// The shortest. A thread whose ring gets a quarter full wakes the drain sooner.
const BUSY_SLEEP: Duration = Duration::from_micros(500);

/// What came of a step.
pub struct Step {
    /// Whether there were events.
    pub was_active: bool,
    /// How long to sleep on the arena before the next step, if at all.
    pub sleep: Option<Duration>,
    /// To be fulfilled before the next step.
    pub wishes: Wishes,
}

/// What a drain leaves behind.
pub struct Drained {
    /// Its totals.
    pub summary: Summary,
    /// Its names and notes.
    pub catalog: Catalog,
    /// The first failure of a sink.
    pub error: Option<Error>,
}

impl Drain<'_> {
    /// Says how to convert readings of the cycle counter, if the process uses that. Call it before the
    /// first step.
    pub fn set_timebase(&mut self, of_counter: impl FnOnce() -> Timebase) {
        let uses_counter = self.arena.header().uses_counter.load(Relaxed) != 0;
        self.names.clock_cost_ps = clock::reading_cost_ps(uses_counter);
        if uses_counter {
            self.timebase = of_counter();
        }
    }

    /// Says where it learns of waits. Call it before the first step.
    pub fn set_wait_source(&mut self, source: WaitSource) {
        self.waits.source = source;
    }

    /// Leaves waits out, or takes them in again.
    pub fn pause_waits(&mut self, is_paused: bool) {
        self.waits.set_paused(is_paused);
    }

    /// Whether anything still wants the events.
    pub fn has_outputs(&self) -> bool {
        self.outputs.lane.is_some()
            || self.outputs.follower.is_some()
            || !self.outputs.sinks.have_all_failed()
    }

    /// Why the first sink to fail did.
    pub fn failure(&self) -> Option<&Error> {
        self.outputs.sinks.error()
    }

    /// Delivers what is in the rings, and answers requests.
    pub fn step(&mut self) -> Step {
        self.arena.prepare_to_sleep();
        let header = self.arena.header();
        let (flush, unfollow, wishes) =
            (header.flush.pending(), header.unfollow.pending(), Wishes::pending(self.arena));
        let fullness = self.deliver(flush.or(unfollow).is_some() || wishes.are_any());
        flush.inspect(|&number| header.flush.answer(number));
        if let Some(number) = unfollow {
            let catalog = self.names.as_ended(Ending::Finished, self.timebase.now());
            self.outputs.end_follower(&catalog);
            header.unfollow.answer(number);
        }
        // A search of the catalog for each thread would be too slow.
        self.forget_threads(64 + self.names.catalog.revision() / 8);

        // Aims to find rings a sixteenth full: large batches, and no thread has to make a system call.
        self.sleep = if fullness > 1.0 / 16.0 { self.sleep / 2 } else { self.sleep * 5 / 4 }
            .clamp(BUSY_SLEEP, IDLE_SLEEP);
        Step { was_active: fullness > 0.0, sleep: (fullness < 1.0 / 8.0).then_some(self.sleep), wishes }
    }

    /// Delivers who the process is, with the events that are there so far.
    pub fn introduce(&mut self) {
        self.deliver(false);
    }

    /// Delivers all that has been recorded, and gives the totals.
    pub fn catch_up(&mut self) -> Summary {
        self.deliver(true);
        self.outputs.summary
    }

    /// One round, and its watermark. Gives the share of the fullest ring that was in use.
    fn deliver(&mut self, must_catch_up: bool) -> f32 {
        let now = self.timebase.now();
        self.follow_resident(now, must_catch_up);
        let fullness = self.round(must_catch_up);
        let waits_settled = self.deliver_waits(now, must_catch_up);
        let catalog = &self.names.catalog;
        let settled =
            self.pruner.release(now, must_catch_up, &mut |batch| self.outputs.events(catalog, batch));
        let settled = settled.min(waits_settled);
        self.is_waiting |= self.pruner.watch_open_calls(now) | (settled < now);
        self.outputs.note_slow_call(&mut self.pruner.saw_slow_call);
        let state = (self.outputs.summary, catalog.revision());
        if std::mem::replace(&mut self.marked, state) != state || must_catch_up || self.was_active {
            self.outputs.watermark(catalog, self.names.process, settled);
            self.arena.header().watermark.store(settled, Relaxed);
        }
        self.was_active = fullness > 0.0;
        let Summary { events, dropped_events, .. } = self.outputs.summary;
        // Read after a request is answered, which orders them.
        for (total, value) in self.arena.header().totals.iter().zip([events, dropped_events]) {
            total.store(value, Relaxed);
        }
        fullness
    }

    /// Lets go of the memory that an idle drain does not need. False if it has something to do later, even
    /// if the process records nothing.
    pub fn rest(&mut self) -> bool {
        self.release_buffers();
        self.sleep = BUSY_SLEEP;
        !self.is_waiting && !self.was_active
    }

    /// From now on, sends a copy of the trace to `out`.
    pub fn follow(&mut self, out: impl Write + Send + 'static) {
        self.outputs.follower = Some(Late::new(TraceWriter::new(out)));
    }

    /// Filters here, for a process that cannot be told to.
    pub fn set_filter(&mut self, options: &Options, filter: Filter) {
        self.pruner.set_options(&Options { filter, ..options.clone() });
    }

    /// Shows the process under the title that it has given itself.
    pub fn set_title(&mut self, title: Vec<String>) {
        let (catalog, process) = (&mut self.names.catalog, self.names.process);
        if catalog.process(process).command != title {
            catalog.update_process(process, |process| process.command = title);
        }
    }

    /// Drops the ended threads that a flight recorder has no events of, if there are at least `least`.
    fn forget_threads(&mut self, least: usize) {
        if let Some(lane) = &self.outputs.lane {
            let threads = lane.take_forgotten_threads(least);
            self.names.forget_threads(threads, self.outputs.is_only_flight());
        }
    }

    fn catalog_for_flight(&mut self, ending: Ending, end_ns: u64) -> Catalog {
        self.forget_threads(1);
        let mut catalog = self.names.as_ended(ending, end_ns);
        self.waits.explain(&mut catalog, self.names.process);
        catalog.remove_threads(&self.names.forgotten_threads);
        catalog
    }

    /// Catches up, and gives this process's part of a flight snapshot.
    pub fn part(&mut self) -> Option<Part> {
        self.deliver(true);
        let catalog = self.catalog_for_flight(Ending::Finished, self.timebase.now());
        Some(self.outputs.lane.as_mut()?.part(catalog))
    }

    /// Delivers what is left, and finishes the sinks. `last_words` may add notes. `ended_ns` is when the process
    /// ended, if that is known to be earlier than now.
    pub fn finish(
        mut self,
        ending: Ending,
        ended_ns: Option<u64>,
        last_words: impl FnOnce(&mut Catalog, ProcessId),
    ) -> Drained {
        self.arena.abandon();
        self.counts.ended_ns = ended_ns;
        let before = self.timebase.now();
        self.round(true);
        self.deliver_waits(ended_ns.map_or(before, |time| time.max(self.outputs.latest_ns)), true);
        self.name_live_threads();
        let now = self.timebase.now();
        self.pruner.release(now, true, &mut |batch| self.outputs.events(&self.names.catalog, batch));
        let end_ns = ended_ns.map_or(now, |time| time.max(self.outputs.latest_ns));
        let (catalog, process) = (&mut self.names.catalog, self.names.process);
        catalog.update_process(process, |process| (process.ending, process.end_ns) = (ending, end_ns));
        self.follow_resident(now, true);
        let catalog = &mut self.names.catalog;
        if let lost @ 1.. = self.arena.header().lost_entries.load(Relaxed) {
            catalog
                .add_problem(process, format!("The table of names was full, so {lost} names are missing."));
        }
        if let Some(text) = self.pruner.explanation() {
            catalog.add_advice(process, text);
        }
        self.waits.explain(catalog, process);
        last_words(catalog, process);
        self.outputs.watermark(catalog, process, now);
        self.outputs.sinks.each(|sink| sink.finish(catalog));
        self.outputs.end_follower(catalog);
        self.outputs.summary.has_problems = catalog.has_problems();
        let for_flight = self.outputs.lane.is_some().then(|| self.catalog_for_flight(ending, end_ns));
        if let Some((lane, catalog)) = self.outputs.lane.as_mut().zip(for_flight) {
            lane.end(catalog);
        }
        Drained {
            summary: self.outputs.summary,
            catalog: self.names.catalog,
            error: self.outputs.sinks.into_error(),
        }
    }
}
