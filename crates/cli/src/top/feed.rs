//! Reads a trace as it grows, and makes its tables once a second.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Context;
use ringtrace_analysis::{Analysis, Config};
use ringtrace_trace::{Batch, Catalog, Ending, ProcessId, Reader, Sink};

use super::tables::{Maker, Tables};
use crate::input::Growing;
use crate::input::Symbolizer;

const REFRESH: Duration = Duration::from_secs(1);

pub struct Feed(Receiver<anyhow::Result<Tables>>);

impl Feed {
    pub fn of_file(path: &Path) -> anyhow::Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self::new(file, path.display().to_string()))
    }

    pub fn new(file: File, name: String) -> Self {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let (analysis, maker) = (Analysis::new(config()), Maker::default());
            let mut sink = Ticker {
                analysis,
                maker,
                sender,
                shown_at: Instant::now(),
                shown_ns: None,
                latest_ns: 0,
                is_over: false,
            };
            let reader = Reader::new(Growing(file))
                .following()
                .ordering_only_calls()
                .resolver(Box::new(Symbolizer::default()));
            if let Err(error) = reader.read_into(&mut sink) {
                _ = sink.sender.send(Err(anyhow::Error::from(error).context(name)));
            }
        });
        Self(receiver)
    }

    /// Waits for the first tables.
    pub fn first(&mut self) -> anyhow::Result<Tables> {
        self.0.recv().context("the trace has no process")?
    }

    /// The newest tables, if there are new ones.
    pub fn latest(&mut self) -> anyhow::Result<Option<Tables>> {
        self.0.try_iter().last().transpose()
    }
}

fn config() -> Config {
    Config { cores: Some(1), ..Config::default() }
}

/// Feeds the analysis, and cuts it into intervals.
struct Ticker {
    analysis: Analysis,
    maker: Maker,
    sender: Sender<anyhow::Result<Tables>>,
    /// When the last tables were made, here and in the trace.
    shown_at: Instant,
    shown_ns: Option<u64>,
    latest_ns: u64,
    is_over: bool,
}

impl Ticker {
    fn show(&mut self, catalog: &Catalog) {
        let Some(start_ns) = catalog.processes().map(|(_, process)| process.start_ns).min() else { return };
        let span_ns = self.latest_ns.saturating_sub(self.shown_ns.unwrap_or(start_ns));
        (self.shown_at, self.shown_ns) = (Instant::now(), Some(self.latest_ns.max(start_ns)));
        let report = self.analysis.interval_report(catalog, config());
        // The screen may have gone, and the trace is still read so that `record` can finish.
        _ = self.sender.send(Ok(self.maker.make(&report, span_ns, self.is_over)));
    }
}

impl Sink for Ticker {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.latest_ns = self.latest_ns.max(batch.time_range().map_or(0, |(_, last)| last));
        self.analysis.events(catalog, batch)
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.analysis.watermark(catalog, process, time_ns)?;
        self.latest_ns = self.latest_ns.max(time_ns);
        let has_ended = catalog.processes().all(|(_, process)| process.ending != Ending::Unknown);
        let is_first_lull = process == ProcessId::NONE && self.shown_ns.is_none();
        if (self.shown_at.elapsed() >= REFRESH || is_first_lull) && !has_ended {
            self.show(catalog);
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.is_over = true;
        self.show(catalog);
        Ok(())
    }
}
