//! The things on a timeline, and the tracks that they lie on.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use ringtrace_trace::{Catalog, ProcessId, ThreadId};
use serde::{Deserialize, Serialize};

/// One lane of the timeline, with the catalog's ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Track {
    /// A process's GC pauses.
    Pauses(u32),
    /// A thread's calls and waits.
    Calls(u32),
    /// A thread's marks, throws and drops.
    Marks(u32),
    /// A thread's samples.
    Samples(u32),
    /// A process's futures.
    Futures(u32),
    /// A process's counter.
    Counter(u32, u32),
}

impl Default for Track {
    fn default() -> Self {
        Self::Calls(0)
    }
}

impl Track {
    pub(super) fn thread(self) -> Option<ThreadId> {
        match self {
            Self::Calls(id) | Self::Marks(id) | Self::Samples(id) => Some(ThreadId(id)),
            _ => None,
        }
    }

    pub(super) fn process(self, catalog: &Catalog) -> ProcessId {
        match self {
            Self::Calls(id) | Self::Marks(id) | Self::Samples(id) => catalog.thread(ThreadId(id)).process,
            Self::Pauses(id) | Self::Futures(id) | Self::Counter(id, _) => ProcessId(id),
        }
    }

    /// Whether its slices have no duration to rank them by.
    pub(super) fn has_instants(self) -> bool {
        matches!(self, Self::Marks(_) | Self::Samples(_) | Self::Counter(..))
    }

    /// Whether a slice takes two events, which may lie in different chunks.
    pub(super) fn has_pairs(self) -> bool {
        matches!(self, Self::Calls(_) | Self::Pauses(_))
    }
}

/// As the page names it, such as `calls.3`.
impl fmt::Display for Track {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pauses(id) => write!(out, "pauses.{id}"),
            Self::Calls(id) => write!(out, "calls.{id}"),
            Self::Marks(id) => write!(out, "marks.{id}"),
            Self::Samples(id) => write!(out, "samples.{id}"),
            Self::Futures(id) => write!(out, "futures.{id}"),
            Self::Counter(process, id) => write!(out, "counter.{process}.{id}"),
        }
    }
}

impl FromStr for Track {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut words = text.split('.');
        let (kind, ids) = (words.next(), words.map(str::parse).collect::<Result<Vec<u32>, _>>());
        match (kind, ids.as_deref()) {
            (Some("pauses"), Ok(&[id])) => Ok(Self::Pauses(id)),
            (Some("calls"), Ok(&[id])) => Ok(Self::Calls(id)),
            (Some("marks"), Ok(&[id])) => Ok(Self::Marks(id)),
            (Some("samples"), Ok(&[id])) => Ok(Self::Samples(id)),
            (Some("futures"), Ok(&[id])) => Ok(Self::Futures(id)),
            (Some("counter"), Ok(&[process, id])) => Ok(Self::Counter(process, id)),
            _ => Err(format!("`{text}` is no track")),
        }
    }
}

/// What a slice stands for, and with that what its `label` is. `web/data.js` has the same list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Kind {
    /// These have a method. So do futures, marks and samples.
    #[default]
    Returned,
    Thrown,
    Suspended,
    Unseen,
    Open,
    Resumed,
    /// A kind of wait.
    Wait,
    Future,
    Cancelled,
    /// A generation.
    Pause,
    Mark,
    Sample,
    /// A class.
    Throw,
    Dropped,
    Point,
}

impl Kind {
    pub fn is_call(self) -> bool {
        self as u8 <= Self::Resumed as u8
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Slice {
    #[serde(skip)]
    pub track: Track,
    /// On the clock of the events.
    pub start_ns: u64,
    pub duration_ns: u64,
    pub row: u32,
    pub kind: Kind,
    pub label: u32,
    /// For a point, the bits of a floating-point number.
    pub value: Option<i64>,
}

impl Slice {
    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.duration_ns)
    }

    /// What is most worth keeping comes first, so a caller comes before its callees.
    pub fn rank(&self) -> impl Ord + use<> {
        (Reverse(self.duration_ns), self.row, self.start_ns, self.track)
    }

    /// The value of a point.
    pub fn level(&self) -> f64 {
        f64::from_bits(self.value.unwrap_or(0).cast_unsigned())
    }
}
