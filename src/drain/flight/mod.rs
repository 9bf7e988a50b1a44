//! The flight recorder: keeps the latest chunks in memory, and writes them when asked.
//!
//! Under `record` there is one for the whole tree. Each drain feeds it through a [`Lane`].

mod log;
mod write;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use log::{Content, Items, Log};
use ringtrace_trace::format::{BATCH_EVENTS, Encoder, Kind, TraceFile, watermark_payload};
use ringtrace_trace::{Batch, Catalog, ProcessId, Sink, ThreadId};
pub use write::Part;

use crate::sys::output::{DEFAULT_OUTPUT, create_numbered, is_special};
use crate::sys::warn;

/// Slow calls cause a snapshot no more often than this.
const AUTOMATIC_INTERVAL: Duration = Duration::from_secs(1);

/// A slow call that waits for its snapshot, which should show what the other threads were doing.
enum SlowCall {
    /// The log's total cost when it was kept.
    Waiting(u64),
    /// A backlog was pushing it out, so the snapshot will be of this copy.
    Saved(Items),
}

struct Shared {
    log: Log,
    lanes: u64,
    slow_call: Option<SlowCall>,
    last_slow_call: Option<Instant>,
}

/// A flight recorder. Its clones are the same one.
#[derive(Clone)]
pub struct Flight {
    shared: Arc<Mutex<Shared>>,
    /// Where the last of the flight goes.
    file: TraceFile,
    /// Snapshots are named after this.
    output: Arc<Path>,
}

impl Flight {
    /// Keeps `limit` bytes, for `file` at `output`.
    pub fn new(limit: u64, file: TraceFile, output: &Path) -> Self {
        // The program may change its folder before a snapshot is due.
        let output = std::path::absolute(output).unwrap_or_else(|_| output.into()).into();
        let shared =
            Shared { log: Log::new(limit as usize), lanes: 0, slow_call: None, last_slow_call: None };
        Self { shared: Arc::new(Mutex::new(shared)), file, output }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn lane(&self) -> Lane {
        let mut shared = self.lock();
        shared.lanes += 1;
        let id = shared.lanes;
        shared.log.forgotten.insert(id, Vec::new());
        Lane { flight: self.clone(), id, encoder: Encoder::default() }
    }

    /// As a plain sink, it is written only at the end.
    pub(crate) fn into_sink(self) -> impl Sink {
        self.lane()
    }

    pub(super) fn has_slow_call(&self) -> bool {
        self.lock().slow_call.is_some()
    }

    /// Writes what it has to `path`, or to a new file beside the output. `parts` are those of the drains
    /// that are at work.
    pub fn snapshot(&self, parts: Vec<Part>, path: Option<PathBuf>) -> io::Result<PathBuf> {
        let items = self.lock().log.items.clone();
        self.write_snapshot(&items, parts, path)
    }

    /// A snapshot that nobody waits for, so its name or its failure is printed. It serves a slow call too,
    /// and unless `is_asked` it is only for that.
    pub(super) fn announced_snapshot(&self, parts: Vec<Part>, is_asked: bool) {
        let slow_call = self.lock().slow_call.take();
        let written = match slow_call {
            None if !is_asked => return,
            Some(SlowCall::Saved(items)) => self.write_snapshot(&items, parts, None),
            _ => self.snapshot(parts, None),
        };
        match written {
            Ok(path) => warn(format_args!("wrote the snapshot {}", path.display())),
            Err(error) => warn(error),
        }
    }

    fn write_snapshot(&self, items: &Items, parts: Vec<Part>, path: Option<PathBuf>) -> io::Result<PathBuf> {
        let beside = if is_special(&self.output) { Path::new(DEFAULT_OUTPUT) } else { &self.output };
        let (path, file) = match path {
            Some(path) => (path.clone(), File::create(path)),
            None => create_numbered(|number| format!("snapshot-{number}"), beside),
        };
        let file = file.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
        })?;
        write::write(items, parts, None, &TraceFile::new(file, path.display(), 0)).map(|()| path)
    }

    /// Writes the output, once every drain has finished. `remarks` holds notes of no one process.
    pub fn finish(&self, remarks: Option<&Catalog>) -> io::Result<()> {
        self.announced_snapshot(Vec::new(), false);
        write::write(&self.lock().log.items, Vec::new(), remarks, &self.file)
    }
}

/// One drain's way into a flight recorder.
pub(super) struct Lane {
    flight: Flight,
    id: u64,
    encoder: Encoder,
}

impl Lane {
    /// Batches must be small against the limit, since they are let go of whole.
    pub(super) fn batch_events(&self) -> usize {
        (self.flight.lock().log.limit / 32).min(BATCH_EVENTS)
    }

    pub(super) fn keep_events(&mut self, batch: &Batch) {
        let ((events, dropped), payload) = (batch.tally(), self.encoder.encode(batch).into());
        let Shared { log, slow_call, .. } = &mut *self.flight.lock();
        log.keep(self.id, Content::Chunk { kind: Kind::Events, payload, events: events + dropped });
        if matches!(slow_call, Some(SlowCall::Waiting(since)) if log.total_cost - *since > log.limit as u64 / 4)
        {
            *slow_call = Some(SlowCall::Saved(log.items.clone()));
        }
    }

    pub(super) fn keep_watermark(&self, process: ProcessId, time_ns: u64) {
        let payload = watermark_payload(process, time_ns).into();
        self.flight.lock().log.keep(self.id, Content::Chunk { kind: Kind::Watermark, payload, events: 0 });
    }

    /// Says that the latest events hold a slow call.
    pub(super) fn note_slow_call(&self) {
        let Shared { log, slow_call, last_slow_call, .. } = &mut *self.flight.lock();
        if last_slow_call.is_none_or(|last| last.elapsed() >= AUTOMATIC_INTERVAL) {
            *last_slow_call = Some(Instant::now());
            slow_call.get_or_insert(SlowCall::Waiting(log.total_cost));
        }
    }

    /// Says that no more events of these threads will come.
    pub(super) fn end_threads(&mut self, threads: &[ThreadId]) {
        threads.iter().for_each(|&thread| self.encoder.forget_thread(thread));
        self.flight.lock().log.keep(self.id, Content::ThreadsEnded(threads.into()));
    }

    /// The ended threads whose events have all been pushed out, if there are at least `least`.
    pub(super) fn take_forgotten_threads(&self, least: usize) -> Vec<ThreadId> {
        let Shared { log, slow_call, .. } = &mut *self.flight.lock();
        // A saved copy may still refer to them.
        let threads =
            log.forgotten.get_mut(&self.id).filter(|threads| threads.len() >= least && slow_call.is_none());
        threads.map(std::mem::take).unwrap_or_default()
    }

    fn open_calls(&mut self) -> Vec<Vec<u8>> {
        let mut empty = Batch::default();
        let threads = self.encoder.busy_threads();
        let encode = |thread| {
            empty.reset(thread);
            self.encoder.encode(&empty).to_vec()
        };
        threads.into_iter().map(encode).collect()
    }

    pub(super) fn part(&mut self, catalog: Catalog) -> Part {
        let open_calls = self.open_calls();
        Part { lane: self.id, last_item: self.flight.lock().log.count, catalog, open_calls }
    }

    pub(super) fn end(&mut self, catalog: Catalog) {
        let open_calls = self.open_calls();
        let Shared { log, slow_call, .. } = &mut *self.flight.lock();
        for payload in open_calls {
            log.keep(self.id, Content::Chunk { kind: Kind::Events, payload: payload.into(), events: 0 });
        }
        log.keep(self.id, Content::ProcessEnded(Arc::new(catalog)));
        log.forgotten.remove(&self.id);
        // A saved copy needs the names too, and this drain can give no part any more.
        if let Some(SlowCall::Saved(items)) = slow_call {
            items.queue.extend(log.items.queue.back().cloned());
        }
    }
}

impl Sink for Lane {
    fn events(&mut self, _: &Catalog, batch: &Batch) -> io::Result<()> {
        self.keep_events(batch);
        Ok(())
    }

    fn watermark(&mut self, _: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.keep_watermark(process, time_ns);
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.end(catalog.clone());
        self.flight.finish(None)
    }
}
