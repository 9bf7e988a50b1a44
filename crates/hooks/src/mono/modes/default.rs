//! `--profile=ringtrace:default`: a report at exit, with no trace file and no other tool.

use std::io::{self, BufWriter, Write};
use std::sync::OnceLock;

use ringtrace_analysis::{Analysis, Config, Scope, Section, TextOptions, write_text};
use ringtrace_trace::options::{Options, split_options, unknown_option};
use ringtrace_trace::{Batch, Catalog, ProcessId, Sink};

use super::output::{Output, exit_after_help};
use super::recording;
use crate::mono::common::events::Events;

const OPTIONS: &[&str] = &["time", "alloc", "stat", "jit", "file", "help"];

const HELP: &str = "\
Usage: mono --profile=ringtrace:default[,OPTION...] PROGRAM.exe
  time       calls and their times, with callers
  alloc      allocations by method and by type
  stat       statistical samples, with call chains
  jit        time spent compiling
  file=FILE  where the report goes; standard output by default
With none of the first four: time, alloc and jit.
FILE may also be +FILE (adds the process id), #DESCRIPTOR or |COMMAND.";

/// More than `ringtrace report` shows, since there is no trace to ask again.
const ROWS: usize = 40;
const FRAMES: usize = 6;

pub fn init(options: &str) -> Result<(), String> {
    let (mut sections, mut file) = (Vec::new(), "#1".to_owned());
    for (name, value) in split_options(options).map_err(|error| error.to_string())? {
        match (name.as_str(), value) {
            ("help", _) => exit_after_help(HELP),
            ("time", None) => sections.push(Section::Methods),
            ("alloc", None) => sections.push(Section::Allocations),
            ("stat", None) => sections.push(Section::Samples),
            ("jit", None) => sections.push(Section::Jit),
            ("file", Some(value)) if !value.is_empty() => file = value,
            ("file", _) => return Err("option `file`: needs a value, as in `file=report.txt`".into()),
            (name, Some(value)) if OPTIONS.contains(&name) => {
                return Err(format!("option `{name}`: takes no value, but has `{value}`"));
            }
            (name, _) => return Err(unknown_option(name, OPTIONS).to_string()),
        }
    }
    if sections.is_empty() {
        sections = vec![Section::Methods, Section::Allocations, Section::Jit];
    }

    // The same words twice, as from `MONO_ENV_OPTIONS` and the command line, still make one report.
    static FIRST: OnceLock<String> = OnceLock::new();
    if FIRST.set(options.into()).is_err() {
        return match FIRST.get() {
            Some(first) if first == options => Ok(()),
            _ => Err("`default` is named twice; give all its options in one `--profile`".into()),
        };
    }

    let mut recorded = Options {
        calls: sections.contains(&Section::Methods),
        alloc: sections.contains(&Section::Allocations),
        has_other_events: true,
        ..Options::default()
    };
    if sections.contains(&Section::Samples) {
        recorded.set("sample", None).map_err(|error| error.to_string())?;
    }
    let events = if sections.contains(&Section::Jit) { Events::JIT } else { Events::NONE };
    let text = TextOptions {
        sections,
        rows: ROWS,
        frames: FRAMES,
        callers: FRAMES,
        mentions_flags: false,
        ..TextOptions::default()
    };
    let printer = Printer {
        analysis: Analysis::new(Config { may_use_thread: false, ..Config::default() }),
        text,
        output: Some(Output::open(&file)?),
    };
    recording::start(events, recorded, vec![Box::new(printer)])
}

/// Analyses the events as they come, and prints the report when they end.
struct Printer {
    analysis: Analysis,
    text: TextOptions,
    output: Option<Output>,
}

impl Sink for Printer {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.analysis.events(catalog, batch)
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.analysis.watermark(catalog, process, time_ns)
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        let Some(mut output) = self.output.take().map(BufWriter::new) else { return Ok(()) };
        self.analysis.finish(catalog)?;
        write_text(&mut output, &self.analysis.report(catalog, &Scope::default()), &self.text)?;
        output.flush()
    }
}
