//! The formats and weights, as the command line spells them.

use std::path::Path;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// A report for a browser, in one file that works offline (.html)
    Html,
    /// A flame graph (.svg)
    Flamegraph,
    /// Folded stacks, for flame graph tools (.folded)
    Folded,
    /// Every call on a timeline, for Perfetto (.pftrace)
    Perfetto,
    /// The same as Chrome's trace event JSON (.json)
    Chrome,
    /// Every call, for speedscope (.speedscope.json)
    Speedscope,
    /// Time and heap by stack, for pprof (.pprof, .pb.gz)
    Pprof,
    /// A row for each call and allocation, for DuckDB or Spark (.parquet)
    Parquet,
    /// The file of Mono's log profiler, for mprof-report (.mlpd)
    Mlpd,
    /// The managed methods that ran, for Mono's AOT compiler (.aotprofile)
    Aotprofile,
}

impl Format {
    /// The format that a file's name stands for.
    pub fn of_file(path: &Path) -> Option<Self> {
        const ENDINGS: [(&str, Format); 13] = [
            (".html", Format::Html),
            (".htm", Format::Html),
            (".svg", Format::Flamegraph),
            (".folded", Format::Folded),
            (".pftrace", Format::Perfetto),
            (".perfetto-trace", Format::Perfetto),
            (".speedscope.json", Format::Speedscope),
            (".json", Format::Chrome),
            (".pprof", Format::Pprof),
            (".pb.gz", Format::Pprof),
            (".parquet", Format::Parquet),
            (".mlpd", Format::Mlpd),
            (".aotprofile", Format::Aotprofile),
        ];
        let name = path.to_string_lossy().to_lowercase();
        ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|&(_, format)| format)
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Perfetto | Self::Pprof | Self::Parquet | Self::Mlpd | Self::Aotprofile)
    }

    pub fn has_weight(self) -> bool {
        matches!(self, Self::Flamegraph | Self::Folded | Self::Pprof)
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Weight {
    Time,
    Samples,
    Calls,
    Bytes,
    Allocations,
    LiveBytes,
    Waiting,
}

impl From<Weight> for ringtrace_export::Weight {
    fn from(weight: Weight) -> Self {
        match weight {
            Weight::Time => Self::Time,
            Weight::Samples => Self::Samples,
            Weight::Calls => Self::Calls,
            Weight::Bytes => Self::Bytes,
            Weight::Allocations => Self::Allocations,
            Weight::LiveBytes => Self::LiveBytes,
            Weight::Waiting => Self::Waiting,
        }
    }
}
