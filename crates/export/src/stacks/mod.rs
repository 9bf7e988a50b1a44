//! Formats that sum a trace by call stack.

mod folded;
mod invert;
mod pprof;
mod prune;
mod tree;

use std::io;

use ringtrace_analysis::{Report, text};

pub use folded::{write_flamegraph, write_folded};
pub use pprof::write_pprof;
pub(crate) use prune::Pruned;
pub(crate) use tree::Stacks;

/// What the width of a frame stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// Nanoseconds in calls.
    Time,
    /// The number of calls.
    Calls,
    /// The number of stack samples.
    Samples,
    /// Bytes allocated.
    Bytes,
    /// The number of allocations.
    Allocations,
    /// Bytes that were still live at the end.
    LiveBytes,
    /// Bytes that were live at the peak.
    PeakBytes,
    /// Nanoseconds off the processor.
    Waiting,
}

impl Weight {
    pub(crate) fn unit(self) -> &'static str {
        match self {
            Self::Time | Self::Waiting => "ns",
            Self::Calls => "calls",
            Self::Samples => "samples",
            Self::Bytes | Self::LiveBytes | Self::PeakBytes => "bytes",
            Self::Allocations => "allocations",
        }
    }

    pub(crate) fn spell(self, amount: u64) -> String {
        match self.unit() {
            "ns" => text::duration(amount),
            "bytes" => text::bytes(amount),
            unit => text::counted(amount, unit.trim_end_matches('s')),
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Time => "Time",
            Self::Calls => "Calls",
            Self::Samples => "Samples",
            Self::Bytes => "Allocated bytes",
            Self::Allocations => "Allocations",
            Self::LiveBytes => "Live bytes",
            Self::PeakBytes => "At the peak",
            Self::Waiting => "Waiting",
        }
    }

    /// Whether some stacks' weights in this report are estimates.
    pub(crate) fn is_estimated(self, report: &Report) -> bool {
        matches!(self, Self::Time | Self::Calls) && report.has_estimates()
    }

    pub(crate) fn is_in(self, report: &Report) -> bool {
        match self {
            Self::Time => report.has_times && report.tree.nodes().iter().any(|node| node.own > 0),
            Self::Calls => report.tree.nodes().iter().any(|node| node.calls > 0),
            Self::Samples => report.samples.count > 0,
            Self::Bytes => report.allocations.bytes > 0,
            Self::Allocations => report.allocations.count > 0,
            Self::LiveBytes => report.allocations.live_bytes > 0,
            Self::PeakBytes => report.allocations.peak_bytes > 0,
            Self::Waiting => !report.waits.is_empty(),
        }
    }

    /// The weight that was asked for, or else the most telling one that the trace has.
    fn choose(wanted: Option<Self>, report: &Report) -> io::Result<Self> {
        let usual = [Self::Time, Self::Samples, Self::Calls, Self::Bytes, Self::Allocations, Self::Waiting];
        let candidates = if wanted.is_some() { wanted.as_slice() } else { &usual };
        candidates.iter().copied().find(|weight| weight.is_in(report)).ok_or_else(|| {
            io::Error::other(match wanted {
                None => "there are no calls, samples or allocations to export",
                Some(Self::Time) => "there are no timed calls to export; they are recorded with --calls",
                Some(Self::Calls) => {
                    "there are no calls to export; they are recorded with --calls or --counts"
                }
                Some(Self::Samples) => "there are no samples to export; they are recorded with --sample",
                Some(Self::Waiting) => "there are no waits to export; they are recorded with --waits",
                Some(Self::LiveBytes) if report.allocations.count > 0 => {
                    "no allocation was still live at the end"
                }
                Some(_) => "there are no allocations to export; they are recorded with --alloc",
            })
        })
    }
}
