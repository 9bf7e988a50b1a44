//! Finds the streams of a file that are one process's: siblings.
//!
//! A process has a stream for each runtime in it, such as the crate's and the preloaded library's.
//! An equal pid is not enough to tell. It survives `exec`, is used again after a process ends, and is
//! given out anew in each pid namespace.

use std::collections::HashMap;

use super::limits;
use super::planes::Unpacker;
use crate::model::wire::take_varint;
use crate::{Definition, Image, Process};

/// A new stream is compared with so many of the latest that have its pid, and a process has no more.
const MAX_STREAMS: usize = 64;
/// Only so many of a process's libraries are compared.
const MAX_LIBRARIES: usize = 16;

/// What the start of a stream says about its process, and how far the stream has come.
#[derive(Default)]
struct Sighting {
    process: Option<Process>,
    /// The program's path, and where it is loaded.
    program: Option<(String, u64)>,
    /// Where its first libraries are loaded.
    libraries: Vec<u64>,
    watermark_ns: u64,
    has_ended: bool,
    /// If it has siblings, the one of them all that came first in the file.
    first: Option<u32>,
    /// In that first one: how many others there are, and the earliest start of them all on both clocks.
    siblings: usize,
    earliest_start: (u64, u64),
}

impl Sighting {
    fn add_image(&mut self, image: Image) {
        if image.start < image.end && image.is_main {
            self.program.get_or_insert((image.path, image.start));
        } else if image.start < image.end && self.libraries.len() < MAX_LIBRARIES {
            self.libraries.push(image.start);
        }
    }

    /// When its recording ended, if that is known. A flight recording says so from the start.
    fn end_ns(&self) -> u64 {
        match self.process.as_ref().map_or(0, |process| process.end_ns) {
            0 if self.has_ended => self.watermark_ns,
            0 => u64::MAX,
            stated => stated,
        }
    }

    fn is_sibling_of(&self, other: &Self) -> bool {
        let (Some(a), Some(b)) = (&self.process, &other.process) else { return false };
        let is_same_run = match (a.run_id, b.run_id) {
            // Without the ids, forks that each head a pid namespace would look exactly alike.
            (0, _) | (_, 0) => a.command == b.command && a.pid != 1,
            (a, b) => a == b,
        };
        // The system loads each run of a program at other addresses, or at least its libraries.
        let has_same_addresses = self.program.is_some()
            && self.program == other.program
            && self.libraries.iter().any(|start| other.libraries.contains(start));
        let overlaps = a.start_ns < other.end_ns() && b.start_ns < self.end_ns();
        // A process has only one of each of these settings, and figures would be wrong under the other.
        let counts_alike = !(a.has_calls && b.has_calls && a.is_timed != b.is_timed
            || a.has_allocations && b.has_allocations && a.alloc_sample_bytes != b.alloc_sample_bytes);
        a.host == b.host && is_same_run && has_same_addresses && overlaps && counts_alike
    }
}

/// A stream has turned out to be of a process that an earlier stream is of.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sibling {
    pub(super) stream: u32,
    /// The first stream of that process.
    pub(super) first: u32,
    /// The new stream has no event before this.
    pub(super) start_ns: u64,
}

/// Sees the chunks of one file, in order.
#[derive(Default)]
pub(super) struct Siblings {
    streams: HashMap<u32, Sighting>,
    by_pid: HashMap<u32, Vec<u32>>,
}

impl Siblings {
    /// Looks at a chunk of definitions, unless the stream's process is known already.
    pub(super) fn see_definitions(
        &mut self,
        stream: u32,
        mut payload: &[u8],
        unpacker: &mut Unpacker,
    ) -> Option<Sibling> {
        let sighting = self.streams.entry(stream).or_default();
        // This runs ahead of the reader's own guard against names that unpack to a vast size.
        let size = take_varint(&mut payload.get(1..)?)?;
        if sighting.process.is_some() || size > payload.len() as u64 * limits::NAMES_PER_BYTE {
            return None;
        }
        let mut plane = Vec::new();
        unpacker.take(&mut payload, &mut plane)?;
        let mut bytes = &plane[..];
        while let Some(entry) = Definition::decode(&mut bytes) {
            match entry {
                // The options come as an update, so the last word counts.
                Some((1, Definition::Process(process))) => sighting.process = Some(process),
                Some((_, Definition::Image(image))) => sighting.add_image(image),
                _ => {}
            }
        }
        let &Process { pid, start_ns, start_unix_ns, .. } = sighting.process.as_ref()?;
        sighting.earliest_start = (start_ns, start_unix_ns);

        let same_pid = self.by_pid.entry(pid).or_default();
        let mut candidates = same_pid.iter().rev().take(MAX_STREAMS).copied();
        let found = candidates.find(|other| self.streams[other].is_sibling_of(&self.streams[&stream]));
        same_pid.push(stream);
        let first = self.streams[&found?].first.or(found)?;
        let eldest = self.streams.get_mut(&first).filter(|eldest| eldest.siblings + 1 < MAX_STREAMS)?;
        eldest.siblings += 1;
        eldest.first = Some(first);
        eldest.earliest_start = eldest.earliest_start.min((start_ns, start_unix_ns));
        self.streams.get_mut(&stream)?.first = Some(first);
        Some(Sibling { stream, first, start_ns })
    }

    pub(super) fn see_watermark(&mut self, stream: u32, time_ns: u64) {
        if let Some(sighting) = self.streams.get_mut(&stream) {
            sighting.watermark_ns = time_ns;
        }
    }

    pub(super) fn see_end(&mut self, stream: u32) {
        if let Some(sighting) = self.streams.get_mut(&stream) {
            sighting.has_ended = true;
        }
    }

    /// For a stream that has siblings, when the earliest of them began: on the clock of the events,
    /// and in nanoseconds since 1970.
    pub(super) fn common_start(&self, stream: u32) -> Option<(u64, u64)> {
        Some(self.streams[&self.streams.get(&stream)?.first?].earliest_start)
    }
}
