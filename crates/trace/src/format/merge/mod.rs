//! Makes one process of [sibling](super::siblings) streams, and one thread of their parts of a thread.
//!
//! The streams are written independently, so a merged thread's events wait until every stream's
//! watermark has passed them. The events of any other process pass straight through.

mod process;
#[cfg(test)]
mod tests;
mod thread;

use std::collections::{BTreeMap, HashMap};

use self::process::MergedProcess;
pub(super) use self::thread::Order;
use self::thread::{Delivered, Outlet};
use super::limits;
use super::siblings::Sibling;
use crate::model::{Linker, Resolver, Table};
use crate::{Batch, Catalog, Definition, Error, MethodId, Note, ProcessId, Sink, Thread, ThreadId, slot};

/// The most memory for events that wait. A stream that has nothing to say writes no watermarks, so
/// beyond this the oldest events go on without it.
const MAX_HELD_BYTES: usize = if cfg!(test) { 1 << 20 } else { 64 << 20 };
/// How many suspends and resumes may be made up for each event that is merged.
const REPAIRS_PER_EVENT: u64 = 256;

#[derive(Default)]
struct StreamProgress {
    /// The process that it defined first.
    process: ProcessId,
    watermark_ns: u64,
    has_ended: bool,
    /// If it has siblings, the first of them all.
    first: Option<u32>,
}

/// Stands between the streams of a file and the sink.
pub(super) struct Merger {
    streams: HashMap<u32, StreamProgress>,
    /// By their first stream.
    processes: BTreeMap<u32, MergedProcess>,
    /// By thread id, for threads that are not merged but may yet be.
    delivered: Vec<Delivered>,
    held_bytes: usize,
    order: Order,
    allowance: u64,
    batch: Batch,
}

impl Merger {
    pub(super) fn new(order: Order) -> Self {
        let (streams, processes, delivered, held_bytes, batch) = Default::default();
        Self { streams, processes, delivered, held_bytes, order, allowance: limits::OPEN_CALLS, batch }
    }

    fn process_of(&mut self, stream: u32) -> Option<&mut MergedProcess> {
        self.processes.get_mut(&self.streams.get(&stream)?.first?)
    }

    /// Expects a stream, which may still be some way off in the file.
    pub(super) fn expect(&mut self, catalog: &Catalog, Sibling { stream, first, start_ns }: Sibling) {
        let eldest = self.streams.entry(first).or_default();
        eldest.first = Some(first);
        let merged = self.processes.entry(first).or_insert_with(|| {
            let mut merged = MergedProcess::new(catalog, first, eldest.process, &self.delivered);
            merged.watermark_ns = eldest.watermark_ns;
            merged
        });
        merged.streams.push(stream);
        let progress = StreamProgress { watermark_ns: start_ns, first: Some(first), ..Default::default() };
        self.streams.insert(stream, progress);
    }

    /// As [`Linker::define`], but what siblings have in common enters the catalog once.
    pub(super) fn define(
        &mut self,
        catalog: &mut Catalog,
        resolver: &mut Option<Box<dyn Resolver>>,
        (stream, linker): (u32, &mut Linker),
        id: u32,
        definition: Definition,
    ) -> u32 {
        let table = definition.table();
        if !matches!(table, Table::Process | Table::Thread | Table::Note) {
            return linker.define(catalog, resolver, id, definition);
        }
        let progress = self.streams.entry(stream).or_default();
        let (own, known) = (progress.process, linker.known(table, id));
        let mut is_own =
            |process: ProcessId| own != ProcessId::NONE && linker.local(Table::Process, process.0) == own.0;
        let local = match (progress.first.and_then(|first| self.processes.get_mut(&first)), definition) {
            (Some(merged), Definition::Process(process)) if known == own.0 => {
                merged.define(catalog, stream, process).0
            }
            (Some(merged), Definition::Thread(thread)) if is_own(thread.process) && known == 0 => {
                merged.add_thread(catalog, stream, Thread { process: own, ..thread }).0
            }
            (Some(merged), Definition::Thread(thread)) if is_own(thread.process) => {
                merged.offer_name(catalog, ThreadId(known), &thread.name);
                known
            }
            (Some(merged), Definition::Note(note)) if is_own(note.process) => {
                merged.add_note(catalog, Note { process: own, ..note });
                0
            }
            (_, definition) => linker.define(catalog, resolver, id, definition),
        };
        linker.link(table, id, local);
        if table == Table::Process && own == ProcessId::NONE {
            progress.process = ProcessId(local);
        }
        local
    }

    /// Offers the methods of the calls that are open before a stream's next batch of `thread`.
    pub(super) fn learn_methods(
        &mut self,
        stream: u32,
        thread: ThreadId,
        methods: impl FnOnce() -> Vec<MethodId>,
    ) {
        if let Some(thread) = self.process_of(stream).and_then(|merged| merged.threads.get_mut(&thread)) {
            thread.learn_methods(stream, methods);
        }
    }

    /// Takes a batch that is not empty, and whose ids are the catalog's.
    pub(super) fn events(
        &mut self,
        catalog: &mut Catalog,
        sink: &mut dyn Sink,
        stream: u32,
        batch: &mut Batch,
    ) -> Result<(), Error> {
        let order = self.order;
        let Some(merged) = self.process_of(stream) else {
            slot(&mut self.delivered, batch.thread.index()).advance(batch);
            return Ok(sink.events(catalog, batch)?);
        };
        if let Some(thread) = merged.hold(catalog, stream, batch, order) {
            let usual = std::mem::replace(&mut batch.thread, thread);
            sink.events(catalog, batch)?;
            batch.thread = usual;
            return Ok(());
        }
        self.held_bytes += thread::memory(batch);
        self.allowance = self.allowance.saturating_add(batch.len() as u64 * REPAIRS_PER_EVENT);
        while self.held_bytes > MAX_HELD_BYTES
            && let Some((&first, fullest)) = self.processes.iter().max_by_key(|(_, it)| it.held_bytes)
        {
            let middle_ns = fullest.middle_of_held();
            self.release(catalog, sink, first, middle_ns, middle_ns)?;
        }
        Ok(())
    }

    pub(super) fn watermark(
        &mut self,
        catalog: &mut Catalog,
        sink: &mut dyn Sink,
        stream: u32,
        process: ProcessId,
        time_ns: u64,
    ) -> Result<(), Error> {
        if let Some(progress) = self.streams.get_mut(&stream).filter(|it| it.process == process) {
            let before_ns = progress.watermark_ns;
            progress.watermark_ns = before_ns.max(time_ns);
            if let Some(first) = progress.first {
                // A stream that was ahead already holds nothing up.
                let was_ahead = self.least_watermark(first).is_some_and(|least| least < before_ns);
                return if was_ahead { Ok(()) } else { self.catch_up(catalog, sink, first) };
            }
        }
        Ok(sink.watermark(catalog, process, time_ns)?)
    }

    pub(super) fn end_stream(
        &mut self,
        catalog: &mut Catalog,
        sink: &mut dyn Sink,
        stream: u32,
    ) -> Result<(), Error> {
        let Some(progress) = self.streams.get_mut(&stream) else { return Ok(()) };
        progress.has_ended = true;
        progress.first.map_or(Ok(()), |first| self.catch_up(catalog, sink, first))
    }

    /// Delivers all that waits. Stream numbers then start anew.
    pub(super) fn end_file(&mut self, catalog: &mut Catalog, sink: &mut dyn Sink) -> Result<(), Error> {
        self.streams.values_mut().for_each(|progress| progress.has_ended = true);
        let firsts: Vec<u32> = self.processes.keys().copied().collect();
        firsts.into_iter().try_for_each(|first| self.catch_up(catalog, sink, first))?;
        (self.streams, self.processes) = Default::default();
        Ok(())
    }

    fn streams_of(&self, first: u32) -> impl Iterator<Item = &StreamProgress> {
        self.processes[&first].streams.iter().map(|stream| &self.streams[stream])
    }

    /// The time that all of a process's streams have passed; `None` once they have all ended.
    fn least_watermark(&self, first: u32) -> Option<u64> {
        self.streams_of(first).filter(|it| !it.has_ended).map(|it| it.watermark_ns).min()
    }

    fn catch_up(&mut self, catalog: &mut Catalog, sink: &mut dyn Sink, first: u32) -> Result<(), Error> {
        let least = self.least_watermark(first);
        let watermark_ns =
            least.or_else(|| self.streams_of(first).map(|it| it.watermark_ns).max()).unwrap_or(0);
        self.release(catalog, sink, first, least.unwrap_or(u64::MAX), watermark_ns)
    }

    /// Delivers a process's events before `limit_ns`, and then a watermark.
    fn release(
        &mut self,
        catalog: &mut Catalog,
        sink: &mut dyn Sink,
        first: u32,
        limit_ns: u64,
        watermark_ns: u64,
    ) -> Result<(), Error> {
        let Some(merged) = self.processes.get_mut(&first) else { return Ok(()) };
        let (batch, allowance, is_timed) =
            (&mut self.batch, &mut self.allowance, catalog.process(merged.id).is_timed);
        let mut out =
            Outlet { catalog, sink, batch, allowance, is_timed, order: self.order, has_delayed: false };
        self.held_bytes -= merged.release(limit_ns, &mut out)?;
        if out.has_delayed {
            let text = "Two runtimes recorded one thread, and one fell far behind in the trace. Some of its \
                        events are shown later, and some calls shorter, than they were.";
            merged.add_note(catalog, Note { process: merged.id, is_problem: false, text: text.into() });
        }
        if watermark_ns > merged.watermark_ns {
            merged.watermark_ns = watermark_ns;
            sink.watermark(catalog, merged.id, watermark_ns)?;
        }
        Ok(())
    }
}
