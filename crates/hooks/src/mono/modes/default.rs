//! `--profile=ringtrace:default`: a report at exit, with no trace file and no other tool.

use std::io::{self, BufWriter, Write};
use std::sync::OnceLock;

use ringtrace_analysis::{Analysis, Config, Scope, Section, TextOptions, write_text};
use ringtrace_trace::options::{Options, Vocabulary};
use ringtrace_trace::{Batch, Catalog, ProcessId, Sink};

use super::output::{Output, STANDARD_OUTPUT, exit_after_help};
use super::recording;
use crate::mono::common::events::Events;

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

struct DefaultOptions {
    sections: Vec<Section>,
    file: String,
}

const VOCABULARY: Vocabulary<'_, DefaultOptions> = Vocabulary::new(&[
    ("time", |to, given| given.flag().map(|_| to.sections.push(Section::Methods))),
    ("alloc", |to, given| given.flag().map(|_| to.sections.push(Section::Allocations))),
    ("stat", |to, given| given.flag().map(|_| to.sections.push(Section::Samples))),
    ("jit", |to, given| given.flag().map(|_| to.sections.push(Section::Jit))),
    ("file", |to, given| given.needed("report.txt").map(|file| to.file = file.into())),
    ("help", |_, _| exit_after_help(HELP)),
]);

impl DefaultOptions {
    fn parse(text: &str) -> Result<Self, String> {
        let mut options = Self { sections: Vec::new(), file: STANDARD_OUTPUT.into() };
        VOCABULARY.apply(&mut options, text).map_err(|error| error.to_string())?;
        if options.sections.is_empty() {
            options.sections = vec![Section::Methods, Section::Allocations, Section::Jit];
        }
        Ok(options)
    }
}

pub fn init(options: &str) -> Result<(), String> {
    let DefaultOptions { sections, file } = DefaultOptions::parse(options)?;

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
        analysis: Analysis::new(Config { cores: Some(1), ..Config::default() }),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn naming_a_section_takes_the_place_of_the_usual_ones() {
        let sections = |text| DefaultOptions::parse(text).unwrap().sections;
        assert_eq!(sections("file=x"), [Section::Methods, Section::Allocations, Section::Jit]);
        assert_eq!(sections("stat,jit"), [Section::Samples, Section::Jit]);
    }
}
