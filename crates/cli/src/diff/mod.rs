//! `ringtrace diff`.

pub mod gate;
pub mod load;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use ringtrace_compare::{Profile, Runs};

use self::load::Opened;
use crate::input;

#[derive(clap::Args)]
#[command(after_help = "\
Exits with 0, with 1 on a regression, or with 2 if the two cannot be compared.

Examples:
  ringtrace diff before.rtrace after.rtrace
  ringtrace diff --save baseline.json trace.rtrace
  ringtrace diff --save baseline.json run1.rtrace --repeat run2.rtrace run3.rtrace
  ringtrace diff baseline.json trace.rtrace --markdown comment.md")]
pub struct Args {
    /// The trace or saved summary to compare against; `-` is standard input
    base: PathBuf,
    /// The trace or saved summary to judge
    #[arg(required_unless_present = "save")]
    new: Option<PathBuf>,
    /// More runs of the base, which show how much its counts vary
    #[arg(long, value_name = "FILE", num_args = 1..)]
    repeat: Vec<PathBuf>,
    /// Save a summary of NEW, or else of the base's runs, to commit as a baseline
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
    if args.new.is_none() && args.gate.asks_for_output() {
        bail!("there is nothing to report on one trace; name both BASE and NEW");
    }
    let paths: Vec<&Path> =
        [&args.base].into_iter().chain(&args.repeat).chain(&args.new).map(|path| &**path).collect();
    ensure!(paths.iter().filter(|&&path| path == "-").count() <= 1, "only one side can be standard input");
    args.gate.check_outputs(&paths)?;
    let config = args.new.as_ref().map(|_| args.gate.config()).transpose()?;
    let mut opened =
        paths.iter().map(|path| Opened::new(path, &input)).collect::<anyhow::Result<Vec<_>>>()?;
    let keeps_harness = opened.iter().any(Opened::keeps_harness);
    let new = config.as_ref().and_then(|_| opened.pop());

    let mut bases = opened.into_iter().map(|file| file.read(&input, keeps_harness));
    let mut base = bases.next().expect("BASE is required")?;
    if !args.repeat.is_empty() {
        let mut runs = Runs::default();
        for (run, path) in [Ok(base)].into_iter().chain(bases).zip(&paths) {
            runs.add(run?.summary()).with_context(|| format!("{} is no run of the base", path.display()))?;
        }
        base = runs.summary().into();
    }
    let Some((new, config)) = new.zip(config) else {
        save(&args, &base)?;
        return Ok(ExitCode::SUCCESS);
    };
    let sides = [base, new.read(&input, keeps_harness)?];
    let comparison = ringtrace_compare::diff(sides[0].summary(), sides[1].summary(), &config, args.time)?;
    save(&args, &sides[1])?;
    args.gate.conclude(&comparison, &sides)
}

fn save(args: &Args, profile: &Profile) -> anyhow::Result<()> {
    let Some(path) = &args.save else { return Ok(()) };
    ensure!(args.new.is_none() || path != Path::new("-"), "`--save -` takes one trace, not two");
    gate::write_file(path, |out| profile.summary().write(out, args.time))
}
