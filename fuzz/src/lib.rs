//! What the fuzz targets share.

use std::io;

use ringtrace::{Batch, Catalog, Event, ProcessId, Sink, ThreadId};
use ringtrace_analysis::{Analysis, Config, Replay, Scope, Selection, TextOptions};

/// A small input can rightly hold billions of events, which would only slow the search down.
const MAX_EVENTS: usize = 200_000;

/// Checks what every reader promises its sink, and passes the events on to the whole analysis.
pub struct Checked {
    analysis: Analysis,
    replay: Replay<io::Sink>,
    /// By thread: open calls, and the latest time.
    threads: Vec<(u64, u64)>,
    events: usize,
}

impl Default for Checked {
    fn default() -> Self {
        Self {
            analysis: Analysis::new(Config::default()),
            replay: Replay::new(io::sink(), &Selection::default()),
            threads: Vec::new(),
            events: 0,
        }
    }
}

impl Sink for Checked {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.events += batch.len();
        if self.events > MAX_EVENTS {
            return Err(io::Error::other("enough"));
        }
        assert!(batch.thread().index() <= catalog.threads().len());
        self.threads.resize(catalog.threads().len() + 1, (0, 0));
        let (depth, latest) = &mut self.threads[batch.thread().index()];
        for (time, event) in batch {
            assert!(std::mem::replace(latest, time) <= time || batch.thread() == ThreadId::NONE);
            match event {
                Event::Enter(method) | Event::Resume(method) => {
                    assert!(method.index() <= catalog.methods().len());
                    *depth += 1;
                }
                Event::Leave(_) => *depth = depth.checked_sub(1).expect("a leave without an enter"),
                _ => {}
            }
        }
        self.replay.events(catalog, batch)?;
        self.analysis.events(catalog, batch)
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.analysis.watermark(catalog, process, time_ns)
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.replay.finish(catalog)?;
        self.analysis.finish(catalog)?;
        let (report, mut text) = (self.analysis.report(catalog, &Scope::default()), Vec::new());
        ringtrace_analysis::write_text(
            &mut text,
            &report,
            &TextOptions { color: false, ..Default::default() },
        )?;
        assert!(!text.contains(&0x1b), "a name reached the terminal as an escape");
        ringtrace_analysis::write_json(&mut io::sink(), &report, &[])
    }
}
