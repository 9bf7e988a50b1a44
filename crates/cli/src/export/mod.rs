//! `ringtrace export`.

mod format;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ringtrace_analysis::{Analysis, Both, Config};
use ringtrace_export::timeline::Longest;
use ringtrace_export::{self as export, Exporter, Labels, Limits, Page};
use ringtrace_mono_formats::{aot, mlpd};

use self::format::{Format, Weight};
use crate::input::{self, Trace};
use crate::output::Output;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringtrace export trace.rtrace -o report.html
  ringtrace export trace.rtrace --format perfetto --from 2s --to 2.5s -o slow.pftrace
  ringtrace export trace.rtrace --format flamegraph --weight bytes -o heap.svg
  ringtrace export trace.rtrace --format parquet --release 1.4.0 -o fleet/web-17.parquet
  ringtrace export trace.rtrace --format folded -o - | grep parse")]
pub struct Args {
    /// Traces (.rtrace or .mlpd) to export as one; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write [default: what the output's name ends in]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Where to write it; `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// What flamegraph, folded and pprof measure [default: the first that the trace has]
    #[arg(long, ignore_case = true)]
    weight: Option<Weight>,
    /// Parquet's `release` column: the version of the traced program
    #[arg(long, value_name = "TEXT")]
    release: Option<String>,
    /// Parquet's `run` column [default: host, process id and start time]
    #[arg(long, value_name = "TEXT")]
    run: Option<String>,
    #[command(flatten)]
    frames: input::Frames,
    #[command(flatten)]
    input: input::Options,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let format = args.format.or_else(|| Format::of_file(&args.output));
    let format = format.context("the output's name does not tell its format; give --format")?;
    ensure!(args.weight.is_none() || format.has_weight(), "--weight is for flamegraph, folded and pprof");
    let has_labels = args.release.is_some() || args.run.is_some();
    ensure!(!has_labels || format == Format::Parquet, "--release and --run are for parquet");
    let output = Output::create(&args.output, &args.files)?;
    ensure!(
        !(format.is_binary() && output.is_terminal()),
        "this format is binary, and the output is a terminal"
    );

    let (trace, warnings) = write(&args, format, &output)?;
    warnings.iter().for_each(terminal::warning);
    let status = args.input.status(&trace);
    if status == ExitCode::SUCCESS {
        output.commit()?;
    }
    Ok(status)
}

/// Writes the HTML report of a whole trace.
pub fn write_html(trace: &Path, output: &Path) -> Result<()> {
    let files = [trace.to_owned()];
    let output = Output::create(output, &files)?;
    html(&input::Options::default(), input::Frames::default(), &files, &output)?;
    output.commit()
}

/// Gives what was read, and warnings about what was written.
fn write(args: &Args, format: Format, mut out: &Output) -> Result<(Trace, Vec<String>)> {
    let Args { input, files, .. } = args;
    let stream = |sink: &mut dyn Exporter| Ok((input.read(files, sink)?, sink.warnings()));
    match format {
        Format::Html => Ok((html(input, args.frames, files, out)?, Vec::new())),
        Format::Perfetto => stream(&mut export::perfetto(out)),
        Format::Chrome => stream(&mut export::chrome(out)),
        Format::Speedscope => stream(&mut export::speedscope(out)?),
        Format::Parquet => stream(&mut export::parquet(
            out,
            Labels { run: args.run.clone(), release: args.release.clone() },
        )?),
        Format::Flamegraph | Format::Folded | Format::Pprof => {
            // pprof hides frames by itself.
            let frames = input::Frames {
                library_frames: args.frames.library_frames || format == Format::Pprof,
                ..args.frames
            };
            let (report, trace) = input.report(files, frames.applied_to(Config::default()))?;
            // These formats have no place to say that the tree of calls was cut short.
            report.notes.iter().for_each(terminal::note);
            let weight = args.weight.map(Into::into);
            let warnings = match format {
                Format::Flamegraph => {
                    export::write_flamegraph(out, &report, &trace.catalog, weight, frames.full_names)?
                }
                Format::Folded => export::write_folded(out, &report, weight, frames.full_names)?,
                _ => export::write_pprof(out, &report, &trace.catalog, weight)?,
            };
            Ok((trace, warnings))
        }
        Format::Mlpd => {
            let mut writer = mlpd::Writer::new(out, mlpd::WriterOptions::default());
            Ok((input.read(files, &mut writer)?, writer.omissions()))
        }
        Format::Aotprofile => {
            let mut collector = aot::Collector::default();
            let trace = input.read(files, &mut collector)?;
            let profile = collector.profile();
            ensure!(
                !profile.methods().is_empty(),
                "the trace has no managed methods that an .aotprofile can name"
            );
            out.write_all(&profile.to_bytes())?;
            Ok((trace, collector.omissions()))
        }
    }
}

fn html(input: &input::Options, frames: input::Frames, files: &[PathBuf], out: &Output) -> Result<Trace> {
    let mut analysis = Analysis::new(input.configure(frames.applied_to(Page::configure(Config::default())))?);
    let mut timeline = Longest::default();
    let trace = input.read(files, &mut Both(&mut analysis, &mut timeline))?;
    let report = analysis.report(&trace.catalog, &trace.scope);
    let page = Page::new(&report, &trace.catalog, &trace.scope, Limits::FILE, frames.full_names);
    export::write_html(out, &page, timeline, &trace.catalog, &trace.scope)?;
    Ok(trace)
}
