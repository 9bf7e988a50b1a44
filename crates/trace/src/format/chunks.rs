//! The file header and the frame around each chunk.
//!
//! ```text
//! header  0 magic[8]  8 version u32  12 writer u64  20 crc u32
//! chunk   0 sync[4]   4 kind u32     8 stream u32   12 number u32
//!        16 length u32  20 crc of payload u32  24 crc of these 24 bytes u32  28 payload
//! ```

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(super) const MAGIC: [u8; 8] = *b"\x89RTRACE\n";
pub(super) const SYNC: [u8; 4] = *b"\x89RTc";
pub(super) const VERSION: u32 = 1;
pub(super) const HEADER_SIZE: usize = 24;
pub(super) const FRAME_SIZE: usize = 28;
const BUFFER_SIZE: usize = 256 << 10;

/// What a chunk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Definitions = 1,
    Events = 2,
    Watermark = 3,
    StreamEnd = 4,
    FileEnd = 5,
}

impl Kind {
    pub(super) fn from_number(number: u32) -> Option<Self> {
        let kinds = [Self::Definitions, Self::Events, Self::Watermark, Self::StreamEnd, Self::FileEnd];
        kinds.into_iter().find(|&kind| kind as u32 == number)
    }
}

/// Whether a file that starts with these bytes is an `.rtrace`.
pub fn is_rtrace(first_bytes: &[u8]) -> bool {
    first_bytes.starts_with(&MAGIC)
}

fn field(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Whether the `size` bytes at the front end in the checksum of the rest.
fn is_sealed(bytes: &[u8], size: usize) -> bool {
    field(bytes, size - 4).is_some_and(|crc| crc == crc32fast::hash(&bytes[..size - 4]))
}

fn seal(out: &mut Vec<u8>, start: usize) {
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
}

/// The version in the file header at the front of `bytes`, if there is a sound one.
pub(super) fn version_of(bytes: &[u8]) -> Option<u32> {
    field(bytes, 8).filter(|_| is_rtrace(bytes) && is_sealed(bytes, HEADER_SIZE))
}

/// The process that wrote the file which starts with `bytes`.
pub fn writer_of(bytes: &[u8]) -> Option<u64> {
    version_of(bytes)?;
    Some(u64::from_le_bytes(*bytes[12..].first_chunk()?))
}

/// What precedes a chunk's payload.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub(super) kind: u32,
    pub(super) stream: u32,
    pub(super) number: u32,
    pub(super) length: usize,
    pub(super) crc: u32,
}

impl Frame {
    /// The frame at the front of `bytes`, if there is a sound one.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        (bytes.starts_with(&SYNC) && is_sealed(bytes, FRAME_SIZE)).then_some(())?;
        let [kind, stream, number, length, crc] = [4, 8, 12, 16, 20].map(|at| field(bytes, at));
        Some(Self { kind: kind?, stream: stream?, number: number?, length: length? as usize, crc: crc? })
    }
}

struct Framer {
    out: Box<dyn Write + Send>,
    /// What messages call it.
    name: String,
    buffer: Vec<u8>,
    chunks: u32,
    streams: u32,
    /// Nothing is written after a failure, which may have left half a chunk.
    failure: Option<(io::ErrorKind, String)>,
}

impl Framer {
    fn flush(&mut self) -> io::Result<()> {
        if self.failure.is_none()
            && let Err(error) = self.out.write_all(&self.buffer).and_then(|()| self.out.flush())
        {
            self.failure = Some((error.kind(), format!("cannot write {}: {error}", self.name)));
        }
        self.buffer.clear();
        self.failure.clone().map_or(Ok(()), |(kind, message)| Err(io::Error::new(kind, message)))
    }
}

/// An `.rtrace` being written, which the drains of several processes may share.
#[derive(Clone)]
pub struct TraceFile(Arc<Mutex<Framer>>);

impl TraceFile {
    /// `writer` identifies the writing process, or is 0.
    pub fn new(out: impl Write + Send + 'static, name: impl ToString, writer: u64) -> Self {
        let mut buffer = [&MAGIC[..], &VERSION.to_le_bytes(), &writer.to_le_bytes()].concat();
        seal(&mut buffer, 0);
        let (out, name) = (Box::new(out), name.to_string());
        Self(Arc::new(Mutex::new(Framer { out, name, buffer, chunks: 0, streams: 0, failure: None })))
    }

    fn lock(&self) -> MutexGuard<'_, Framer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn new_stream(&self) -> u32 {
        let mut framer = self.lock();
        framer.streams += 1;
        framer.streams
    }

    pub(super) fn write(&self, kind: Kind, stream: u32, payload: &[u8]) -> io::Result<()> {
        let crc = crc32fast::hash(payload);
        let framer = &mut *self.lock();
        let start = framer.buffer.len();
        framer.buffer.extend(SYNC);
        for field in [kind as u32, stream, framer.chunks, payload.len() as u32, crc] {
            framer.buffer.extend(field.to_le_bytes());
        }
        seal(&mut framer.buffer, start);
        framer.buffer.extend_from_slice(payload);
        framer.chunks = framer.chunks.wrapping_add(1);
        if framer.buffer.len() >= BUFFER_SIZE || framer.failure.is_some() { framer.flush() } else { Ok(()) }
    }

    pub(crate) fn flush(&self) -> io::Result<()> {
        self.lock().flush()
    }

    /// Writes the end marker.
    pub fn end(&self) -> io::Result<()> {
        self.write(Kind::FileEnd, 0, &[]).and_then(|()| self.flush())
    }
}
