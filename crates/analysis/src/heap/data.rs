//! The results, as plain data. Serialized, [`Heap`] is a report's `allocations`.

use std::ops::AddAssign;

use serde::Serialize;

use super::{Growth, SiteStack, Snapshot};
use crate::text::place;

/// Everything known about a trace's allocations. Lists are ordered by bytes, most first.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Heap {
    /// Allocations made. A reallocation is one.
    pub count: u64,
    /// Bytes asked for.
    pub bytes: u64,
    /// The most bytes that any one process held at once.
    pub peak_bytes: u64,
    /// When that was, since the trace began.
    pub peak_at_ns: u64,
    /// Blocks live at the end, or at `live_at_ns`.
    pub live_count: u64,
    /// Their bytes.
    pub live_bytes: u64,
    /// The time that was chosen for the live figures, since the trace began.
    pub live_at_ns: Option<u64>,
    /// Blocks freed within a millisecond, and objects that survived no collection.
    pub short_lived_count: u64,
    /// Frees of blocks that were not seen to be allocated, such as those inherited through `fork`.
    pub unmatched_frees: u64,
    /// Blocks whose address was given out again although no free was seen.
    pub missed_frees: u64,
    /// Whether the figures are estimates from sampled allocations.
    pub estimated: bool,
    /// Whether the live and peak figures can be trusted. If not, `caveats` says why.
    pub reliable: bool,
    /// Whether live and peak figures count the survivors of garbage collections.
    pub as_of_collections: bool,
    /// Whole sentences on what limits the figures.
    pub caveats: Vec<String>,
    /// By type. Plain memory has none.
    pub types: Vec<Group>,
    /// By call stack.
    pub sites: Vec<Site>,
    /// By the innermost line of the user's code.
    pub lines: Vec<Line>,
    /// The lines whose live bytes keep growing, by their growth.
    pub suspects: Vec<Suspect>,
    /// What text and flame graphs show: by call stack with its lines, and without library frames unless those were asked for.
    #[serde(skip)]
    pub shown: Vec<Site>,
    /// Whether frames are missing from `shown`.
    #[serde(skip)]
    pub is_folded: bool,
    /// By the image that holds a site's innermost frame.
    pub images: Vec<Group>,
    /// By allocating thread.
    pub threads: Vec<ThreadUsage>,
    /// By size, smallest first.
    pub sizes: Vec<SizeClass>,
    /// The heap's size over time, in the process that had the peak.
    pub timeline: Vec<Point>,
    /// The same process's resident memory, without files and shared memory.
    pub resident: Vec<Point>,
    /// A sentence on memory that is resident far beyond the heap, for the report's notes.
    #[serde(skip)]
    pub gap_note: Option<String>,
    /// Whether it is a managed heap alone, in a process that has a native one too.
    #[serde(skip)]
    pub lacks_native: bool,
    /// Each process that allocated, in the trace's order.
    pub processes: Vec<ProcessHeap>,
    /// Snapshots of managed heaps, in the order that each process took them.
    pub snapshots: Vec<Snapshot>,
    /// What changed between two snapshots.
    pub growth: Option<Growth>,
}

impl Heap {
    /// Whether there is nothing to show.
    pub fn is_empty(&self) -> bool {
        self.sites.is_empty() && self.snapshots.is_empty() && self.caveats.is_empty()
    }
}

/// What a site, type or image allocated, and what became of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// Allocations made.
    pub count: u64,
    /// Bytes asked for.
    pub bytes: u64,
    /// Blocks live at the end, or at the chosen time.
    pub live_count: u64,
    /// Their bytes.
    pub live_bytes: u64,
    /// Blocks held at the moment of the heap's peak.
    pub peak_count: u64,
    /// Their bytes.
    pub peak_bytes: u64,
    /// Blocks freed within a millisecond, and objects that survived no collection.
    pub short_lived_count: u64,
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.live_count = self.live_count.saturating_add(other.live_count);
        self.live_bytes = self.live_bytes.saturating_add(other.live_bytes);
        self.peak_count = self.peak_count.saturating_add(other.peak_count);
        self.peak_bytes = self.peak_bytes.saturating_add(other.peak_bytes);
        self.short_lived_count = self.short_lived_count.saturating_add(other.short_lived_count);
    }
}

/// The allocations of one type or image.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    /// Its name.
    pub name: String,
    /// Its figures.
    #[serde(flatten)]
    pub usage: Usage,
}

/// The allocations under one list of function names.
#[derive(Clone, Debug, Serialize)]
pub struct Site {
    /// From the caller of the allocator outwards.
    pub stack: SiteStack,
    /// The file of the place in the innermost frame that allocated most; empty if not known.
    pub file: String,
    /// Its line, or 0.
    pub line: u32,
    /// Its figures.
    #[serde(flatten)]
    pub usage: Usage,
    /// The same, by type.
    pub types: Vec<Group>,
}

impl Site {
    /// Its innermost function, and where that allocates.
    pub fn label(&self) -> String {
        place(self.stack.frames().next().map_or(NO_STACK, |frame| &frame.name), &self.file, self.line)
    }
}

/// The name for allocations that have no frame.
pub(super) const NO_STACK: &str = "[no stack]";

/// A line of the user's code, and one way to it.
#[derive(Clone, Debug, Serialize)]
pub struct Origin {
    /// Its function.
    pub name: String,
    /// May be empty.
    pub file: String,
    /// 0 if it is not known; then it stands for the whole function.
    pub line: u32,
    /// The stack that accounts for the most, from this line outwards, and without library frames.
    pub stack: SiteStack,
    /// The same with files and lines.
    #[serde(serialize_with = "SiteStack::serialize_frames")]
    pub frames: SiteStack,
}

impl Origin {
    /// Its function, file and line.
    pub fn label(&self) -> String {
        place(&self.name, &self.file, self.line)
    }
}

/// The allocations of one line, with those of the library functions that it calls.
#[derive(Clone, Debug, Serialize)]
pub struct Line {
    /// Which line.
    #[serde(flatten)]
    pub origin: Origin,
    /// Its figures.
    #[serde(flatten)]
    pub usage: Usage,
    /// Reallocations that made a block larger.
    pub grown_count: u64,
    /// The bytes of the blocks that moved for that.
    pub moved_bytes: u64,
    /// An estimate of how many garbage collections it brought on.
    pub collections: f64,
}

/// A line whose live bytes keep growing.
#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    /// Which line.
    #[serde(flatten)]
    pub origin: Origin,
    /// By how much.
    pub growth_bytes: u64,
    /// In how long.
    pub duration_ns: u64,
}

/// The allocations of one thread.
#[derive(Clone, Debug, Serialize)]
pub struct ThreadUsage {
    /// As in the report's threads.
    pub id: usize,
    /// The system's id for it.
    pub os_id: u64,
    /// Its name; may be empty.
    pub name: String,
    /// Its process.
    pub pid: u32,
    /// Allocations made.
    pub count: u64,
    /// Bytes asked for.
    pub bytes: u64,
}

/// The allocations of at most `max_bytes` bytes and more than half that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct SizeClass {
    /// A power of two.
    pub max_bytes: u64,
    /// Allocations made.
    pub count: u64,
    /// Bytes asked for.
    pub bytes: u64,
}

/// The size of a heap from one moment on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Point {
    /// Since the trace began.
    pub time_ns: u64,
    /// Live bytes.
    pub bytes: u64,
}

/// The heap of one process. A forked child has only what it allocated itself.
#[derive(Clone, Debug, Serialize)]
pub struct ProcessHeap {
    /// The system's id for it.
    pub pid: u32,
    /// Its program, for the text. JSON has the command under `processes`.
    #[serde(skip)]
    pub program: String,
    /// Its figures, with its own peak.
    #[serde(flatten)]
    pub usage: Usage,
    /// Its heap's size over time.
    pub timeline: Vec<Point>,
    /// Its resident memory over time.
    pub resident: Vec<Point>,
}
