//! `ringtrace record --pid`.

mod approach;
mod visitor;

use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use ringtrace_attach::{Begun, Process};
use ringtrace_trace::options::Options;

use self::approach::Approach;
use self::visitor::Visitor;
pub use self::visitor::run_visitor;
use super::claimed::Claimed;
use super::launch::signals;
use super::{RECORDING_FAILED, outcome};
use crate::collector::{Collecting, Collector, Subject, plan_ahead};
use crate::terminal;

/// Each of these ends the recording. A stopped `record` would hold up the process, so Ctrl-Z does too.
const ENDING_SIGNALS: [i32; 5] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGTSTP];
/// A process is seen to be dead only once the kernel has freed its memory.
const DEATH_PATIENCE: Duration = Duration::from_secs(5);
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

pub struct Request<'a> {
    pub pid: u32,
    pub duration: Option<Duration>,
    pub path: &'a Path,
    pub is_quiet: bool,
}

pub fn run(request: &Request<'_>, options: Options) -> anyhow::Result<ExitCode> {
    let Request { pid, path, .. } = *request;
    // Before there are other threads, which inherit it.
    signals::change_mask(
        libc::SIG_BLOCK,
        &signals::any_of(&[&ENDING_SIGNALS[..], &[libc::SIGTTOU]].concat()),
    );
    raise_limit_of_descriptors();
    let process = Process::open(pid)?;
    let mut approach = Approach::new(&process, options)?;
    let output = Claimed::new(path)?;
    plan_ahead(&process, &approach.options);
    let mut notes = Vec::new();
    let mut visitor = match approach.job.as_ref().map(Visitor::send).transpose() {
        Err(error) if approach.is_job_optional => {
            let text = format!(
                "Only samples and waits from outside were recorded, since ringtrace cannot run in the process: {error:#}."
            );
            terminal::warning(&text);
            notes.push(text);
            (approach.job, approach.options.calls) = (None, false);
            None
        }
        visitor => visitor?,
    };

    let switches = approach.switches_for_library(pid);
    let to_start = switches.iter().flatten().next().cloned();
    let collector = Collector::bind_to(&process, approach.options.clone(), switches)?;
    let (address, subject) = (collector.address(), Subject::Running { has_runtime: visitor.is_some() });
    let collecting = collector.start(output.begin()?, path, subject, pid)?;
    let begun = visitor.as_mut().map(|visitor| visitor.begin(&address)).transpose().and_then(|begun| {
        to_start.inspect(|switches| switches.start(pid));
        let observer = approach.observer(pid, begun.as_ref().is_some_and(|begun| begun.takes_samples))?;
        let stubs = begun.map(|Begun { stubs, .. }| stubs);
        observer.map_or(Ok(()), |observer| collecting.observe(observer, stubs)).context("cannot sample it")
    });
    if begun.is_ok() {
        notes.extend(caveats(&approach.options));
        wait(request, &process, &collecting);
    }

    collecting.stop_observing();
    let (problems, pause) = visitor.map(Visitor::leave).unwrap_or_default();
    notes.extend(pause.map(|pause| {
        format!("Attaching and leaving held a thread for at most {:.1} ms.", pause.as_secs_f64() * 1e3)
    }));
    notes.into_iter().for_each(|text| collecting.remark(false, text));
    problems.into_iter().for_each(|text| collecting.remark(true, text));
    if !process.is_same_program() && !process.has_ended() {
        collecting.note_replacement();
    }
    let collected = collecting.finish(if process.has_ended() { DEATH_PATIENCE } else { Duration::ZERO })?;
    begun?;
    let is_good = outcome::explain(&collected, &approach.options, None, path, request.is_quiet);
    Ok(ExitCode::from(if is_good { 0 } else { RECORDING_FAILED }))
}

/// What a recording that begins late cannot know.
fn caveats(options: &Options) -> impl Iterator<Item = String> {
    let all = [
        (
            options.records_calls(),
            "Calls that were open when `record` attached are not in the trace, so their callees have no caller.",
        ),
        (
            options.records_allocations(),
            "Live and peak figures count only the blocks that were allocated after `record` attached.",
        ),
    ];
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into())
}

/// Returns when the recording is to end.
fn wait(request: &Request<'_>, process: &Process, collecting: &Collecting) {
    if !request.is_quiet {
        let until = if request.duration.is_some() {
            ""
        } else {
            "; Ctrl-C ends the recording, and leaves it running"
        };
        terminal::note(format_args!("attached to process {}{until}", request.pid));
    }
    let (start, duration) = (Instant::now(), request.duration.unwrap_or(Duration::MAX));
    let endings = signals::any_of(&ENDING_SIGNALS);
    while let Some(left) = duration.checked_sub(start.elapsed())
        && signals::take(&endings, left.min(LOOK_INTERVAL)).is_none()
        && process.is_same_program()
        && !collecting.has_failed_output()
    {}
}

/// Each of the process's threads takes a perf event on each processor.
fn raise_limit_of_descriptors() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result, and then a valid setting.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max, ..limit });
    }
}
