//! `ringtrace replay`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use ringtrace_analysis::Replay;

use crate::{input, terminal};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringtrace replay trace.rtrace --depth 3
  ringtrace replay trace.rtrace --value 42
  ringtrace replay trace.rtrace --thread 2 --from 1.5s --to 1.6s
  ringtrace replay trace.rtrace --min-duration 1ms

Each thread's lines are in order. Threads take turns in stretches, so go by the start times
to compare them. A folded line, such as `3× parse`, has the sum of its times.")]
pub struct Args {
    /// Traces (.rtrace or .mlpd) to replay as one; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    input: input::Options,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut replay = Replay::new(io::stdout(), &args.input.selection()?);
    let trace = args.input.read(&args.files, &mut replay)?;
    replay.remark().into_iter().for_each(terminal::note);
    Ok(args.input.status(&trace))
}
