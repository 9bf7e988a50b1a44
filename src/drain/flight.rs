//! The flight recorder: keeps the latest chunks in memory, and writes them when asked.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::format::{BATCH_EVENTS, Encoder, Kind, Stream, TraceFile, watermark_payload};
use crate::session::output::numbered;
use crate::{Batch, Catalog, Note, ProcessId, Sink};

/// Slow calls cause a snapshot no more often than this.
pub(super) const AUTOMATIC_INTERVAL: Duration = Duration::from_secs(1);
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
}

impl Flight {
    pub(crate) fn new(limit: u64, file: TraceFile, ends_file: bool, output: &Path) -> Self {
        // The program may change its folder before a snapshot is due.
        let output = std::path::absolute(output).unwrap_or_else(|_| output.into());
        let (chunks, encoder) = Default::default();
        Self { limit: limit as usize, size: 0, chunks, encoder, overwritten: 0, file, ends_file, output }
    }

    /// Batches must be small against the limit, since they are let go of whole.
    pub(super) fn batch_events(&self) -> usize {
        (self.limit / 32).min(BATCH_EVENTS)
    }

    pub(super) fn keep_events(&mut self, batch: &Batch) {
        let ((events, dropped), payload) = (batch.tally(), self.encoder.encode(batch).into());
        self.keep(Chunk { kind: Kind::Events, payload, events, dropped });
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
            catalog.add_note(Note { process, is_problem: false, text });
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

    /// Writes what it has to `path`, or to a new file beside the output.
    pub(super) fn snapshot(&mut self, catalog: Catalog, path: Option<PathBuf>) -> io::Result<PathBuf> {
        let is_special = self.output.metadata().is_ok_and(|output| !output.is_file());
        let beside = if is_special { Path::new("trace.rtrace") } else { &self.output };
        let (path, file) = match path {
            Some(path) => (path.clone(), File::create(path)),
            None => numbered(|number| format!("snapshot-{number}"), beside),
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
