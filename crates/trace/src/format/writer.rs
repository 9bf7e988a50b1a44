//! Writes a catalog and its batches as chunks.

use std::io::{self, Write};

use super::chunks::{Kind, TraceFile};
use super::events::Encoder;
use super::limits;
use super::planes::{Effort, put_plane};
use crate::model::wire::put_varint;
use crate::{Batch, Catalog, ProcessId, Sink};

/// Definitions go in chunks of about this many bytes.
const DEFINITIONS_SIZE: usize = 1 << 20;

/// The chunks in a file that share one space of ids.
pub struct Stream {
    file: TraceFile,
    id: u32,
    /// How many of the catalog's changes are written.
    revision: usize,
}

impl Stream {
    /// Begins a stream in `file`.
    pub fn new(file: TraceFile) -> Self {
        Self { id: file.new_stream(), file, revision: 0 }
    }

    /// Writes a chunk, after whatever the catalog has gained.
    pub fn write(&mut self, catalog: &Catalog, kind: Kind, payload: &[u8]) -> io::Result<()> {
        let mut changes = catalog.changes_since(self.revision).peekable();
        self.revision = catalog.revision();
        while changes.peek().is_some() {
            let (mut plane, mut cost) = (Vec::new(), 0);
            while let Some((id, definition)) = changes.next_if(|_| plane.len() < DEFINITIONS_SIZE) {
                let start = plane.len();
                definition.encode(id, &mut plane);
                cost += limits::cost(definition.table(), plane.len() - start);
            }
            let mut packed = Vec::new();
            put_plane(&mut packed, &plane, Effort::Full);
            // A reader would take names that shrink this far for a bomb.
            if cost > packed.len() as u64 * limits::NAMES_PER_BYTE {
                packed.clear();
                put_plane(&mut packed, &plane, Effort::None);
            }
            self.file.write(Kind::Definitions, self.id, &packed)?;
        }
        self.file.write(kind, self.id, payload)
    }

    /// Ends the stream, and the file too unless others share it.
    pub fn end(&mut self, catalog: &Catalog, ends_file: bool) -> io::Result<()> {
        self.write(catalog, Kind::StreamEnd, &[])?;
        if ends_file { self.file.end() } else { self.file.flush() }
    }
}

/// The payload of a watermark chunk.
pub fn watermark_payload(process: ProcessId, time_ns: u64) -> Vec<u8> {
    let mut payload = Vec::new();
    put_varint(&mut payload, process.0.into());
    put_varint(&mut payload, time_ns);
    payload
}

/// A sink that writes an `.rtrace`.
pub struct TraceWriter {
    stream: Stream,
    encoder: Encoder,
    ends_file: bool,
}

impl TraceWriter {
    /// Writes a whole file to `out`.
    pub fn new(out: impl Write + Send + 'static) -> Self {
        Self::in_file(TraceFile::new(out, "the trace", 0), true)
    }

    /// Writes one stream of `file`.
    pub fn in_file(file: TraceFile, ends_file: bool) -> Self {
        Self { stream: Stream::new(file), encoder: Encoder::default(), ends_file }
    }
}

impl Sink for TraceWriter {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        if batch.len() as u64 > limits::EVENTS || batch.words.len() > limits::WORDS {
            return Err(io::Error::other("a batch is too large for one chunk"));
        }
        self.stream.write(catalog, Kind::Events, self.encoder.encode(batch))
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.stream.write(catalog, Kind::Watermark, &watermark_payload(process, time_ns))?;
        self.stream.file.flush()
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.stream.end(catalog, self.ends_file)
    }
}
