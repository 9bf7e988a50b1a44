//! `ringtrace report`.

mod apart;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ringtrace_analysis::heap::HeapOptions;
use ringtrace_analysis::{Config, Report, Section, Sort, TextOptions, write_json, write_text};
use ringtrace_trace::options::parse_duration;

use self::apart::Apart;
use crate::{input, terminal};

const EXAMPLES: &str = "\
Examples:
  ringtrace report trace.rtrace
  ringtrace report trace.rtrace --only methods --sort p99 --top 50
  ringtrace report trace.rtrace --only tree --all --depth 6
  ringtrace report trace.rtrace --from 1.5s --to 2s --thread 'worker*'
  ringtrace report trace.rtrace --include 'MyApp.*' --min-duration 20ms
  ringtrace report output.mlpd --only gc,exceptions,locks
  ssh host cat trace.rtrace | ringtrace report - --json --strict";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Traces (.rtrace or .mlpd) to report as one; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON, in which no list is cut
    #[arg(long)]
    json: bool,
    /// Show only these sections, separated by commas
    #[arg(long, value_name = "SECTION", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Section::NAMES).try_map(|name| name.parse::<Section>()))]
    only: Vec<Section>,
    /// Give each process a report of its own; with --json, one on each line
    #[arg(long)]
    apart: bool,
    /// Keep this many of the slowest calls and futures
    #[arg(long, value_name = "N", default_value_t = Config::default().slowest)]
    slowest: usize,
    /// Show the blocks that were live at this time, instead of at the end
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    live_at: Option<Duration>,
    /// Show the growth between these heap snapshots [default: the first and the last]
    #[arg(long, value_name = "A,B", value_parser = parse_snapshot_pair)]
    snapshots: Option<(usize, usize)>,
    #[command(flatten)]
    input: input::Options,
    #[command(flatten)]
    layout: Layout,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Text")]
struct Layout {
    /// Show this many rows of each table, and twice as many of the call tree [default: 15]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Show this many callers of a method, callees of a slow call, and sites of an exception [default: 2]
    #[arg(long, value_name = "N")]
    callers: Option<usize>,
    /// Show this many frames of a stack [default: 5]
    #[arg(long, value_name = "N")]
    frames: Option<usize>,
    #[command(flatten)]
    shown: input::Frames,
    /// Show every row, caller and frame, and cut no name
    #[arg(long)]
    all: bool,
    /// Order the methods by this [default: running if the trace has waits, else self]
    #[arg(long, value_name = "KEY")]
    sort: Option<SortKey>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SortKey {
    #[value(name = "self")]
    SelfTime,
    Running,
    Total,
    Calls,
    Median,
    P99,
    #[value(alias = "max")]
    Worst,
}

fn parse_snapshot_pair(text: &str) -> Result<(usize, usize), &'static str> {
    let number = |text: &str| text.trim().parse().ok().filter(|&number| number > 0);
    let pair = text.split_once(',').and_then(|(from, to)| number(from).zip(number(to)));
    pair.ok_or("give the numbers of two snapshots, counted from 1, such as `1,3`")
}

/// The usual layout, fitted to standard output.
pub fn text_options() -> TextOptions {
    TextOptions { color: input::wants_color(), width: input::terminal_width(), ..TextOptions::default() }
}

impl Args {
    fn config(&self) -> Config {
        let heap = HeapOptions {
            live_at: self.live_at,
            compare_snapshots: self.snapshots,
            library_frames: self.layout.shown.library_frames || self.layout.all,
            ..HeapOptions::default()
        };
        Config { slowest: self.slowest, heap, ..Config::default() }
    }

    fn text_options(&self) -> TextOptions {
        let (layout, usual) = (&self.layout, text_options());
        let limit =
            |given: Option<usize>, usual| given.unwrap_or(if layout.all { usize::MAX } else { usual });
        TextOptions {
            width: usual.width.filter(|_| !layout.all),
            full_names: layout.shown.full_names || layout.all,
            rows: limit(layout.top, usual.rows),
            callers: limit(layout.callers, usual.callers),
            frames: limit(layout.frames, usual.frames),
            sections: self.only.clone(),
            sort: layout.sort.map_or(Sort::Usual, |key| match key {
                SortKey::SelfTime => Sort::SelfTime,
                SortKey::Running => Sort::Running,
                SortKey::Total => Sort::Total,
                SortKey::Calls => Sort::Calls,
                SortKey::Median => Sort::Median,
                SortKey::P99 => Sort::P99,
                SortKey::Worst => Sort::Worst,
            }),
            ..usual
        }
    }

    fn print(&self, reports: impl Iterator<Item = Report>) -> io::Result<()> {
        let out = &mut io::stdout().lock();
        for (index, report) in reports.enumerate() {
            if self.json {
                write_json(out, &report, &self.only)?;
            } else {
                out.write_all(if index == 0 { b"" } else { b"\n\n" })?;
                write_text(out, &report, &self.text_options())?;
            }
        }
        Ok(())
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (printed, trace) = if args.apart {
        let mut apart = Apart::new(args.input.configure(args.config())?);
        let trace = args.input.read(&args.files, &mut apart)?;
        (args.print(apart.reports(&trace)), trace)
    } else {
        let (report, trace) = args.input.report(&args.files, args.config())?;
        (args.print(std::iter::once(report)), trace)
    };
    // A reader that stops early does not make an incomplete trace pass `--strict`.
    match printed.map_err(|error| anyhow::Error::from(error).context("cannot write the report")) {
        Err(error) if !terminal::is_closed_pipe(&error) => Err(error),
        _ => Ok(args.input.status(&trace)),
    }
}
