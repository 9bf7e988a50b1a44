//! One file or standard input, whichever format it holds.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use ringtrace_analysis::Selection;
use ringtrace_mono_formats::{aot, mlpd};
use ringtrace_trace::{Catalog, Reader, Sink};

use crate::input::Symbolizer;

/// Enough to tell the formats apart.
const MAGIC_BYTES: u64 = 16;
/// Quicker work shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(300);

pub(super) struct Source {
    /// `None` for standard input.
    path: Option<PathBuf>,
    /// Known for a regular file.
    length: Option<u64>,
}

impl Source {
    /// Checks every path before any is read, since reading may take minutes.
    pub fn list(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let is_stdin = |path: &Path| path == Path::new("-");
        ensure!(
            paths.iter().filter(|path| is_stdin(path)).count() <= 1,
            "standard input (`-`) can be read only once"
        );
        let check = |path: &PathBuf| {
            if is_stdin(path) {
                ensure!(
                    !io::stdin().is_terminal(),
                    "`-` reads a trace from standard input, which is a terminal"
                );
                return Ok(Self { path: None, length: None });
            }
            let about = fs::metadata(path).with_context(|| format!("cannot open {}", path.display()))?;
            ensure!(!about.is_dir(), "{} is a folder; name the traces in it", path.display());
            Ok(Self { path: Some(path.clone()), length: about.is_file().then_some(about.len()) })
        };
        paths.iter().map(check).collect()
    }

    pub fn can_be_read_twice(&self) -> bool {
        self.length.is_some()
    }

    pub fn name(&self) -> String {
        self.path.as_ref().map_or("standard input".into(), |path| path.display().to_string())
    }

    /// Adds the trace to `catalog` and `sink`, and gives the number of events that it dropped.
    pub fn read(
        &self,
        catalog: &mut Catalog,
        selection: &Selection,
        progress: &Progress,
        sink: &mut dyn Sink,
    ) -> Result<u64> {
        let stream: Box<dyn Read + Send> = match &self.path {
            Some(path) => Box::new(File::open(path).with_context(|| format!("cannot open {}", self.name()))?),
            None => Box::new(io::stdin()),
        };
        let mut stream = Counted { stream, progress };
        let mut magic = Vec::new();
        let peeked = stream.by_ref().take(MAGIC_BYTES).read_to_end(&mut magic);
        peeked.with_context(|| format!("cannot read {}", self.name()))?;
        ensure!(!magic.is_empty(), "{} is empty", self.name());
        ensure!(
            !aot::is_aotprofile(&magic),
            "{} is an AOT profile, not a trace; `ringtrace aot show` reads it",
            self.name()
        );
        let stream = magic.as_slice().chain(stream);
        let dropped = if mlpd::is_mlpd(&magic) {
            mlpd::read_more(stream, catalog, sink).map(|()| 0)
        } else {
            let mut reader = Reader::new(stream)
                .looking_ahead()
                .ordering_only_calls()
                .resolver(Box::new(Symbolizer::default()));
            if let Some((from, to)) = selection.needed_time() {
                reader = reader.skip_outside(from, to);
            }
            reader.read_more(catalog, sink).map(|summary| summary.dropped_events())
        };
        // As an `io::Error`, a sink's closed pipe is still known for one.
        dropped.map_err(io::Error::from).with_context(|| self.name())
    }
}

/// A bar on standard error, if that is a terminal and the work takes a while.
pub(super) struct Progress {
    bar: ProgressBar,
    show_at: Option<Instant>,
}

impl Progress {
    pub fn new(sources: &[Source]) -> Self {
        let length: Option<u64> = sources.iter().map(|source| source.length).sum();
        let template = match length {
            Some(_) => "reading {wide_bar} {bytes} of {total_bytes}, {eta} left",
            None => "reading {spinner} {bytes}",
        };
        let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("the template is well formed"))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, show_at: io::stderr().is_terminal().then(|| Instant::now() + BAR_DELAY) }
    }

    fn advance(&self, bytes: usize) {
        if self.show_at.is_some_and(|time| self.bar.is_hidden() && Instant::now() >= time) {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(bytes as u64);
    }
}

struct Counted<'a> {
    stream: Box<dyn Read + Send>,
    progress: &'a Progress,
}

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|&bytes| self.progress.advance(bytes))
    }
}
