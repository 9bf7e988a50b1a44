//! The index of a trace: where its chunks lie, and the longest slices of each stretch of a thread's events.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use ringtrace_trace::format::{Contents, Wanted};
use ringtrace_trace::{Batch, Catalog, Sink, ThreadId};
use serde::{Deserialize, Serialize};

use super::lanes::{Heading, headings};
use super::slice::{Slice, Track};
use super::slicer::{Keeper, Sieve, Slicer};

/// The most bytes that an index unpacks to. That is enough for about a hundred billion events.
const MAX_BYTES: u64 = 1 << 30;

/// Gives the wanted chunks of the indexed trace to a sink.
pub type ReadExcerpt<'a> = &'a dyn Fn(&Wanted<'_>, &mut dyn Sink) -> io::Result<()>;

/// What one segment of a thread's events has for one track.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Part {
    pub track: Track,
    /// The thread, its events by their numbers, and their times.
    pub source: u32,
    pub events: Range<u64>,
    pub first_ns: u64,
    pub last_ns: u64,
    /// When the earliest slice that it had begins.
    pub earliest_ns: u64,
    pub rows: u32,
    /// If any slices are left out, none of them is longer than this. One that `has_pairs` is left out only
    /// if it began after `first_ns`.
    pub hidden_ns: Option<u64>,
    /// The longest first, so that each level of zoom reads a beginning. Starts count back from `last_ns`.
    pub slices: Vec<u8>,
}

impl Part {
    pub fn set_slices(&mut self, mut slices: Vec<Slice>) {
        slices.sort_unstable_by_key(Slice::rank);
        let stored = slices
            .into_iter()
            .map(|slice| Slice { start_ns: self.last_ns.wrapping_sub(slice.start_ns), ..slice });
        self.slices =
            stored.fold(Vec::new(), |bytes, it| postcard::to_extend(&it, bytes).expect("a vector has room"));
        self.slices.shrink_to_fit();
    }

    pub fn slices(&self) -> impl Iterator<Item = Slice> {
        let mut bytes = &self.slices[..];
        std::iter::from_fn(move || {
            let stored: Slice;
            (stored, bytes) = postcard::take_from_bytes(bytes).ok()?;
            Some(Slice { track: self.track, start_ns: self.last_ns.wrapping_sub(stored.start_ns), ..stored })
        })
    }

    /// Whether a slice that it leaves out may touch these times.
    pub fn may_hide(&self, from_ns: u64, to_ns: u64) -> bool {
        let start_ns = if self.track.has_pairs() { self.first_ns } else { self.earliest_ns };
        self.hidden_ns.is_some() && start_ns <= to_ns && self.last_ns >= from_ns
    }
}

/// The part of a trace that holds some parts' events: for each thread, their numbers and their times.
#[derive(Clone, Debug, Default)]
pub(super) struct Reading(HashMap<u32, (Range<u64>, (u64, u64))>);

impl Reading {
    pub fn add(&mut self, part: &Part) {
        let own = (part.events.clone(), (part.first_ns, part.last_ns));
        let (events, (first_ns, last_ns)) = self.0.entry(part.source).or_insert(own);
        *events = events.start.min(part.events.start)..events.end.max(part.events.end);
        (*first_ns, *last_ns) = (part.first_ns.min(*first_ns), part.last_ns.max(*last_ns));
    }

    pub fn events(&self) -> u64 {
        self.0
            .values()
            .fold(0, |sum, (events, _)| sum.saturating_add(events.end.saturating_sub(events.start)))
    }

    /// Offers every slice that the parts leave out, and maybe others.
    pub fn read(&self, read: ReadExcerpt<'_>, keeper: &mut (impl Keeper + Send)) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let times = |thread: ThreadId| self.0.get(&thread.0).map(|(_, times)| *times);
        let keeper = Whole { keeper, first_ns: 0 };
        read(
            &Wanted { times: &times, heaps_until_ns: None },
            &mut Rereading { reading: self, slicer: Slicer::default(), keeper },
        )
    }
}

/// Passes on only the slices whose start was read. The index has the others.
struct Whole<'a, K> {
    keeper: &'a mut K,
    first_ns: u64,
}

impl<K: Keeper> Keeper for Whole<'_, K> {
    fn sieve(&self) -> Sieve {
        self.keeper.sieve()
    }

    #[inline]
    fn offer(&mut self, slice: Slice) {
        if slice.start_ns > self.first_ns || !slice.track.has_pairs() {
            self.keeper.offer(slice);
        }
    }
}

struct Rereading<'a, K> {
    reading: &'a Reading,
    slicer: Slicer,
    keeper: Whole<'a, K>,
}

impl<K: Keeper + Send> Sink for Rereading<'_, K> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        if let Some((_, (first_ns, _))) = self.reading.0.get(&batch.thread().0) {
            self.keeper.first_ns = *first_ns;
            self.slicer.cut(catalog, batch, &mut self.keeper);
        }
        Ok(())
    }
}

/// Lets any window of a trace be read without the rest, and drawn at any zoom.
#[derive(Debug, Default)]
pub struct Index {
    /// The trace's chunks.
    pub contents: Contents,
    pub(super) parts: Vec<Part>,
    /// How many of them stay as they are when more of the trace is indexed.
    pub(super) settled: usize,
    /// On the clock of the events.
    pub(super) end_ns: u64,
}

impl Index {
    /// The lanes that it has.
    pub fn headings(&self, catalog: &Catalog) -> Vec<Heading> {
        let mut tracks = BTreeMap::<Track, u32>::new();
        for part in &self.parts {
            let rows = tracks.entry(part.track).or_default();
            *rows = part.rows.max(*rows);
        }
        // A thread's empty lane is only there so that the thread can be chosen.
        let has_other = |id| [Track::Samples(id), Track::Marks(id)].iter().any(|it| tracks.contains_key(it));
        let is_needed =
            |(track, rows): &(Track, u32)| !matches!(*track, Track::Calls(id) if *rows == 0 && has_other(id));
        headings(catalog, tracks.iter().map(|(track, rows)| (*track, *rows)).filter(is_needed))
    }

    /// How long the trace is.
    pub fn duration_ns(&self, catalog: &Catalog) -> u64 {
        self.end_ns.saturating_sub(origin_ns(catalog))
    }

    /// Packs it for a file.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let plain = postcard::to_stdvec(&(self.contents.to_bytes(), &self.parts, self.end_ns))
            .map_err(io::Error::other)?;
        let mut packer = ZlibEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(&plain)?;
        packer.finish()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote; `None` if that is damaged.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut plain = Vec::new();
        ZlibDecoder::new(bytes).take(MAX_BYTES).read_to_end(&mut plain).ok()?;
        let (contents, parts, end_ns): (&[u8], Vec<Part>, u64) = postcard::from_bytes(&plain).ok()?;
        Some(Self { contents: Contents::from_bytes(contents)?, settled: parts.len(), parts, end_ns })
    }
}

/// The zero of the times that the page shows.
pub(super) fn origin_ns(catalog: &Catalog) -> u64 {
    catalog.processes().next().map_or(0, |(_, first)| first.start_ns)
}
