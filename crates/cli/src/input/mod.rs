//! Opens traces for the commands that read them, and applies their selectors.

mod frames;
mod growing;
mod screen;
mod selectors;
mod source;
mod symbols;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use ringtrace_analysis::text::counted;
use ringtrace_analysis::{Analysis, Config, Report, Scope, Selection, Selector, dropped_problem, notes_of};
use ringtrace_trace::{Batch, Catalog, Sink};

pub use self::frames::Frames;
pub use self::growing::{Growing, is_being_written};
pub use self::screen::{terminal_width, wants_color};
pub use self::selectors::Selectors;
use self::source::{Progress, Source};
pub use self::symbols::Symbolizer;
use crate::{BAD_INPUT, terminal};

/// A damaged file can have a problem for every chunk.
const MOST_WARNINGS: usize = 10;

/// The flags of every command that reads traces.
#[derive(clap::Args, Clone, Debug, Default)]
#[group(skip)]
pub struct Options {
    /// Exit with status 2 if a trace is cut short, is damaged, or dropped events
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    selectors: Selectors,
}

/// What is left of traces once they have been read.
pub struct Trace {
    pub catalog: Catalog,
    pub scope: Scope,
    problems: Vec<String>,
}

impl Trace {
    /// Whether nothing is lost or missing.
    pub fn is_complete(&self) -> bool {
        self.problems.is_empty()
    }
}

impl From<Selectors> for Options {
    fn from(selectors: Selectors) -> Self {
        Self { strict: false, selectors }
    }
}

impl Options {
    /// Whether any selector is given.
    pub fn selects(&self) -> bool {
        self.selectors != Selectors::default()
    }

    /// The same, with these patterns for `--process` unless that is given.
    pub fn or_processes(&self, patterns: Vec<String>) -> Self {
        let mut options = self.clone();
        if options.selectors.process.is_empty() {
            options.selectors.process = patterns;
        }
        options
    }

    /// What the selectors ask for.
    pub fn selection(&self) -> Result<Selection> {
        self.selectors.selection()
    }

    /// Gives the selected part of `paths` to `sink` as one trace, and warns of what is lost.
    pub fn read(&self, paths: &[PathBuf], sink: &mut dyn Sink) -> Result<Trace> {
        let selection = self.selectors.selection()?;
        let sources = Source::list(paths)?;
        let mut selector = Selector::new(selection.clone(), sink);
        if selection.names_threads() && sources.iter().all(Source::can_be_read_twice) {
            let mut names_only = Selector::new(Selection::default(), Discard);
            selector.learn_thread_names(&read_all(&sources, &selection, &mut names_only)?.0);
        }
        let (catalog, dropped) = read_all(&sources, &selection, &mut selector)?;

        let scope = selector.scope().clone();
        let mut problems = notes_of(&catalog, &scope, true);
        problems.extend(dropped_problem(scope.dropped_events().unwrap_or(dropped)));
        problems.iter().take(MOST_WARNINGS).for_each(terminal::warning);
        if problems.len() > MOST_WARNINGS {
            terminal::warning(counted((problems.len() - MOST_WARNINGS) as u64, "more problem"));
        }
        if scope.late_threads() > 0 {
            terminal::warning(format_args!(
                "{} matched --thread only after being named, and earlier events are left out; \
                 read from a file or select by id to have them",
                counted(scope.late_threads() as u64, "thread")
            ));
        }
        if !scope.unmatched().is_empty() {
            bail!("{}", scope.unmatched().join("\n"));
        }
        Ok(Trace { catalog, scope, problems })
    }

    /// `config`, for an analysis that comes after the selectors.
    pub fn configure(&self, mut config: Config) -> Result<Config> {
        config.heap.selection = self.selection()?;
        Ok(config)
    }

    /// Reads `paths` into a report.
    pub fn report(&self, paths: &[PathBuf], config: Config) -> Result<(Report, Trace)> {
        let mut analysis = Analysis::new(self.configure(config)?);
        let trace = self.read(paths, &mut analysis)?;
        Ok((analysis.report(&trace.catalog, &trace.scope), trace))
    }

    /// The status to exit with, if all else went well.
    pub fn status(&self, trace: &Trace) -> ExitCode {
        if self.strict && !trace.is_complete() {
            terminal::error("the trace is incomplete, and --strict was given");
            return ExitCode::from(BAD_INPUT);
        }
        ExitCode::SUCCESS
    }
}

/// Gives the catalog of all sources, and the number of events that they dropped.
fn read_all(
    sources: &[Source],
    selection: &Selection,
    sink: &mut Selector<impl Sink>,
) -> Result<(Catalog, u64)> {
    ensure!(!sources.is_empty(), "no trace was given");
    let progress = Progress::new(sources);
    let mut catalog = Catalog::default();
    let mut dropped = 0u64;
    for source in sources {
        sink.begin_file(&catalog, source.name());
        dropped = dropped.saturating_add(source.read(&mut catalog, selection, &progress, sink)?);
    }
    sink.finish(&catalog)?;
    Ok((catalog, dropped))
}

struct Discard;

impl Sink for Discard {
    fn events(&mut self, _: &Catalog, _: &Batch) -> std::io::Result<()> {
        Ok(())
    }
}
