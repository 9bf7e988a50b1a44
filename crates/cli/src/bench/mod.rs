//! `ringtrace bench`.

mod child;
mod event_cost;
mod runner;
mod trial;
mod worktree;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ringtrace_trace::options::{Options, parse_duration};

pub use self::child::{Ended, forward_signals, run as run_child};
pub use self::runner::{Failure, Job, Runner};
pub use self::trial::{Clock, Trial, names_events};
pub use self::worktree::Worktree;
use crate::diff::gate;
use crate::record::{FLIGHT_FLAGS, RecordingArgs, hiding};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "\
Exits with 0, also when it cannot tell; with 1 on a regression; or with 2 if a command fails.

Examples:
  ringtrace bench --base-rev main --build make -- ./app input
  ringtrace bench --base './old/app input' --new './new/app input'
  ringtrace bench --base 'mono old.exe' --new 'mono new.exe' --budget 1m --markdown comment.md")]
pub struct Args {
    /// The command to compare against
    #[arg(long, value_name = "CMD", required_unless_present = "base_rev", requires = "new")]
    base: Option<String>,
    /// The command to judge
    #[arg(long, value_name = "CMD", required_unless_present = "base_rev")]
    new: Option<String>,
    /// Compare the working tree with this git revision, which is checked out elsewhere
    #[arg(long, value_name = "REV", conflicts_with_all = ["base", "new"], requires = "program")]
    base_rev: Option<String>,
    /// With --base-rev, the command that builds each side
    #[arg(long, value_name = "CMD", conflicts_with_all = ["base", "new"])]
    build: Option<String>,
    #[command(flatten)]
    trial: TrialArgs,
    /// With --base-rev, what to run on each side
    #[arg(last = true, value_name = "PROGRAM", conflicts_with_all = ["base", "new"])]
    program: Vec<String>,
}

/// The flags of every command that runs both sides itself.
#[derive(clap::Args)]
#[group(skip)]
#[command(mut_args = hiding(&[FLIGHT_FLAGS, &["min_duration"]]))]
pub struct TrialArgs {
    /// Stop a comparison after about this long, decided or not [default: 20s, or up to 2m for slow runs]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub budget: Option<Duration>,
    /// Fail if one run takes longer than this
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    pub timeout: Duration,
    #[command(flatten)]
    pub gate: gate::Args,
    #[command(flatten)]
    recording: RecordingArgs,
}

impl TrialArgs {
    pub fn options(&self) -> Result<Options> {
        let options = self.recording.to_options()?;
        ensure!(options.output.is_none(), "a comparison keeps no trace, so it takes no `output`");
        ensure!(
            options.min_duration.is_none() && options.flight.is_none(),
            "a comparison needs the whole of each run, so it takes neither `min-duration` nor `flight`"
        );
        Ok(options)
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let TrialArgs { budget, timeout, ref gate, .. } = args.trial;
    gate.check_outputs(&[])?;
    let (config, options) = (gate.config()?, args.trial.options()?);
    let worktree =
        args.base_rev.as_deref().map(|revision| Worktree::of(Path::new("."), revision)).transpose()?;
    let jobs = match &worktree {
        Some(worktree) => built_sides(&args, worktree)?,
        None => {
            let job = |flag, text: &Option<String>| Job::of_line(flag, text.as_deref().unwrap_or_default());
            [job("--base", &args.base)?, job("--new", &args.new)?]
        }
    };
    forward_signals();
    let trial = Trial { runner: &Runner::new(jobs, timeout)?, options, clock: Clock::Runs, budget };
    let (comparison, sides) = trial.run(&config)?;
    gate.conclude(&comparison, &sides)
}

fn built_sides(args: &Args, worktree: &Worktree) -> Result<[Job; 2]> {
    let line = args.program.join(" ");
    let sides =
        [(worktree.title.as_str(), Some(worktree.place_of(Path::new("."))?)), ("the working tree", None)];
    for (build, (side, folder)) in args.build.iter().cycle().zip(&sides) {
        terminal::note(format_args!("building {side}"));
        let job = Job { folder: folder.clone(), ..Job::of_line("--build", build)? };
        let mut command = job.command(&[]);
        if folder.is_some() {
            worktree.isolate(&mut command);
        }
        let status = command
            .stdout(std::io::stderr())
            .status()
            .with_context(|| format!("cannot run {}", job.title))?;
        ensure!(status.success(), "{} failed in {side} ({status})", job.title);
    }
    let [mut base, new] = sides.map(|(side, folder)| Job {
        title: format!("`{line}` in {side}"),
        words: args.program.clone(),
        folder,
        ..Job::default()
    });
    // Otherwise both sides would run the new build.
    if let Some(moved) = Some(Path::new(&base.words[0]))
        .filter(|it| it.is_absolute())
        .and_then(|it| worktree.place_of(it).ok())
    {
        base.words[0] = moved.to_string_lossy().into();
    }
    let target = std::env::var("CARGO_TARGET_DIR").unwrap_or_default();
    ensure!(
        !Path::new(&target).is_absolute() || !Path::new(&new.words[0]).starts_with(&target),
        "the program is in CARGO_TARGET_DIR, which the two sides cannot share; unset that, and name `target/...`"
    );
    Ok([base, new])
}
