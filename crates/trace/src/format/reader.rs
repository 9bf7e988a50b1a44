//! The second half of reading: bringing a file's ids into one catalog, keeping calls paired across
//! whatever is missing, and feeding the sink.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use super::events::{Decoder, Head};
use super::excerpt::{Chunk, Excerpt, Gap};
use super::merge::{Merger, Order};
use super::unpack::{Consumer, Item, Unpack, decode};
use super::window::{Packed, Window};
use super::{BATCH_EVENTS, limits};
use crate::model::{Definition, Linker, Resolver, Table, code};
use crate::{
    Batch, Catalog, Ending, Error, ErrorKind, Event, Exit, MethodId, ProcessId, Sink, Summary, ThreadId,
    Ticket, Workers, cores,
};

/// How many chunks the unpacking thread may be ahead.
const QUEUE: usize = 4;
/// Expanding chunks is about a third of a report's work.
const CORES_PER_DECODER: usize = 3;
/// How far ahead a second stream of a process is looked for, in bytes. It can begin in the file after
/// later events of the first, since the two are written independently.
const LOOK_AHEAD: usize = 8 << 20;
/// Problems past this many are only counted.
const MAX_PROBLEMS: usize = 20;

/// Streams an `.rtrace` into a [`Sink`]. Its memory grows with the number of definitions, not of events.
///
/// A trace that is cut short or damaged is read as far as it is sound. That is no error:
/// [`Summary::is_complete`] is then false, and the catalog's [notes](Catalog::notes) say what is missing.
///
/// A process that holds two runtimes, as a Rust program under `record --alloc` does, comes as one process
/// with one set of threads.
pub struct Reader<R> {
    input: R,
    resolver: Option<Box<dyn Resolver>>,
    window: Option<Window>,
    look_ahead: usize,
    order: Order,
    /// `None` for as many as pay.
    cores: Option<usize>,
    follows: bool,
    gaps: Vec<Gap>,
}

impl<F: Read + Seek + Send> Reader<Excerpt<F>> {
    /// Reads a part of a file.
    #[doc(hidden)]
    pub fn of_excerpt(excerpt: Excerpt<F>) -> Self {
        Self { gaps: excerpt.gaps.clone(), ..Self::new(excerpt) }
    }
}

impl Reader<File> {
    /// Reads a file.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        File::open(path)
            .map(|file| {
                if file.metadata().is_ok_and(|about| about.is_file()) {
                    Self::new(file).looking_ahead()
                } else {
                    Self::new(file)
                }
            })
            .map_err(|error| Error::io(format_args!("cannot read {}", path.display()), error))
    }
}

impl<R: Read + Send> Reader<R> {
    /// Reads from `input`, which needs no buffering.
    pub fn new(input: R) -> Self {
        Self {
            input,
            resolver: None,
            window: None,
            look_ahead: 0,
            order: Order::AllEvents,
            cores: None,
            gaps: Vec::new(),
            follows: false,
        }
    }

    /// Names native code that the trace has only addresses for.
    #[doc(hidden)]
    #[must_use]
    pub fn resolver(self, resolver: Box<dyn Resolver>) -> Self {
        Self { resolver: Some(resolver), ..self }
    }

    /// Passes over chunks that say nothing of this time, counted from the first process's start.
    #[doc(hidden)]
    #[must_use]
    pub fn skip_outside(self, from: Duration, to: Duration) -> Self {
        Self { window: Some(Window::new(from, to)), ..self }
    }

    /// Reads some megabytes ahead of the sink, to put a process's streams in exact order. This is not
    /// for a sink that follows a program as it runs.
    #[doc(hidden)]
    #[must_use]
    pub fn looking_ahead(self) -> Self {
        Self { look_ahead: LOOK_AHEAD, ..self }
    }

    /// For a sink that lets a thread's calls lag behind its other events, or run ahead of them. A thread
    /// then stays one even if its streams lie far apart in the file, as in a large flight recording.
    #[doc(hidden)]
    #[must_use]
    pub fn ordering_only_calls(self) -> Self {
        Self { order: Order::Calls, ..self }
    }

    /// For a trace that is still being written, whose input gives `WouldBlock` after waiting a while for more. The sink
    /// then gets a watermark of no process, so that it can act on what it has.
    #[doc(hidden)]
    #[must_use]
    pub fn following(self) -> Self {
        Self { follows: true, ..self }
    }

    /// Works as on a machine with so many cores. With 1, it starts no thread.
    #[doc(hidden)]
    #[must_use]
    pub fn on_cores(self, cores: usize) -> Self {
        Self { cores: Some(cores), ..self }
    }

    /// Gives the whole trace to `sink`, and finishes it.
    pub fn read_into(self, sink: &mut dyn Sink) -> Result<Summary, Error> {
        let mut catalog = Catalog::default();
        let summary = self.read_more(&mut catalog, sink)?;
        sink.finish(&catalog)?;
        Ok(summary)
    }

    /// Adds the trace to a catalog and a sink that may have had others, and does not finish it.
    #[doc(hidden)]
    pub fn read_more(self, catalog: &mut Catalog, sink: &mut dyn Sink) -> Result<Summary, Error> {
        let mut unpack = Unpack::default();
        (unpack.window, unpack.look_ahead, unpack.follows) = (self.window, self.look_ahead, self.follows);
        unpack.gaps = self.gaps;
        if let Some(window) = &mut unpack.window {
            window.with_heaps = sink.wants_earlier_events().then(Default::default);
        }
        let mut feed = Feed {
            catalog,
            sink,
            resolver: self.resolver,
            streams: HashMap::new(),
            merger: Merger::new(self.order),
            open_calls: 0,
            made_up: 0,
            problems: 0,
            has_unknown_events: false,
            summary: Summary::default(),
            spare: None,
            decoder: Decoder::default(),
            streams_seen: 0,
        };
        let cores = self.cores.unwrap_or_else(cores);
        if cores == 1 {
            unpack.run(self.input, &mut feed)?;
        } else {
            std::thread::scope(|scope| {
                let decoders = Some(cores / CORES_PER_DECODER).filter(|&count| count > 1).unwrap_or(0);
                let ((items, queue), (used, spares)) =
                    (mpsc::sync_channel(QUEUE + decoders), mpsc::channel());
                let mut ahead = Queue { items, spares, decoders: Workers::new(decoders) };
                let unpacking = std::thread::Builder::new()
                    .spawn_scoped(scope, move || unpack.run(self.input, &mut ahead))?;
                for item in queue {
                    feed.take(item.unwrap_or_else(Ticket::wait))?;
                    // The other thread may have ended, and then needs no more batches.
                    feed.spare.take().map(|batch| used.send(batch));
                }
                unpacking.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })?;
        }
        if let Some(more @ 1..) = feed.problems.checked_sub(MAX_PROBLEMS) {
            feed.catalog
                .add_problem(ProcessId::NONE, format!("The trace has {more} more problems like these."));
        }
        Ok(Summary { has_problems: feed.catalog.has_problems(), ..feed.summary })
    }
}

/// An item, or else the ticket for one.
type Queued = Result<Item, Ticket<Item>>;

struct Queue {
    items: SyncSender<Queued>,
    spares: Receiver<Batch>,
    decoders: Workers<Decoder>,
}

impl Queue {
    fn send(&self, item: Queued) -> Result<(), Error> {
        self.items.send(item).map_err(|_| Error::state("the reader has stopped"))
    }
}

impl Consumer for Queue {
    fn take(&mut self, item: Item) -> Result<(), Error> {
        self.send(Ok(item))
    }

    fn take_packed(&mut self, packed: Packed) -> Result<(), Error> {
        let batch = self.spares.try_recv().unwrap_or_default();
        let ticket = self.decoders.submit(|decoder| decode(decoder, packed, batch));
        self.send(Err(ticket))
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct ThreadState {
    position: u64,
    depth: u64,
    last_time: u64,
}

#[derive(Debug, Default)]
struct StreamState {
    linker: Linker,
    threads: HashMap<u32, ThreadState>,
    /// The processes whose end it has not told.
    unended: BTreeSet<ProcessId>,
    /// Counts the streams of all files, from 1.
    serial: u32,
}

struct Feed<'a> {
    catalog: &'a mut Catalog,
    sink: &'a mut dyn Sink,
    resolver: Option<Box<dyn Resolver>>,
    streams: HashMap<u32, StreamState>,
    merger: Merger,
    open_calls: u64,
    /// Entries and events that stand in for missing ones. They cost memory and time, and no input.
    made_up: u64,
    problems: usize,
    has_unknown_events: bool,
    summary: Summary,
    spare: Option<Batch>,
    decoder: Decoder,
    streams_seen: u32,
}

impl Consumer for Feed<'_> {
    fn take(&mut self, item: Item) -> Result<(), Error> {
        match item {
            Item::Problem(text) => self.problem(ProcessId::NONE, text),
            Item::Lull => self.sink.watermark(self.catalog, ProcessId::NONE, 0)?,
            Item::Sibling(sibling) => self.merger.expect(self.catalog, sibling),
            Item::Definitions { stream, definitions } => {
                let StreamState { linker, unended, .. } = self.streams.entry(stream).or_default();
                for (id, definition) in definitions {
                    let ending = if let Definition::Process(process) = &definition {
                        Some(process.ending)
                    } else {
                        None
                    };
                    let local = self.merger.define(
                        self.catalog,
                        &mut self.resolver,
                        (stream, linker),
                        id,
                        definition,
                    );
                    match ending {
                        Some(Ending::Unknown) => _ = unended.insert(ProcessId(local)),
                        Some(_) => _ = unended.remove(&ProcessId(local)),
                        None => {}
                    }
                }
            }
            Item::Events { stream, bytes, head, highest_code, mut batch } => {
                let has_records = batch.has_records();
                let thread = self.events(stream, bytes.start, &head, highest_code, &mut batch)?;
                let process = self.catalog.process(self.catalog.thread(thread).process);
                let flags = Chunk::IS_IN_CALL * u8::from(head.depth + head.depth_after > 0)
                    + Chunk::MAY_CHANGE_HEAP * u8::from(has_records && process.has_allocations);
                self.list(stream, bytes, thread, (head.first_time, head.last_time), flags);
                self.spare = Some(batch);
            }
            Item::Watermark { stream, bytes, process, time_ns } => {
                self.list(stream, bytes, ThreadId::NONE, (time_ns, time_ns), Chunk::IS_WATERMARK);
                let process = self.streams.entry(stream).or_default().linker.local(Table::Process, process);
                self.merger.watermark(self.catalog, self.sink, stream, ProcessId(process), time_ns)?;
            }
            Item::StreamEnd(stream) => {
                self.merger.end_stream(self.catalog, self.sink, stream)?;
                self.end_stream(stream, true);
            }
            Item::FileEnd { is_marked } => {
                self.merger.end_file(self.catalog, self.sink)?;
                let mut streams: Vec<u32> = self.streams.keys().copied().collect();
                streams.sort_unstable();
                streams.into_iter().for_each(|stream| self.end_stream(stream, is_marked));
            }
        }
        Ok(())
    }

    fn take_packed(&mut self, packed: Packed) -> Result<(), Error> {
        let item = decode(&mut self.decoder, packed, self.spare.take().unwrap_or_default());
        self.take(item)
    }
}

impl Feed<'_> {
    fn list(&mut self, stream: u32, bytes: Range<u64>, thread: ThreadId, times: (u64, u64), flags: u8) {
        let serial = &mut self.streams.entry(stream).or_default().serial;
        if *serial == 0 {
            self.streams_seen += 1;
            *serial = self.streams_seen;
        }
        self.sink.chunk(Chunk { bytes, stream: *serial, thread, first_ns: times.0, last_ns: times.1, flags });
    }

    fn problem(&mut self, process: ProcessId, text: impl Into<String>) {
        self.problems += 1;
        if self.problems <= MAX_PROBLEMS {
            self.catalog.add_problem(process, text);
        }
    }

    /// `is_expected` is false where the missing end of the file has been reported already.
    fn end_stream(&mut self, stream: u32, is_expected: bool) {
        let Some(stream) = self.streams.remove(&stream) else { return };
        if stream.linker.missed {
            self.problem(
                ProcessId::NONE,
                "Some definitions are missing from the trace, so some names are unknown.",
            );
        }
        for id in stream.unended.into_iter().filter(|_| is_expected) {
            let pid = self.catalog.process(id).pid;
            self.problem(id, format!("The end of process {pid} is missing from the trace."));
        }
    }

    /// Gives the catalog's id for the thread.
    fn events(
        &mut self,
        stream: u32,
        offset: u64,
        head: &Head,
        highest_code: u32,
        batch: &mut Batch,
    ) -> Result<ThreadId, Error> {
        let revision = self.catalog.revision();
        let StreamState { linker, threads, .. } = self.streams.entry(stream).or_default();
        let (catalog, state) = (&mut *self.catalog, threads.entry(head.thread).or_default());
        let is_continued = (state.position, state.depth) == (head.position, head.depth);
        let repairs = if is_continued { 0 } else { state.depth + head.depth };
        self.open_calls = self.open_calls - state.depth + head.depth_after;
        if self.open_calls.max(head.depth) > limits::OPEN_CALLS {
            let why = format!("more than {} calls are open at once at offset {offset}", limits::OPEN_CALLS);
            return Err(Error::new(ErrorKind::Format, why));
        }
        // Leaves room for a flight recording that starts in the deepest stack allowed.
        let allowance = 4 * limits::OPEN_CALLS + limits::NAMES_PER_BYTE * offset;
        let refuse =
            || Error::new(ErrorKind::Format, format!("too much is missing before offset {offset} to go on"));

        batch.thread = ThreadId(linker.local_or_blank(catalog, Table::Thread, head.thread));
        if highest_code >= code::CALL && !linker.keeps_methods_up_to(code::method(highest_code)) {
            for code in batch.codes.iter_mut().filter(|code| **code >= code::CALL) {
                *code = code::call(
                    linker.local_or_blank(catalog, Table::Method, code::method(*code)),
                    *code & 1 == 1,
                );
                if (catalog.revision() - revision) as u64 * 256 > allowance {
                    return Err(refuse());
                }
            }
        }
        let mut words = &mut batch.words[..];
        while let Some(&mut header) = words.split_off_first_mut() {
            let fields = words.split_off_mut(..(header >> 8) as usize).unwrap_or_default();
            if !linker.relink_record(header as u8, fields)
                && !std::mem::replace(&mut self.has_unknown_events, true)
            {
                let text = "The trace has kinds of event that this version of ringtrace passes over.";
                catalog.add_problem(ProcessId::NONE, text);
            }
        }
        // Samples come through several rings, so only a real thread's times are in order.
        let floor = if head.thread == 0 { 0 } else { state.last_time };
        batch.times.iter_mut().take_while(|time| **time < floor).for_each(|time| *time = floor);

        let mut open_methods = || -> Vec<MethodId> {
            head.open.iter().map(|&id| MethodId(linker.local_or_blank(catalog, Table::Method, id))).collect()
        };
        self.merger.learn_methods(stream, batch.thread, &mut open_methods);
        let open = if is_continued { Vec::new() } else { open_methods() };
        self.made_up += repairs + (catalog.revision() - revision) as u64 * 256;
        if self.made_up > allowance {
            return Err(refuse());
        }
        if !is_continued {
            let leaves = (0..state.depth).map(|_| (floor, Event::Leave(Exit::Unseen)));
            let methods = (open.len() as u64..head.depth).map(|_| MethodId::NONE).chain(open);
            let resumes = methods.map(|method| (head.previous_time.max(floor), Event::Resume(method)));
            let (mut events, mut repair) = (leaves.chain(resumes).peekable(), Batch::default());
            while events.peek().is_some() {
                repair.reset(batch.thread);
                events.by_ref().take(BATCH_EVENTS).for_each(|(time, event)| repair.push(time, &event));
                self.merger.events(catalog, self.sink, stream, &mut repair)?;
            }
        }
        *state = ThreadState {
            position: head.position + head.count,
            depth: head.depth_after,
            last_time: head.last_time.max(floor),
        };
        let thread = batch.thread;
        if !batch.is_empty() {
            self.summary.count(batch);
            self.merger.events(catalog, self.sink, stream, batch)?;
        }
        Ok(thread)
    }
}
