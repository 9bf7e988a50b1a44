//! The flight recorder: keeps the latest chunks in memory, and writes them when asked.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ringtrace_trace::format::{BATCH_EVENTS, Encoder, Kind, Stream, TraceFile, watermark_payload};
use ringtrace_trace::{Batch, Catalog, ProcessId, Sink};

use crate::sys::output::{DEFAULT_OUTPUT, create_numbered, is_special};

/// Slow calls cause a snapshot no more often than this.
const AUTOMATIC_INTERVAL: Duration = Duration::from_secs(1);
/// What a chunk costs beyond its payload, in a file and in memory.
const CHUNK_OVERHEAD: usize = 48;

struct Chunk {
    kind: Kind,
    payload: Box<[u8]>,
    events: u64,
    dropped: u64,
}

pub(crate) struct Flight {
    limit: usize,
    size: usize,
    chunks: VecDeque<Chunk>,
    encoder: Encoder,
    /// Events that newer ones have pushed out.
    overwritten: u64,
    /// Where the last of the flight goes, and whether it has that file to itself.
    file: TraceFile,
    ends_file: bool,
    /// Snapshots are named after this.
    output: PathBuf,
    /// While a slow call waits for its snapshot, the bytes that have been kept since.
    after_slow_call: Option<usize>,
    last_slow_call: Option<Instant>,
}

impl Flight {
    pub(crate) fn new(limit: u64, file: TraceFile, ends_file: bool, output: &Path) -> Self {
        // The program may change its folder before a snapshot is due.
        let output = std::path::absolute(output).unwrap_or_else(|_| output.into());
        let (size, chunks, encoder, overwritten, after_slow_call, last_slow_call) = Default::default();
        let limit = limit as usize;
        Self {
            limit,
            size,
            chunks,
            encoder,
            overwritten,
            file,
            ends_file,
            output,
            after_slow_call,
            last_slow_call,
        }
    }

    /// Batches must be small against the limit, since they are let go of whole.
    pub(super) fn batch_events(&self) -> usize {
        (self.limit / 32).min(BATCH_EVENTS)
    }

    pub(super) fn keep_events(&mut self, batch: &Batch) {
        let ((events, dropped), payload) = (batch.tally(), self.encoder.encode(batch).into());
        let chunk = Chunk { kind: Kind::Events, payload, events, dropped };
        self.after_slow_call.iter_mut().for_each(|size| *size += chunk.payload.len() + CHUNK_OVERHEAD);
        self.keep(chunk);
    }

    /// Says that the latest events hold a slow call. Its snapshot waits for the end of the round, so
    /// that it shows what the other threads were doing.
    pub(super) fn note_slow_call(&mut self) {
        if self.last_slow_call.is_none_or(|last| last.elapsed() >= AUTOMATIC_INTERVAL) {
            self.last_slow_call = Some(Instant::now());
            self.after_slow_call.get_or_insert(0);
        }
    }

    pub(super) fn has_slow_call(&self) -> bool {
        self.after_slow_call.is_some()
    }

    /// Whether a backlog is pushing the slow call out, so that its snapshot cannot wait.
    pub(super) fn is_losing_slow_call(&self) -> bool {
        self.after_slow_call.is_some_and(|size| size > self.limit / 4)
    }

    pub(super) fn keep_watermark(&mut self, process: ProcessId, time_ns: u64) {
        // One says all that several in a row do, and an idle program must not push out its events.
        if let Some(earlier) = self.chunks.pop_back_if(|chunk| chunk.kind == Kind::Watermark) {
            self.size -= earlier.payload.len() + CHUNK_OVERHEAD;
        }
        self.keep(Chunk {
            kind: Kind::Watermark,
            payload: watermark_payload(process, time_ns).into(),
            events: 0,
            dropped: 0,
        });
    }

    fn keep(&mut self, chunk: Chunk) {
        self.size += chunk.payload.len() + CHUNK_OVERHEAD;
        self.chunks.push_back(chunk);
        while self.size > self.limit
            && self.chunks.len() > 2
            && let Some(oldest) = self.chunks.pop_front()
        {
            self.size -= oldest.payload.len() + CHUNK_OVERHEAD;
            self.overwritten += oldest.events + oldest.dropped;
        }
    }

    fn write(&mut self, mut catalog: Catalog, file: TraceFile, ends_file: bool) -> io::Result<()> {
        if self.overwritten > 0 {
            let text = format!(
                "This is the latest part of a flight recording; {} earlier events were overwritten.",
                self.overwritten
            );
            let process = catalog.processes().next().map_or(ProcessId::NONE, |(id, _)| id);
            catalog.add_advice(process, text);
        }
        let mut stream = Stream::new(file);
        self.chunks.iter().try_for_each(|chunk| stream.write(&catalog, chunk.kind, &chunk.payload))?;
        // A thread that has long been waiting has no chunk left, but its calls are still open.
        let mut empty = Batch::default();
        for thread in self.encoder.busy_threads() {
            empty.reset(thread);
            stream.write(&catalog, Kind::Events, self.encoder.encode(&empty))?;
        }
        stream.end(&catalog, ends_file)
    }

    /// A snapshot that nobody waits for, so its name or its failure is printed.
    pub(super) fn announced_snapshot(&mut self, catalog: Catalog) {
        self.after_slow_call = None;
        match self.snapshot(catalog, None) {
            Ok(path) => crate::sys::warn(format_args!("wrote the snapshot {}", path.display())),
            Err(error) => crate::sys::warn(error),
        }
    }

    /// Writes what it has to `path`, or to a new file beside the output.
    pub(super) fn snapshot(&mut self, catalog: Catalog, path: Option<PathBuf>) -> io::Result<PathBuf> {
        let beside = if is_special(&self.output) { Path::new(DEFAULT_OUTPUT) } else { &self.output };
        let (path, file) = match path {
            Some(path) => (path.clone(), File::create(path)),
            None => create_numbered(|number| format!("snapshot-{number}"), beside),
        };
        let file = file.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
        })?;
        self.write(catalog, TraceFile::new(file, path.display(), 0), true).map(|()| path)
    }
}

/// As a plain sink, it is written only at the end.
impl Sink for Flight {
    fn events(&mut self, _: &Catalog, batch: &Batch) -> io::Result<()> {
        self.keep_events(batch);
        Ok(())
    }

    fn watermark(&mut self, _: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.keep_watermark(process, time_ns);
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.write(catalog.clone(), self.file.clone(), self.ends_file)
    }
}
