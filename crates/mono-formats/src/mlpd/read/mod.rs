//! Reads data versions 13 to 17 into a catalog and a sink.

mod counters;
mod definitions;
mod events;
mod input;
mod names;
mod threads;

use std::io::{self, BufReader, Read};
use std::rc::Rc;

use flate2::bufread::MultiGzDecoder;
use ringtrace_trace::{
    Batch, Catalog, Ending, Error, ErrorKind, Event, Note, Process, ProcessId, Sink, ThreadId,
};

use self::counters::Counters;
use self::events::RecentObjects;
use self::input::{Buffer, Input};
use self::names::Names;
use self::threads::{Life, Threads};
use super::layout::{BEGIN_MARK, END_MARK, FILE_MAGIC};
use super::record::{Fault, Lists, Record};
use crate::counted;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MAX_BATCH: usize = 8192;

/// Whether a file that begins with these bytes is MLPD, or gzip that may hold it.
pub fn is_mlpd(first_bytes: &[u8]) -> bool {
    first_bytes.starts_with(&FILE_MAGIC) || first_bytes.starts_with(&GZIP_MAGIC)
}

/// Adds one file, gzipped or not, to `catalog` as a process, and gives its events to `sink`. Does
/// not call [`Sink::finish`].
///
/// A cut or damaged file is read as far as it is good, and leaves a problem note with the offset.
/// It is an error if no event can be read.
pub fn read_more(mut input: impl Read, catalog: &mut Catalog, sink: &mut dyn Sink) -> Result<(), Error> {
    let mut first = Vec::new();
    input.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut first)?;
    let source = BufReader::new(first.as_slice().chain(input));
    let mut input = Input::new(if first == GZIP_MAGIC {
        Box::new(BufReader::new(MultiGzDecoder::new(source)))
    } else {
        Box::new(source)
    });
    let header = input.header().map_err(|why| Error::new(ErrorKind::Format, why))?;
    let mut next = input.next();
    let start_ns = header.start_ns.or(next.as_ref().map(|(buffer, _)| buffer.head.time)).unwrap_or(0);
    let process = catalog.add_process(Process::with(|process| {
        (process.pid, process.start_ns, process.is_timed) = (header.pid, start_ns, true);
        process.start_unix_ns = header.start_unix_ms.saturating_mul(1_000_000);
        process.options.clone_from(&header.description);
        process.runtime = format!("Mono (MLPD {}, {})", header.version, header.platform);
    }));
    let mut reading = Reading::new(Names::new(catalog, input, header), sink, process);
    let mut lists = Lists::default();
    while let Some((buffer, is_searched)) = next {
        reading.names.unsearched = (!is_searched).then(|| Rc::clone(&buffer));
        reading.buffer(&buffer, &mut lists)?;
        next = reading.names.input.next();
    }
    reading.finish()
}

struct Reading<'a> {
    names: Names<'a>,
    sink: &'a mut dyn Sink,
    process: ProcessId,
    threads: Threads,
    counters: Counters,
    recent: RecentObjects,
    /// The file's id of the thread that `batch` is for.
    thread_key: u64,
    /// That thread; `None` until it has an event, so that the profiler's own need not show.
    life: Option<usize>,
    batch: Batch,
    threadless: Batch,
    latest_time: u64,
    watermark: u64,
    has_events: bool,
    has_calls: bool,
    unmatched_leaves: u64,
    unmatched_enters: u64,
    damaged_buffers: u64,
    first_fault: Option<String>,
    /// The thread that started the runtime, until it ends. Mono ends every thread as it shuts down,
    /// which is the only sign that its file is whole.
    main_thread: Option<u64>,
    /// For a file of ours: whether the end mark is still to come.
    awaits_end: Option<bool>,
    lost_events: u64,
}

impl<'a> Reading<'a> {
    fn new(names: Names<'a>, sink: &'a mut dyn Sink, process: ProcessId) -> Self {
        Self {
            latest_time: names.catalog.process(process).start_ns,
            names,
            sink,
            process,
            threads: Threads::new(process),
            counters: Counters::default(),
            recent: RecentObjects::default(),
            thread_key: 0,
            life: None,
            batch: Batch::default(),
            threadless: Batch::default(),
            watermark: 0,
            has_events: false,
            has_calls: false,
            unmatched_leaves: 0,
            unmatched_enters: 0,
            damaged_buffers: 0,
            first_fault: None,
            main_thread: None,
            awaits_end: None,
            lost_events: 0,
        }
    }

    fn buffer(&mut self, buffer: &Buffer, lists: &mut Lists) -> io::Result<()> {
        if buffer.bytes.is_empty() && buffer.head.method == BEGIN_MARK {
            self.awaits_end = Some(true);
        } else if buffer.bytes.is_empty() && buffer.head.method == END_MARK {
            (self.awaits_end, self.lost_events) = (Some(false), buffer.head.pointer);
            self.latest_time = self.latest_time.max(buffer.head.time);
        }
        self.switch_to(buffer.head.thread & self.names.header.mask)?;
        let mut decoder = buffer.decoder(&self.names.header);
        let end = buffer.offset + buffer.bytes.len() as u64;
        while decoder.remaining() > 0 {
            self.names.offset = end - decoder.remaining() as u64;
            match decoder.record(lists) {
                Ok(Record::Enter { method }) => self.enter(decoder.head.time, method)?,
                Ok(Record::Leave { method, exit }) => self.leave(decoder.head.time, method, exit)?,
                Ok(record) => self.other(decoder.head.time, record, lists)?,
                Err(Fault::Overrun | Fault::LongList) if buffer.is_cut => break,
                Err(fault) => {
                    self.damaged_buffers += 1;
                    let offset = self.names.offset;
                    self.first_fault.get_or_insert_with(|| format!("the event at offset {offset} {fault}"));
                    break;
                }
            }
        }
        Ok(())
    }

    /// Delivers what was gathered, and directs further events to the thread `key`.
    fn switch_to(&mut self, key: u64) -> io::Result<()> {
        self.flush()?;
        (self.thread_key, self.life) = (key, None);
        Ok(())
    }

    #[inline]
    fn life_index(&mut self) -> usize {
        *self.life.get_or_insert_with(|| {
            let life = self.threads.current(self.names.catalog, self.thread_key, false);
            self.batch.reset(self.threads.lives[life].id);
            life
        })
    }

    #[inline]
    fn life(&mut self) -> &mut Life {
        let life = self.life_index();
        &mut self.threads.lives[life]
    }

    #[inline(always)]
    fn push(&mut self, time: u64, event: &Event<'_>) -> io::Result<()> {
        let life = self.life();
        life.time = life.time.max(time);
        let time = life.time;
        self.batch.push(time, event);
        if self.batch.len() >= MAX_BATCH { self.flush() } else { Ok(()) }
    }

    fn push_threadless(&mut self, time: u64, event: &Event<'_>) -> io::Result<()> {
        let goes_back = self.threadless.time_range().is_some_and(|(_, last)| time < last);
        if goes_back || self.threadless.len() >= MAX_BATCH {
            self.flush()?;
        }
        self.threadless.push(time, event);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let thread = self.batch.thread();
        for (batch, thread) in [(&mut self.threadless, ThreadId::NONE), (&mut self.batch, thread)] {
            if let Some((_, last)) = batch.time_range() {
                (self.latest_time, self.has_events) = (self.latest_time.max(last), true);
                self.sink.events(self.names.catalog, batch)?;
                batch.reset(thread);
            }
        }
        Ok(())
    }

    fn watermark(&mut self, time: u64) -> io::Result<()> {
        if time <= self.watermark {
            return Ok(());
        }
        self.watermark = time;
        self.flush()?;
        self.sink.watermark(self.names.catalog, self.process, time)
    }

    fn finish(mut self) -> Result<(), Error> {
        self.flush()?;
        let damage = self.names.input.damage.take();
        if let Some(why) = self.first_fault.as_ref().or(damage.as_ref()).filter(|_| !self.has_events) {
            return Err(Error::new(ErrorKind::Format, why));
        }
        let lacks_end = self.awaits_end.unwrap_or(self.main_thread.is_some() || !self.has_events);
        let ending = if damage.is_some() || lacks_end { Ending::Unknown } else { Ending::Gone };
        let problems = self.problems(damage, lacks_end);
        let (catalog, process) = (self.names.catalog, self.process);
        problems.into_iter().for_each(|text| catalog.add_problem(process, text));
        if self.unmatched_leaves + self.unmatched_enters > 0 {
            catalog.add_note(Note::with(|note| {
                note.process = process;
                note.text = format!(
                    "The MLPD file has {} without an enter, now ignored, and {} without a leave, now closed \
                     with the caller. Mono's log profiler writes these when an exception unwinds precompiled code.",
                    counted(self.unmatched_leaves, "leave"),
                    counted(self.unmatched_enters, "enter"),
                );
            }));
        }
        self.threads.finish(catalog);
        catalog
            .update_process(process, |process| (process.end_ns, process.ending) = (self.latest_time, ending));
        Ok(self.sink.watermark(catalog, process, self.latest_time.max(self.watermark).saturating_add(1))?)
    }

    fn problems(&self, damage: Option<String>, lacks_end: bool) -> Vec<String> {
        let mut problems = Vec::new();
        if let Some(fault) = &self.first_fault {
            let buffers = counted(self.damaged_buffers, "buffer");
            problems.push(format!("The MLPD file is damaged: {fault}. The rest of {buffers} is skipped."));
        }
        match damage {
            Some(why) => problems.push(format!("The MLPD data ends early: {why}.")),
            None if lacks_end => problems.push(
                "The MLPD file is cut short: it ends before the program does. The program was killed, crashed \
                 or is still running."
                    .into(),
            ),
            None => {}
        }
        if let Some((what, key, offset)) = self.names.undefined.first {
            problems.push(format!(
                "The MLPD file uses {} that it does not define; the first is {what} {key:#x}, at offset {offset}.",
                counted(self.names.undefined.count, "id")
            ));
        }
        if self.lost_events > 0 {
            problems.push(format!(
                "The recording behind the MLPD file lost {}.",
                counted(self.lost_events, "event")
            ));
        }
        problems
    }
}
