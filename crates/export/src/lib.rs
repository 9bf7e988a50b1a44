//! HTML reports, viewers' formats and Parquet from ringtrace events.
//!
//! Formats that hold every event are sinks, and stream. The others are written from a report.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.

mod facts;
mod html;
mod parquet;
mod stacks;
mod texts;
pub mod timeline;
mod tracks;

use std::io::{self, Write};

use ringtrace_trace::Sink;

pub use html::{Limits, Page, served_html, write_html};
pub use stacks::{Weight, write_flamegraph, write_folded, write_pprof};
use tracks::Tracks;

/// How much is written at once.
const BUFFER_BYTES: usize = 256 << 10;

/// A sink that writes a file, which is whole after `finish`.
pub trait Exporter: Sink {
    /// What its user should know about the file, such as that it is too large for its viewer.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What tells one trace's Parquet rows from another's.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    /// By default, the host, process id and start time of the first process.
    pub run: Option<String>,
    /// The version of the traced program.
    pub release: Option<String>,
}

/// Perfetto's protobuf trace.
pub fn perfetto(out: impl Write + Send) -> impl Exporter {
    Tracks::new(tracks::Perfetto::new(out))
}

/// Chrome's trace event JSON.
pub fn chrome(out: impl Write + Send) -> impl Exporter {
    Tracks::new(tracks::Chrome::new(out))
}

/// speedscope's JSON. It passes through a temporary file of about its own size.
pub fn speedscope(out: impl Write + Send) -> io::Result<impl Exporter> {
    Ok(Tracks::new(tracks::Speedscope::new(out)?))
}

/// A Parquet table of calls and allocations.
pub fn parquet(out: impl Write + Send, labels: Labels) -> io::Result<impl Exporter> {
    parquet::Parquet::new(out, labels)
}
