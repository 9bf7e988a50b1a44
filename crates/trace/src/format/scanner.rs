//! Finds the sound headers and chunks in a stream of bytes, and says what lies between them.

use std::collections::VecDeque;
use std::io::{self, Read};

use super::chunks::{self, FRAME_SIZE, Frame, HEADER_SIZE, MAGIC, SYNC, VERSION};
use super::excerpt::Gap;
use super::limits;
use crate::{Error, ErrorKind};

const READ_SIZE: usize = 256 << 10;
/// Input with nothing sound this far in is not a trace.
const MAX_LEADING_JUNK: u64 = 4 << 20;
/// After checksumming this much in vain, a bad payload is passed over instead of searched.
const MAX_WASTED: u64 = 256 << 20;

pub(super) enum Found<'a> {
    /// A file begins.
    Header,
    Chunk {
        frame: Frame,
        offset: u64,
        payload: &'a [u8],
    },
    /// These bytes are not part of anything sound.
    Damage(std::ops::Range<u64>),
    /// The input ends with these bytes, which are not a whole chunk.
    Stub(std::ops::Range<u64>),
    /// So many sound chunks were left out of an excerpt.
    Gap(u32),
    /// The input has nothing more for now.
    Lull,
}

pub(super) struct Scanner<R> {
    input: R,
    buffer: Vec<u8>,
    /// The bytes of `buffer` that are read and not yet scanned.
    start: usize,
    end: usize,
    /// The place of `start` in the input.
    offset: u64,
    has_found: bool,
    wasted: u64,
    /// Whether the input is still being written, and says so by `WouldBlock`.
    pub(super) follows: bool,
    /// What the input lacks of its file, from here on. Offsets are those of the file.
    pub(super) gaps: VecDeque<Gap>,
}

impl<R: Read> Scanner<R> {
    pub(super) fn new(input: R) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            offset: 0,
            has_found: false,
            wasted: 0,
            follows: false,
            gaps: VecDeque::new(),
        }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// The next `count` bytes, or all that are left. `None` if they have not come yet.
    fn peek(&mut self, count: usize) -> io::Result<Option<&[u8]>> {
        if self.end - self.start < count && self.start + count > self.buffer.len() {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            self.buffer.resize(self.buffer.len().max(count * 2).max(READ_SIZE), 0);
        }
        while self.end - self.start < count {
            match self.input.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(read) => self.end += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && self.follows => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        Ok(Some(&self.buffer[self.start..self.end.min(self.start + count)]))
    }

    fn skip(&mut self, count: usize) {
        self.start += count;
        self.offset += count as u64;
    }

    pub(super) fn next(&mut self) -> Result<Option<Found<'_>>, Error> {
        let from = self.offset;
        if let Some(gap) = self.gaps.pop_front_if(|gap| gap.bytes.start <= from) {
            self.offset = self.offset.saturating_add(gap.bytes.end - gap.bytes.start);
            return Ok(Some(Found::Gap(gap.chunks)));
        }
        let (frame, size) = loop {
            let Some(front) = self.peek(FRAME_SIZE)? else { return Ok(Some(Found::Lull)) };
            if front.is_empty() {
                return self.at_end(from);
            }
            let (version, frame) = (chunks::version_of(front), Frame::parse(front));
            self.has_found |= front.starts_with(&MAGIC) || frame.is_some();
            if let Some(version) = version.filter(|&version| version != VERSION) {
                let why = format!(
                    "the trace has format version {version}, and this ringtrace reads version {VERSION}: upgrade it"
                );
                return Err(Error::new(ErrorKind::Format, why));
            } else if version.is_some() {
                break (None, HEADER_SIZE);
            }
            let mut junk = 1;
            if let Some(frame) = frame.filter(|frame| frame.length <= limits::PAYLOAD) {
                let Some(chunk) = self.peek(FRAME_SIZE + frame.length)? else { return Ok(Some(Found::Lull)) };
                let payload = &chunk[FRAME_SIZE..];
                let (length, is_whole) = (payload.len(), payload.len() == frame.length);
                if is_whole && crc32fast::hash(payload) == frame.crc {
                    break (Some(frame), FRAME_SIZE + length);
                }
                // Bytes may be missing from it, with the next chunk inside its stated length.
                self.wasted += length as u64;
                junk += if self.wasted > MAX_WASTED { length } else { 0 };
            }
            let rest = &self.buffer[self.start + junk..self.end];
            self.skip(junk + rest.iter().position(|&byte| byte == SYNC[0]).unwrap_or(rest.len()));
            if !self.has_found && self.offset > MAX_LEADING_JUNK {
                return Err(not_a_trace());
            }
        };
        if self.offset > from {
            return Ok(Some(Found::Damage(from..self.offset)));
        }
        let start = self.start;
        self.skip(size);
        let payload = |frame| Found::Chunk {
            frame,
            offset: from,
            payload: &self.buffer[start + FRAME_SIZE..start + size],
        };
        Ok(Some(frame.map_or(Found::Header, payload)))
    }

    fn at_end(&self, from: u64) -> Result<Option<Found<'_>>, Error> {
        match (self.has_found, self.offset) {
            (false, 0) => Err(Error::new(ErrorKind::Format, "it is empty")),
            (false, _) => Err(not_a_trace()),
            (true, end) => Ok((end > from).then_some(Found::Stub(from..end))),
        }
    }
}

fn not_a_trace() -> Error {
    Error::new(ErrorKind::Format, "it is not a trace: it has no .rtrace header and no sound chunk")
}
