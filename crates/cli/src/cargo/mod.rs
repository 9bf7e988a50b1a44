//! `cargo ringtrace`.

mod build;
mod compare;
mod harness;
mod neighbours;

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use self::build::{CargoArgs, own_program};
use crate::bench::names_events;
use crate::record::{MONO_FLAGS, RecordingArgs, hiding};

/// Build a Rust package, and record its programs or compare them with a git revision.
#[derive(clap::Parser)]
#[command(name = "cargo-ringtrace", bin_name = "cargo ringtrace", version)]
pub enum Command {
    /// Build a binary, an example or a file of tests, and record it
    Record(RecordArgs),
    /// Compare the calls and allocations of each test with those of a git revision
    Test(compare::Args),
    /// Compare the counts and times of each benchmark with those of a git revision
    Bench(compare::Args),
    /// Cargo's runner, which prints how a program would be run
    #[command(hide = true)]
    Describe {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
}

#[derive(clap::Args)]
#[command(after_help = "\
Records with --patch --adaptive unless told otherwise, and exits with the program's status.

Examples:
  cargo ringtrace record --release -- input.txt
  cargo ringtrace record --alloc --test parsing -- long_lines")]
#[command(mut_args = hiding(&[MONO_FLAGS]))]
pub struct RecordArgs {
    /// Where to write [default: trace.rtrace]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    recording: RecordingArgs,
    #[command(flatten)]
    cargo: CargoArgs,
    /// For the program
    #[arg(last = true, value_name = "ARGUMENTS")]
    arguments: Vec<String>,
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Record(args) => record(args),
        Command::Test(args) => compare::run(&args, false),
        Command::Bench(args) => compare::run(&args, true),
        Command::Describe { words } => build::describe(&words),
    }
}

fn record(RecordArgs { output, recording, cargo, arguments }: RecordArgs) -> Result<ExitCode> {
    let mut options = recording.to_options()?;
    options.adaptive |= !names_events(&options);
    if options.records_calls() && options.patch.is_empty() && ringtrace_trace::options::CAN_PATCH {
        options.set("patch", None)?;
    }
    // A test runs in its package's folder.
    let output = output.or(options.output.take()).unwrap_or(ringtrace::unstable::os::DEFAULT_OUTPUT.into());
    options.output = Some(std::path::absolute(output)?);
    let runner = [own_program()?, "record".into(), format!("--options={options}"), "--".into()];
    let verb = match () {
        _ if !cargo.bench.is_empty() => "bench",
        _ if cargo.lib || !cargo.test.is_empty() => "test",
        _ => "run",
    };
    anyhow::ensure!(
        cargo.bench.len() + cargo.test.len() + usize::from(cargo.lib) <= 1,
        "one trace holds one program, so name one of --lib, --test and --bench"
    );
    let mut command = cargo.command(verb, &cargo.folder(false)?, &runner)?;
    // The build has other settings than the user's, and would replace that.
    command.arg("--target-dir").arg(cargo.target_folder()?.join("ringtrace"));
    Err(command.env_remove("RINGTRACE").arg("--").args(arguments).exec()).context("cannot run cargo")
}
