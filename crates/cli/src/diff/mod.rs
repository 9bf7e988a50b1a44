//! `ringtrace diff`.

pub mod gate;
pub mod load;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use ringtrace_compare::Profile;

use crate::input;

#[derive(clap::Args)]
#[command(after_help = "\
Exits with 0, with 1 on a regression, or with 2 if the two cannot be compared.

Examples:
  ringtrace diff before.rtrace after.rtrace
  ringtrace diff --save baseline.json trace.rtrace
  ringtrace diff baseline.json trace.rtrace --markdown comment.md")]
pub struct Args {
    /// The trace or saved summary to compare against; `-` is standard input
    base: PathBuf,
    /// The trace or saved summary to judge
    #[arg(required_unless_present = "save")]
    new: Option<PathBuf>,
    /// Save a summary of the last trace named, to commit as a baseline
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Fail on time too, and keep times in a saved summary. One pair of runs is noisy: see `bench`
    #[arg(long)]
    time: bool,
    #[command(flatten)]
    gate: gate::Args,
    #[command(flatten)]
    selectors: input::Selectors,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let input = input::Options::from(args.selectors.clone());
    ensure!(
        args.save.is_none() || !input.selects(),
        "a summary is of a whole trace, so --save takes no selectors"
    );
    let Some(new) = &args.new else {
        if args.gate.asks_for_output() {
            bail!("there is nothing to report on one trace; name both BASE and NEW");
        }
        save(&args, &load::trace_or_summary(&args.base, &input)?)?;
        return Ok(ExitCode::SUCCESS);
    };
    ensure!(args.base != Path::new("-") || new != Path::new("-"), "only one side can be standard input");
    args.gate.check_outputs(&[&args.base, new])?;
    let config = args.gate.config()?;
    let sides = [load::trace_or_summary(&args.base, &input)?, load::trace_or_summary(new, &input)?];
    let comparison = ringtrace_compare::diff(sides[0].summary(), sides[1].summary(), &config, args.time)?;
    save(&args, &sides[1])?;
    args.gate.conclude(&comparison, &sides)
}

fn save(args: &Args, profile: &Profile) -> anyhow::Result<()> {
    let Some(path) = &args.save else { return Ok(()) };
    ensure!(args.new.is_none() || path != Path::new("-"), "`--save -` takes one trace, not two");
    gate::write_file(path, |out| profile.summary().write(out, args.time))
}
