//! `ringtrace record`.

mod attach;
mod claimed;
mod launch;
mod options;
mod outcome;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow};
use ringtrace::unstable::os::{DEFAULT_OUTPUT, with_pid};
use ringtrace_trace::options::parse_duration;

pub use attach::run_visitor;
pub use options::{FLIGHT_FLAGS, MONO_FLAGS, RecordingArgs, hiding};

use self::claimed::Claimed;
use crate::collector::{Collector, Subject};
use crate::terminal;

/// The status when the program succeeded and the recording did not.
pub const RECORDING_FAILED: u8 = 125;
/// How long processes that outlive the program are waited for.
const GRACE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringtrace record --patch --adaptive -- ./program
  ringtrace record -- mono -O=-aot app.exe
  ringtrace record --alloc -o heap.rtrace -- ./program input.txt
  ringtrace record --min-duration 20ms --flight 16M -- cargo run --release
  ringtrace record --pid 4242 --duration 10s

Exits with the program's status, or 128 plus its signal. If the program succeeded and
the recording failed or is empty, exits with 125.")]
pub struct Args {
    #[command(flatten)]
    recording: RecordingArgs,
    /// Where to write; %p is the id of this process [default: trace.rtrace]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Record a process that is running, and then leave it running. Takes samples unless told otherwise
    #[arg(long, conflicts_with_all = ["command", "follow"])]
    pid: Option<u32>,
    /// With --pid, stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "TIME", requires = "pid", conflicts_with = "command", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Wait for every process that the program leaves behind, such as a daemon
    #[arg(long)]
    follow: bool,
    /// Print nothing unless something is wrong
    #[arg(short, long)]
    quiet: bool,
    /// The program and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut options = args.recording.to_options()?;
    options.output = args.output.or(options.output);
    options.check()?;
    let asked = options.output.clone().unwrap_or_else(|| DEFAULT_OUTPUT.into());
    let path = with_pid(&asked, std::process::id());
    if let Some(pid) = args.pid {
        let request = attach::Request { pid, duration: args.duration, path: &path, is_quiet: args.quiet };
        return attach::run(&request, options).with_context(|| format!("cannot attach to process {pid}"));
    }
    let collector = Collector::bind(options.clone())?;
    let mut command = launch::command(&args.command, &collector.environment())?;
    let output = Claimed::new(&path)?;

    if args.follow {
        launch::adopt_orphans().context("cannot follow the processes that the program leaves")?;
    }
    let mut child = launch::spawn(&mut command)
        .map_err(|error| anyhow!("cannot run {}: {error}", Path::new(&args.command[0]).display()))?;
    let program = Subject::Started(launch::locate(&args.command[0]).unwrap_or_default());
    let collecting = output
        .begin()
        .map_err(Into::into)
        .and_then(|file| collector.start(file, &path, program, child.pid()));
    let status = match &collecting {
        Ok(collecting) if args.follow => {
            child.wait_for_descendants(|pid, ending| collecting.note_end(pid, ending))?
        }
        _ => child.wait()?,
    };
    let collected = collecting.and_then(|collecting| collecting.finish(GRACE));
    let is_good = match collected {
        Ok(collected) => outcome::explain(&collected, &options, Some(&args.command), &path, args.quiet),
        Err(error) => {
            terminal::error(format_args!("cannot record to {}: {error}", path.display()));
            false
        }
    };
    child.die_if_interrupted();
    Ok(ExitCode::from(if status == 0 && !is_good { RECORDING_FAILED } else { status }))
}
