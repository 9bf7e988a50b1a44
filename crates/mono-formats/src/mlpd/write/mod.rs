//! Writes data version 17.
//!
//! Batches come in no order across threads, while Mono's readers need everything that happened
//! before a collection to be in the file before it. So each batch is encoded as it comes and waits
//! in its thread's lane. A watermark writes all lanes up to its time, in stretches that end at the
//! sync points of collections.

mod counters;
mod encode;
mod lane;
mod ledger;
mod omissions;
mod output;
mod samples;
mod snapshot;
mod tally;

use std::io::{self, Write};

use ringtrace_trace::{Batch, Catalog, Event, ProcessId, Sink, ThreadId};
use rustc_hash::FxHashSet;

use self::lane::{Lane, Shared};
use self::ledger::{Entry, LEDGER_THREAD};
use self::omissions::Omission;
use self::output::Output;
use super::layout::{BEGIN_MARK, END_MARK, Head, tag};
use crate::slot;

const DEFAULT_MAX_FRAMES: u32 = 256;
/// The most that waits for a watermark. Past it, events are written in the order that they have.
const MAX_WAITING_BYTES: usize = 24 << 20;
/// Mono.Profiler.Log holds all events between two sync points in memory.
const SYNC_INTERVAL_NS: u64 = 250_000_000;
const SYNC_INTERVAL_BYTES: u64 = 1 << 20;

/// What a [`Writer`] writes.
#[derive(Clone, Debug, Default)]
pub struct WriterOptions {
    /// The profiler's options, for the header. If empty, those of the process.
    pub description: String,
    /// The command server's port, for the header.
    pub port: u16,
    /// Calls with more callers than this are left out.
    pub call_depth: Option<u32>,
    /// Stacks keep this many of their innermost frames; 256 by default.
    pub max_frames: Option<u32>,
    /// Whether to wrap the file in gzip.
    pub gzip: bool,
    /// The one process that the file holds; by default the first that has events.
    pub pid: Option<u32>,
    /// Whether readings of counters come with counts of the file's own events, as in Mono's logs.
    pub counts_events: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sync {
    Periodic = 0,
    WorldStopped = 1,
    WorldRestarting = 2,
}

/// Fits times into a buffer head, even on a machine that has been up for years.
#[derive(Clone, Copy, Default)]
struct Clock {
    origin: u64,
}

impl Clock {
    fn starting_at(start_ns: u64) -> Self {
        Self { origin: if start_ns > Head::MAX_FIELD / 2 { start_ns - Head::MAX_FIELD / 1024 } else { 0 } }
    }

    #[inline(always)]
    fn of(self, time_ns: u64) -> u64 {
        time_ns.saturating_sub(self.origin).min(Head::MAX_FIELD)
    }
}

/// A [`Sink`] that writes one process as MLPD. It buffers by itself, flushes at each watermark, and
/// drops its output in [`finish`](Sink::finish).
pub struct Writer<W: Write> {
    output: Option<Output<W>>,
    /// `NONE` until the header is written.
    process: ProcessId,
    shared: Shared,
    /// By thread id.
    lanes: Vec<Lane>,
    thread_keys: FxHashSet<u64>,
    /// The lanes that have something queued, and how much in all.
    waiting: Vec<usize>,
    waiting_bytes: usize,
    is_world_stopped: bool,
    /// The time and file position of the latest sync point.
    last_sync: (u64, u64),
    tally: tally::Written,
    /// The readings of counters that were in the file when the tally was last written.
    tallied_readings: u64,
}

impl<W: Write> Writer<W> {
    /// Writes nothing until events come.
    pub fn new(out: W, options: WriterOptions) -> Self {
        let output = Some(Output::new(out, options.gzip));
        let mut shared = Shared::default();
        shared.options = options;
        Self {
            output,
            process: ProcessId::NONE,
            shared,
            lanes: Vec::new(),
            thread_keys: FxHashSet::from_iter([0, LEDGER_THREAD]),
            waiting: Vec::new(),
            waiting_bytes: 0,
            is_world_stopped: false,
            last_sync: (0, 0),
            tally: tally::Written::default(),
            tallied_readings: 0,
        }
    }

    /// Changes those two options for the events from now on. Calls stay paired.
    pub fn set_limits(&mut self, call_depth: Option<u32>, max_frames: Option<u32>) {
        (self.shared.options.call_depth, self.shared.options.max_frames) = (call_depth, max_frames);
    }

    /// What the file lacks or distorts, in whole sentences.
    pub fn omissions(&self) -> Vec<String> {
        self.shared.omissions.sentences()
    }

    fn has_begun(&self) -> bool {
        self.output.as_ref().is_none_or(|output| output.written > 0)
    }

    fn begin(&mut self, catalog: &Catalog, id: ProcessId) -> io::Result<()> {
        let (process, shared) = (catalog.process(id), &mut self.shared);
        let Some(output) = &mut self.output else { return Ok(()) };
        shared.clock = Clock::starting_at(process.start_ns);
        shared.is_managed = !process.runtime.is_empty();
        shared.omissions.has_sampled_allocations = process.alloc_sample_bytes != 0;
        shared.omissions.has_untimed_calls = process.has_calls && !process.is_timed;
        // `mprof-report` measures time from the first buffer whose base is not 0.
        let start = shared.clock.of(process.start_ns).max(1);
        (self.process, shared.ledger.floor, self.last_sync) = (id, start, (start, 0));
        shared.ledger.add(start, Entry::ThreadName { thread: LEDGER_THREAD, name: "Profiler Writer".into() });
        output.header(&shared.options, process, start)?;
        output.write_all(
            &Head { time: start, thread: LEDGER_THREAD, method: BEGIN_MARK, ..Head::default() }.to_bytes(0),
        )
    }

    /// Whether `events` of this process belong in the file. The first that may do so begins it.
    fn admits(&mut self, catalog: &Catalog, id: ProcessId, events: usize) -> io::Result<bool> {
        let pid = catalog.process(id).pid;
        if !self.has_begun() && self.shared.options.pid.is_none_or(|wanted| wanted == pid) {
            self.begin(catalog, id)?;
        }
        let is_admitted = self.has_begun() && id == self.process;
        if !is_admitted && self.shared.options.pid.is_none_or(|wanted| wanted == pid) {
            self.shared.omissions.add(Omission::OtherProcess, events as u64);
            self.shared.omissions.other_pids.insert(pid);
        }
        Ok(is_admitted)
    }

    /// Gives the thread its id in the file, and writes its name if that is new.
    fn announce(&mut self, catalog: &Catalog, id: ThreadId, time: u64) -> u64 {
        let (lane, thread) = (slot(&mut self.lanes, id.index()), catalog.thread(id));
        if lane.key == 0 {
            // The system reuses ids, and `mprof-report` would take the two threads for one.
            let made_up = (LEDGER_THREAD + self.thread_keys.len() as u64)..;
            let mut keys = [thread.os_id].into_iter().filter(|&key| key <= Head::MAX_FIELD).chain(made_up);
            lane.key = keys.find(|&key| self.thread_keys.insert(key)).unwrap_or_default();
        }
        if lane.name != thread.name {
            lane.name.clone_from(&thread.name);
            self.shared.ledger.add(time, Entry::ThreadName { thread: lane.key, name: thread.name.clone() });
        }
        lane.key
    }

    /// Lets `fill` queue events in a lane.
    fn with_lane(&mut self, index: usize, fill: impl FnOnce(&mut Lane, &mut Shared)) {
        let lane = &mut self.lanes[index];
        let before = lane.queue.bytes;
        fill(lane, &mut self.shared);
        self.waiting_bytes += lane.queue.bytes - before;
        if before == 0 && lane.queue.bytes > 0 {
            self.waiting.push(index);
        }
    }

    /// Takes the samples and counted calls of a batch, and gives the number of its other events.
    fn take_samples(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<usize> {
        let mut others = batch.len();
        for (time, event) in batch.iter().take_while(|_| batch.has_records()) {
            if let Event::Counted { thread, calls, .. } = event {
                others -= 1;
                if self.admits(catalog, self.process_of(catalog, thread), 1)? {
                    self.shared.omissions.add(Omission::Counted, calls);
                }
            }
            let Event::Sample { thread, stack, address } = event else { continue };
            others -= 1;
            if self.admits(catalog, self.process_of(catalog, thread), 1)? {
                let time = self.shared.clock.of(time);
                let thread = self.announce(catalog, thread, time);
                self.shared.load_stack(catalog, stack, time);
                let max_frames = self.shared.max_frames();
                self.shared.ledger.add(time, Entry::Sample { thread, stack, address, max_frames });
            }
        }
        Ok(others)
    }

    /// Events of no thread are taken to be of the process that was defined last.
    fn process_of(&self, catalog: &Catalog, thread: ThreadId) -> ProcessId {
        match thread {
            ThreadId::NONE => ProcessId::from_index(catalog.processes().len()),
            _ => catalog.thread(thread).process,
        }
    }

    /// Writes every event up to the time `limit`.
    fn write_stretch(&mut self, catalog: &Catalog, limit: u64) -> io::Result<()> {
        let Some(output) = &mut self.output else { return Ok(()) };
        self.shared.ledger.write_until(catalog, self.last_sync.0, limit, &mut self.shared.encoder, output)?;
        for &index in &self.waiting {
            let queue = &mut self.lanes[index].queue;
            self.waiting_bytes -= queue.bytes;
            let result = queue.write_until(limit, output);
            self.waiting_bytes += queue.bytes;
            result?;
        }
        self.waiting.retain(|&index| self.lanes[index].queue.bytes > 0);
        Ok(())
    }

    fn write_sync(&mut self, time: u64, kind: Sync) -> io::Result<()> {
        let Some(output) = &mut self.output else { return Ok(()) };
        let time = time.max(self.last_sync.0);
        self.shared.encoder.begin(LEDGER_THREAD, time);
        self.shared.encoder.event(tag::SYNC, time).byte(kind as u8).write_to(output)?;
        self.last_sync = (time, output.written);
        Ok(())
    }

    /// Writes the counts of events, if more than `readings` readings of other counters are in the file.
    fn write_tally(&mut self, time: u64, readings: u64) -> io::Result<()> {
        let is_due = self.shared.options.counts_events && self.shared.ledger.readings() > readings;
        let Some(output) = self.output.as_mut().filter(|_| is_due) else { return Ok(()) };
        self.tallied_readings = self.shared.ledger.readings();
        let time = time.max(self.last_sync.0);
        self.shared.encoder.begin(LEDGER_THREAD, time);
        self.tally.update(time, &mut self.shared.encoder);
        self.shared.encoder.write_to(output)
    }

    /// Writes up to `limit` with the collections in order. Their sync points are promises, which
    /// are made only if the threads `are_complete` that far.
    fn write_until(&mut self, catalog: &Catalog, limit: u64, are_complete: bool) -> io::Result<()> {
        self.shared.syncs.sort();
        let due = self.shared.syncs.partition_point(|&(time, _)| time <= limit);
        for (time, kind) in self.shared.syncs.drain(..due).collect::<Vec<_>>() {
            self.write_stretch(catalog, time)?;
            self.is_world_stopped = kind == Sync::WorldStopped;
            match are_complete {
                true => self.write_sync(time, kind)?,
                false => self.shared.omissions.add(Omission::Unordered, 1),
            }
        }
        self.write_stretch(catalog, limit)
    }
}

impl<W: Write + Send> Sink for Writer<W> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let (thread, others) = (batch.thread(), self.take_samples(catalog, batch)?);
        if let Some((_, last)) = batch.time_range().filter(|_| others > 0)
            && self.admits(catalog, self.process_of(catalog, thread), others)?
        {
            self.announce(catalog, thread, self.shared.clock.of(last));
            self.with_lane(thread.index(), |lane, shared| lane.encode(catalog, batch, shared));
        }
        if self.waiting_bytes + self.shared.ledger.bytes() > MAX_WAITING_BYTES {
            self.write_until(catalog, u64::MAX, false)?;
        }
        Ok(())
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        if process != self.process || !self.has_begun() {
            return Ok(());
        }
        let limit = self.shared.clock.of(time_ns.saturating_sub(1));
        self.write_until(catalog, limit, true)?;
        self.write_tally(limit, self.tallied_readings)?;
        self.shared.ledger.floor = self.shared.ledger.floor.max(limit);
        let bytes = self.output.as_ref().map_or(0, |output| output.written - self.last_sync.1);
        let is_old = limit.saturating_sub(self.last_sync.0) >= SYNC_INTERVAL_NS;
        if !self.is_world_stopped && (bytes >= SYNC_INTERVAL_BYTES || bytes > 0 && is_old) {
            self.write_sync(limit, Sync::Periodic)?;
        }
        self.output.as_mut().map_or(Ok(()), Write::flush)
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        if !self.has_begun() {
            let wanted = self.shared.options.pid;
            let found = catalog.processes().find(|(_, process)| wanted.is_none_or(|pid| pid == process.pid));
            if let (Some(pid), None) = (wanted, found) {
                return Err(io::Error::other(format!("the trace has no process with the pid {pid}")));
            }
            self.begin(catalog, found.map_or(ProcessId::NONE, |(id, _)| id))?;
        }
        let mut end =
            self.shared.clock.of(catalog.process(self.process).end_ns).max(self.shared.ledger.floor);
        for index in 0..self.lanes.len() {
            if self.lanes[index].key != 0 {
                end = end.max(self.lanes[index].time);
                self.announce(catalog, ThreadId::from_index(index), end);
                self.with_lane(index, Lane::finish);
            }
        }
        self.write_until(catalog, u64::MAX, true)?;
        self.write_tally(end, 0)?;
        let Some(mut output) = self.output.take() else { return Ok(()) };
        let lost = self.shared.omissions.count(Omission::Dropped).min(Head::MAX_FIELD);
        output.write_all(
            &Head { time: end, pointer: lost, object: 0, thread: LEDGER_THREAD, method: END_MARK }
                .to_bytes(0),
        )?;
        output.finish()
    }
}
