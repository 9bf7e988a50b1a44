//! Reading only the chunks that a window of time needs, by a list that an earlier pass has made.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use crate::ThreadId;
use crate::model::wire::{put_varint, take_varint};

/// A sound chunk of events, or a watermark. Any other part of a file is always read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chunk {
    pub(super) bytes: Range<u64>,
    /// Unlike the stream's number, this differs between files that were joined.
    pub(super) stream: u32,
    pub(super) thread: ThreadId,
    pub(super) first_ns: u64,
    pub(super) last_ns: u64,
    pub(super) flags: u8,
}

impl Chunk {
    pub(super) const IS_WATERMARK: u8 = 1;
    /// A call is open before it or after it.
    pub(super) const IS_IN_CALL: u8 = 2;
    /// It has records, in a process that follows its heap.
    pub(super) const MAY_CHANGE_HEAP: u8 = 4;

    fn is(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}

/// What an [`Excerpt`] must hold.
pub struct Wanted<'a> {
    /// For a thread, the first and the last time that matter, on the clock of the events. `None` if none does.
    pub times: &'a dyn Fn(ThreadId) -> Option<(u64, u64)>,
    /// Whether heaps are followed, and up to when. That takes every thread, from the start.
    pub heaps_until_ns: Option<u64>,
}

/// The chunks of a file, in its order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents(Vec<Chunk>);

/// Whole chunks that are left out.
#[derive(Clone, Debug)]
pub(super) struct Gap {
    pub(super) bytes: Range<u64>,
    pub(super) chunks: u32,
}

impl Contents {
    /// Adds what a [`Sink`](crate::Sink) was told of.
    pub fn push(&mut self, chunk: Chunk) {
        self.0.push(chunk);
    }

    /// Where the last chunk ends.
    pub fn end(&self) -> u64 {
        self.0.last().map_or(0, |chunk| chunk.bytes.end)
    }

    /// Each number is a change from the chunk before.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut bytes, mut end, mut time) = (Vec::new(), 0, 0u64);
        for chunk in &self.0 {
            let step = chunk.first_ns.wrapping_sub(time).cast_signed();
            let numbers = [
                chunk.bytes.start - end,
                chunk.bytes.end - chunk.bytes.start,
                chunk.stream.into(),
                chunk.thread.0.into(),
                (step << 1 ^ step >> 63).cast_unsigned(),
                chunk.last_ns - chunk.first_ns,
                chunk.flags.into(),
            ];
            numbers.into_iter().for_each(|number| put_varint(&mut bytes, number));
            (end, time) = (chunk.bytes.end, chunk.first_ns);
        }
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let (mut contents, mut time) = (Self::default(), 0u64);
        while !bytes.is_empty() {
            let mut next = || take_varint(&mut bytes);
            let start = contents.end().checked_add(next()?)?;
            let (end, stream, thread, step) = (start.checked_add(next()?)?, next()?, next()?, next()?);
            time = time.wrapping_add(step >> 1 ^ (step & 1).wrapping_neg());
            contents.push(Chunk {
                bytes: start..end,
                stream: stream as u32,
                thread: ThreadId(thread as u32),
                first_ns: time,
                last_ns: time.checked_add(next()?)?,
                flags: next()? as u8,
            });
        }
        Some(contents)
    }

    /// The threads that make calls in several streams. Only their true times say how those calls nest.
    fn shared_threads(&self) -> HashSet<ThreadId> {
        let mut streams = HashMap::new();
        let in_calls = self.0.iter().filter(|chunk| chunk.is(Chunk::IS_IN_CALL));
        let shared = in_calls.filter(|it| *streams.entry(it.thread).or_insert(it.stream) != it.stream);
        shared.map(|chunk| chunk.thread).collect()
    }

    /// Which chunks are needed. Around a thread's time, one more on each side says which calls were open.
    fn needed(&self, wanted: &Wanted<'_>) -> Vec<bool> {
        let (mut is_needed, shared) = (vec![false; self.0.len()], self.shared_threads());
        let (mut last_before, mut first_after) = (HashMap::new(), HashMap::new());
        // By stream: the latest watermark, and whether a needed chunk has come since.
        let mut watermarks = HashMap::<u32, (Option<usize>, bool)>::new();
        for (index, chunk) in self.0.iter().enumerate() {
            let (latest, is_due) = watermarks.entry(chunk.stream).or_default();
            if chunk.is(Chunk::IS_WATERMARK) {
                (*latest, is_needed[index]) = (Some(index), std::mem::take(is_due));
                continue;
            }
            is_needed[index] = match (wanted.times)(chunk.thread) {
                Some((from, _)) if chunk.last_ns < from => {
                    last_before.insert((chunk.stream, chunk.thread), index);
                    chunk.is(Chunk::IS_IN_CALL) && shared.contains(&chunk.thread)
                }
                Some((_, to)) if chunk.first_ns > to => {
                    first_after.entry((chunk.stream, chunk.thread)).or_insert(index);
                    false
                }
                times => times.is_some(),
            };
            is_needed[index] |= chunk.is(Chunk::MAY_CHANGE_HEAP)
                && wanted.heaps_until_ns.is_some_and(|until| chunk.first_ns <= until);
            *is_due |= is_needed[index];
        }
        let edges = last_before.into_values().chain(first_after.into_values());
        let edges = edges.filter(|&index| self.0[index].is(Chunk::IS_IN_CALL));
        // A stream's last watermark says when it ended.
        let ends = watermarks.into_values().filter_map(|(latest, _)| latest);
        edges.chain(ends).for_each(|index| is_needed[index] = true);
        is_needed
    }

    /// The first `length` bytes of the file that this lists, without the chunks that are not wanted.
    pub fn excerpt<F>(&self, file: F, length: u64, wanted: &Wanted<'_>) -> Excerpt<F> {
        let mut gaps = Vec::<Gap>::new();
        for (chunk, _) in self.0.iter().zip(self.needed(wanted)).filter(|(_, is_needed)| !is_needed) {
            if gaps.last().is_none_or(|gap| gap.bytes.end != chunk.bytes.start) {
                gaps.push(Gap { bytes: chunk.bytes.clone(), chunks: 0 });
            }
            gaps.last_mut()
                .into_iter()
                .for_each(|gap| (gap.bytes.end, gap.chunks) = (chunk.bytes.end, gap.chunks + 1));
        }
        Excerpt { file, gaps, next_gap: 0, position: 0, length }
    }
}

/// A file with gaps, for [`Reader::of_excerpt`](crate::Reader::of_excerpt).
pub struct Excerpt<F> {
    file: F,
    pub(super) gaps: Vec<Gap>,
    next_gap: usize,
    position: u64,
    length: u64,
}

impl<F: Read + Seek> Read for Excerpt<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(gap) = self.gaps.get(self.next_gap).filter(|gap| gap.bytes.start == self.position) {
            self.position = self.file.seek(SeekFrom::Start(gap.bytes.end))?;
            self.next_gap += 1;
        }
        let end = self.gaps.get(self.next_gap).map_or(self.length, |gap| gap.bytes.start.min(self.length));
        let count = self.file.by_ref().take(end.saturating_sub(self.position)).read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}
