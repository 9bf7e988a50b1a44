//! Makes the index, in one pass over a trace.

use std::collections::BTreeMap;
use std::io;

use ringtrace_trace::format::Chunk;
use ringtrace_trace::{Batch, Catalog, ProcessId, Sink, ThreadId, slot};

use super::index::{Index, Part};
use super::kept::Kept;
use super::slice::{Slice, Track};
use super::slicer::{Keeper, Sieve, Slicer};

/// A segment ends with the batch that brings it to this many events.
const SEGMENT_EVENTS: u64 = 1 << 17;
/// The most slices that a segment keeps for a track. A slice takes about 9 bytes, and an event at least 0.15.
const SEGMENT_SLICES: usize = 96;
/// A shorter segment keeps one for this many events.
const EVENTS_PER_SLICE: u64 = SEGMENT_EVENTS / SEGMENT_SLICES as u64;

/// The events of one thread since its last segment ended.
#[derive(Clone, Debug, Default)]
struct Segment {
    thread: u32,
    events: std::ops::Range<u64>,
    first_ns: u64,
    last_ns: u64,
    /// Each with the earliest start.
    tracks: BTreeMap<Track, (Kept, u64)>,
    /// The slices that cannot be read from the segment alone.
    older: Vec<Slice>,
    shortest_call_ns: u64,
}

impl Keeper for Segment {
    fn sieve(&self) -> Sieve {
        Sieve { shortest_ns: self.shortest_call_ns, before_ns: self.first_ns.saturating_add(1) }
    }

    fn offer(&mut self, slice: Slice) {
        let (kept, earliest_ns) =
            self.tracks.entry(slice.track).or_insert_with(|| (Kept::new(SEGMENT_SLICES), u64::MAX));
        *earliest_ns = slice.start_ns.min(*earliest_ns);
        if slice.track.has_pairs() && slice.start_ns <= self.first_ns {
            return self.older.push(slice);
        }
        kept.offer(slice);
        if slice.track == Track::Calls(self.thread) {
            self.shortest_call_ns = kept.shortest_ns();
        }
    }
}

impl Segment {
    fn into_parts(mut self, rows: u32) -> impl Iterator<Item = Part> {
        if self.thread != 0 {
            self.tracks.entry(Track::Calls(self.thread)).or_insert((Kept::new(1), self.first_ns));
        }
        let limit = (self.events.end - self.events.start).div_ceil(EVENTS_PER_SLICE).max(1) as usize;
        let Self { thread: source, events, first_ns, last_ns, tracks, older, .. } = self;
        tracks.into_iter().map(move |(track, (kept, earliest_ns))| {
            let (mut slices, hidden_ns) = kept.finish(limit);
            slices.extend(older.iter().filter(|slice| slice.track == track));
            let (events, earliest_ns) = (events.clone(), earliest_ns.min(first_ns));
            let mut part = Part {
                track,
                source,
                events,
                first_ns,
                last_ns,
                earliest_ns,
                rows,
                hidden_ns,
                slices: Vec::new(),
            };
            part.set_slices(slices);
            part
        })
    }
}

/// A sink that makes an [`Index`].
#[derive(Default)]
pub struct Indexer {
    slicer: Slicer,
    /// By thread.
    segments: Vec<Segment>,
    /// What the index does not have yet.
    parts: Vec<Part>,
    chunks: Vec<Chunk>,
    watermark_ns: u64,
}

impl Indexer {
    /// Brings `index` up to what has been read. It must always be the same one.
    pub fn update(&mut self, catalog: &Catalog, index: &mut Index) {
        self.chunks.drain(..).for_each(|chunk| index.contents.push(chunk));
        index.parts.truncate(index.settled);
        index.parts.append(&mut self.parts);
        index.settled = index.parts.len();
        let rows = |thread: u32| self.slicer.rows(catalog, ThreadId(thread));
        for segment in self.segments.iter().filter(|segment| !segment.events.is_empty()) {
            index.parts.extend(segment.clone().into_parts(rows(segment.thread)));
        }
        let open_calls: Vec<_> = self.slicer.open_calls(catalog).collect();
        for calls in open_calls.chunk_by(|a, b| a.track == b.track) {
            let (track, earliest_ns, last_ns) = (calls[0].track, calls[0].start_ns, calls[0].end_ns());
            let mut part = Part { track, earliest_ns, last_ns, ..Part::default() };
            part.set_slices(calls.to_vec());
            index.parts.push(part);
        }
        let is_running = catalog.processes().any(|(_, process)| process.end_ns == 0);
        let ends = self.slicer.ends(catalog).into_iter();
        index.end_ns = ends.chain(is_running.then_some(self.watermark_ns)).max().unwrap_or(0);
    }
}

impl Sink for Indexer {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let Some((first_ns, last_ns)) = batch.time_range() else { return Ok(()) };
        let segment = slot(&mut self.segments, batch.thread().index());
        // Only events of no thread go back in time.
        segment.first_ns = if segment.events.is_empty() { first_ns } else { first_ns.min(segment.first_ns) };
        (segment.thread, segment.last_ns) = (batch.thread().0, last_ns.max(segment.last_ns));
        segment.events.end += batch.len() as u64;
        self.slicer.cut(catalog, batch, segment);
        if segment.events.end - segment.events.start >= SEGMENT_EVENTS {
            let next = Segment { events: segment.events.end..segment.events.end, ..Segment::default() };
            self.parts.extend(
                std::mem::replace(segment, next).into_parts(self.slicer.rows(catalog, batch.thread())),
            );
        }
        Ok(())
    }

    fn watermark(&mut self, _: &Catalog, _: ProcessId, time_ns: u64) -> io::Result<()> {
        self.watermark_ns = self.watermark_ns.max(time_ns);
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) {
        self.chunks.push(chunk);
    }
}
