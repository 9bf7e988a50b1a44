//! `ringtrace record`.

mod launch;
mod options;

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use ringtrace::unstable::os::{DEFAULT_OUTPUT, empty, try_claim, with_pid};
use ringtrace_trace::options::{Options, glob_matches};

pub use options::RecordingArgs;

use crate::collector::{Collected, Collector};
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

Exits with the program's status, or 128 plus its signal. If the program succeeded and
the recording failed or is empty, exits with 125.")]
pub struct Args {
    #[command(flatten)]
    recording: RecordingArgs,
    /// Where to write; %p is the id of this process [default: trace.rtrace]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Wait for every process that the program leaves behind, such as a daemon
    #[arg(long)]
    follow: bool,
    /// Print nothing unless something is wrong
    #[arg(short, long)]
    quiet: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut options = args.recording.to_options()?;
    options.output = args.output.or(options.output);
    options.check()?;
    let asked = options.output.clone().unwrap_or_else(|| DEFAULT_OUTPUT.into());
    let path = with_pid(&asked, std::process::id());
    let existed = path.symlink_metadata().is_ok();
    let collector = Collector::bind(options.clone())?;
    let mut command = launch::command(&args.command, &collector.environment())?;
    let file = try_claim(&path)
        .and_then(|file| {
            file.ok_or_else(|| {
                io::Error::other("another recording is writing to it; give each its own with -o")
            })
        })
        .with_context(|| format!("cannot write {}", path.display()))?;

    if args.follow {
        launch::adopt_orphans().context("cannot follow the processes that the program leaves")?;
    }
    let mut child = match launch::spawn(&mut command) {
        Ok(child) => child,
        Err(error) => {
            if !existed {
                let _ = fs::remove_file(&path);
            }
            bail!("cannot run {}: {error}", Path::new(&args.command[0]).display());
        }
    };
    // Only now, so that a mistyped command does not cost the last trace.
    let program = launch::locate(&args.command[0]).unwrap_or_default();
    let collecting =
        empty(&file).map_err(Into::into).and_then(|()| collector.start(file, &path, &program, child.pid()));
    let status = match &collecting {
        Ok(collecting) if args.follow => {
            child.wait_for_descendants(|pid, ending| collecting.note_end(pid, ending))?
        }
        _ => child.wait()?,
    };
    let collected = collecting.and_then(|collecting| collecting.finish(GRACE));
    let is_good = match collected {
        Ok(collected) => explain(&collected, &options, &args.command, &path, args.quiet),
        Err(error) => {
            terminal::error(format_args!("cannot record to {}: {error}", path.display()));
            false
        }
    };
    child.die_if_interrupted();
    Ok(ExitCode::from(if status == 0 && !is_good { RECORDING_FAILED } else { status }))
}

/// Says how the recording went, and whether it is one.
fn explain(collected: &Collected, options: &Options, command: &[OsString], path: &Path, quiet: bool) -> bool {
    let (events, dropped) = (collected.summary.events(), collected.summary.dropped_events());
    collected.errors.iter().for_each(terminal::error);
    collected.problems.iter().for_each(terminal::warning);
    if dropped > 0 {
        terminal::warning(format_args!("{dropped} events were dropped"));
    }
    if collected.has_failed_output || !collected.errors.is_empty() {
        return false;
    }
    let has_obstacle = || events == 0 && obstacle_of(command).is_some();
    let is_unmatched = |glob: &&String| {
        !glob.is_empty() && !collected.patched_images.iter().any(|name| glob_matches(glob, name))
    };
    if let Some(glob) = options.patch.iter().find(is_unmatched).filter(|_| !has_obstacle()) {
        terminal::error(format_args!(
            "`patch={glob}` matched no image that was loaded; a pattern must match a whole file name, as `libz.so*` does"
        ));
        return false;
    }
    let keeps_only_some = options.min_duration.is_some() || options.alloc_sample.is_some();
    if events == 0 && dropped == 0 && (collected.processes == 0 || !keeps_only_some) {
        terminal::error(format_args!("nothing was recorded: {}", why_empty(options, command, collected)));
        return false;
    }
    if !collected.has_runtime {
        let for_mono = [("--args", !options.args.is_empty()), ("--heapshot", options.heapshot.is_some())];
        for (flag, _) in for_mono.iter().filter(|(_, is_set)| *is_set) {
            terminal::warning(format_args!("{flag} is for Mono programs, and none ran"));
        }
    }
    if !quiet {
        let path = path.display();
        let done = match options.flight {
            Some(_) => format!("recorded {events} events, and wrote the latest to {path}"),
            None => format!("wrote {events} events to {path}"),
        };
        terminal::note(format_args!("{done}; read them with `ringtrace report {path}`"));
    }
    true
}

/// What keeps the program itself from loading the library.
fn obstacle_of(command: &[OsString]) -> Option<String> {
    ringtrace_symbols::obstacle(&launch::locate(&command[0])?)
}

fn why_empty(options: &Options, command: &[OsString], collected: &Collected) -> String {
    let is_mono = |word: &OsString| {
        Path::new(word).file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"mono"))
    };
    if collected.processes > 0 && !options.filter.is_empty() {
        "the filters leave out every call that was made".into()
    } else if let Some(obstacle) = obstacle_of(command) {
        obstacle
    } else if command.iter().any(is_mono) && collected.processes == 0 {
        "Mono did not load the profiler module, or only compiled. `MONO_LOG_LEVEL=debug MONO_LOG_MASK=profiler` makes it say why"
            .into()
    } else if !options.patch.is_empty() {
        "no patched function ran".into()
    } else if options.records_calls() {
        "no instrumented function ran. Add --patch to trace the program as it is. Or build C and C++ with \
         -finstrument-functions, or mark Rust functions with #[ringtrace::trace]. A script must pass its \
         environment on"
            .into()
    } else if options.sample_hz.is_some() {
        "the program used too little processor time for a sample; raise the rate with --sample=HZ".into()
    } else if options.heapshot.is_some() {
        "--heapshot is for Mono programs, and none ran".into()
    } else if options.alloc_sample.is_some() {
        "the program allocated too little for a sample; lower the size of --alloc-sample".into()
    } else {
        "the program made no allocation that could be seen".into()
    }
}
