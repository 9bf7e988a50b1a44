//! The consuming side: takes words from the rings, gives them ids and times, and feeds the sinks.
//!
//! It runs on a thread of the program, or in `record`. It never calls into a managed runtime
//! and never takes a lock that a traced thread can hold.

mod decode;
mod fan_out;
mod flight;
mod late;
mod names;
mod prune;
mod round;
mod unmatched;

use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(crate) use fan_out::{FanOut, FanOutHandle};
pub(crate) use flight::Flight;
pub(crate) use late::Late;
pub(crate) use unmatched::{unmatched_error, unmatched_patterns};

use ringtrace_trace::options::Options;
use ringtrace_trace::{Batch, Catalog, Ending, Error, ProcessId, Resolver, Sink, Summary};

use crate::shared::arena::Arena;
use crate::shared::text;
use crate::sys::clock::Timebase;

/// The longest sleep, and so about the longest that an event waits to be written.
const IDLE_SLEEP: Duration = Duration::from_millis(20);
/// The shortest. A thread whose ring gets a quarter full wakes the drain sooner.
const BUSY_SLEEP: Duration = Duration::from_micros(500);

/// What a drain is to do.
pub(crate) struct Setup<'a, 'o> {
    pub(crate) arena: &'a Arena,
    pub(crate) options: &'o Options,
    pub(crate) resolver: Option<Box<dyn Resolver>>,
    /// The traced process, as this one knows it.
    pub(crate) pid: u32,
    pub(crate) outputs: Outputs,
}

/// Where batches end up.
pub(crate) struct Outputs {
    pub(crate) sinks: FanOut,
    pub(crate) flight: Option<Flight>,
    summary: Summary,
}

impl Outputs {
    pub(crate) fn new(sinks: FanOut, flight: Option<Flight>) -> Self {
        Self { sinks, flight, summary: Summary::default() }
    }

    fn events(&mut self, catalog: &Catalog, batch: &Batch) {
        if !batch.is_empty() {
            self.summary.count(batch);
            self.sinks.each(|sink| sink.events(catalog, batch));
            if let Some(flight) = &mut self.flight {
                flight.keep_events(batch);
            }
        }
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) {
        self.sinks.pass_watermark(catalog, process, time_ns);
        if let Some(flight) = &mut self.flight {
            flight.keep_watermark(process, time_ns);
        }
    }
}

/// What a drain leaves behind.
pub(crate) struct Drained {
    pub(crate) summary: Summary,
    pub(crate) catalog: Catalog,
    /// The first failure of a sink, which has been reported.
    pub(crate) error: Option<Error>,
}

pub(crate) struct Drain<'a> {
    arena: &'a Arena,
    pid: u32,
    timebase: Timebase,
    names: names::Names,
    rings: round::Rings,
    pruner: prune::Pruner,
    pub(crate) outputs: Outputs,
    sleep: Duration,
    /// The events and the catalog's revision at the last watermark.
    marked: (Summary, usize),
}

impl<'a> Drain<'a> {
    pub(crate) fn new(setup: Setup<'a, '_>) -> Self {
        let Setup { arena, options, resolver, pid, outputs } = setup;
        let batch_events =
            outputs.flight.as_ref().map_or(ringtrace_trace::format::BATCH_EVENTS, Flight::batch_events);
        Self {
            arena,
            pid,
            timebase: Timebase::IDENTITY,
            names: names::Names::new(resolver),
            rings: round::Rings::new(arena, batch_events),
            pruner: prune::Pruner::new(options),
            outputs,
            sleep: BUSY_SLEEP,
            marked: Default::default(),
        }
    }

    /// Says how to convert readings of the cycle counter. Call it before the first step.
    pub(crate) fn set_timebase(&mut self, timebase: Timebase) {
        self.timebase = timebase;
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.names.catalog
    }

    /// Whether anything still wants the events.
    pub(crate) fn has_outputs(&self) -> bool {
        self.outputs.flight.is_some() || !self.outputs.sinks.have_all_failed()
    }

    /// Delivers what is in the rings, answers requests, and then sleeps if there was little to do.
    pub(crate) fn step(&mut self) {
        let header = self.arena.header();
        let (flush, snapshot, named) =
            (header.flush.pending(), header.snapshot.pending(), header.named_snapshot.pending());
        let is_asked = flush.or(snapshot).or(named).is_some();
        let fullness = self.deliver(is_asked);
        if let Some(number) = flush {
            header.flush.answer(number);
        }
        self.snapshot_if_due(snapshot.is_some());
        if let Some(number) = snapshot {
            header.snapshot.answer(number);
        }
        if let Some(number) = named {
            let path = Some(text::load_string(&header.message)).filter(|path| !path.is_empty());
            let reply = match self.snapshot(path.map(PathBuf::from)) {
                Ok(path) => format!("+{}", path.display()),
                Err(error) => format!("-{error}"),
            };
            text::store(&header.message, reply.as_bytes());
            header.named_snapshot.answer(number);
        }

        // Aims to find rings a sixteenth full: large batches, and no thread has to make a system call.
        self.sleep = if fullness > 1.0 / 16.0 { self.sleep / 2 } else { self.sleep * 5 / 4 }
            .clamp(BUSY_SLEEP, IDLE_SLEEP);
        if fullness < 1.0 / 8.0 {
            self.arena.sleep(self.sleep);
        }
        self.arena.prepare_to_sleep();
    }

    /// One round, and its watermark. Gives the share of the fullest ring that was in use.
    pub(crate) fn deliver(&mut self, must_catch_up: bool) -> f32 {
        let now = self.timebase.now();
        let fullness = self.round();
        let catalog = &self.names.catalog;
        let settled =
            self.pruner.release(now, must_catch_up, &mut |batch| self.outputs.events(catalog, batch));
        let state = (self.outputs.summary, catalog.revision());
        if std::mem::replace(&mut self.marked, state) != state || must_catch_up || self.rings.was_active {
            self.outputs.watermark(catalog, self.names.process, settled);
            self.arena.header().watermark.store(settled, Relaxed);
        }
        self.rings.was_active = fullness > 0.0;
        let Summary { events, dropped_events, .. } = self.outputs.summary;
        // Read after a request is answered, which orders them.
        self.arena
            .header()
            .totals
            .iter()
            .zip([events, dropped_events])
            .for_each(|(total, value)| total.store(value, Relaxed));
        fullness
    }

    fn snapshot_if_due(&mut self, is_asked: bool) {
        if let Some(flight) = self.outputs.flight.as_mut().filter(|flight| is_asked || flight.has_slow_call())
        {
            flight.announced_snapshot(self.names.as_ended(Ending::Finished, self.timebase.now()));
        }
    }

    fn snapshot(&mut self, path: Option<PathBuf>) -> io::Result<PathBuf> {
        let catalog = self.catalog_as_ended(Ending::Finished);
        let flight = self.outputs.flight.as_mut();
        flight
            .ok_or_else(|| io::Error::other("a snapshot needs the option `flight=SIZE`"))?
            .snapshot(catalog, path)
    }

    /// A copy of the catalog as it would be if the recording ended now.
    pub(crate) fn catalog_as_ended(&self, ending: Ending) -> Catalog {
        self.names.as_ended(ending, self.timebase.now())
    }

    /// Delivers what is left, and finishes the sinks. `last_words` may add notes.
    pub(crate) fn finish(
        mut self,
        ending: Ending,
        last_words: impl FnOnce(&mut Catalog, ProcessId),
    ) -> Drained {
        self.arena.directory().set_accepting(false);
        self.round();
        self.name_live_threads();
        let end_ns = self.timebase.now();
        self.pruner.release(end_ns, true, &mut |batch| self.outputs.events(&self.names.catalog, batch));
        self.snapshot_if_due(false);
        let (catalog, process) = (&mut self.names.catalog, self.names.process);
        catalog.update_process(process, |process| (process.ending, process.end_ns) = (ending, end_ns));
        if let lost @ 1.. = self.arena.header().lost_entries.load(Relaxed) {
            catalog
                .add_problem(process, format!("The table of names was full, so {lost} names are missing."));
        }
        if let Some(text) = self.pruner.explanation() {
            catalog.add_advice(process, text);
        }
        last_words(catalog, process);
        self.outputs.watermark(catalog, process, end_ns);
        let Outputs { mut sinks, flight, mut summary } = self.outputs;
        sinks.each(|sink| sink.finish(catalog));
        if let Some(Err(error)) = flight.map(|mut flight| flight.finish(catalog)) {
            sinks.fail(error);
        }
        summary.has_problems = catalog.has_problems();
        Drained { summary, catalog: self.names.catalog, error: sinks.into_error() }
    }
}
