//! What `record` says at its end.

use std::ffi::OsString;
use std::path::Path;

use ringtrace_trace::options::{Options, glob_matches};

use super::launch;
use crate::collector::Collected;
use crate::terminal;

/// Says how the recording went, and whether it is one. There is no `command` if the process was running already.
pub fn explain(
    collected: &Collected,
    options: &Options,
    command: Option<&[OsString]>,
    path: &Path,
    quiet: bool,
) -> bool {
    let (events, dropped) = (collected.summary.events(), collected.summary.dropped_events());
    collected.errors.iter().for_each(terminal::error);
    collected.problems.iter().for_each(terminal::warning);
    if dropped > 0 {
        terminal::warning(format_args!("{dropped} events were dropped"));
    }
    if collected.has_failed_output || !collected.errors.is_empty() {
        return false;
    }
    let has_obstacle = || events == 0 && command.and_then(obstacle_of).is_some();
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
        let Some(command) = command else {
            terminal::warning(
                "nothing was recorded: the process did nothing of the kinds that were asked for, in that time",
            );
            return true;
        };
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
        let option = if ringtrace_trace::options::CAN_PATCH { "--patch" } else { "--sample" };
        format!(
            "no instrumented function ran. Add {option} to trace the program as it is. Or build C and C++ with \
             -finstrument-functions, or mark Rust functions with #[ringtrace::trace]. A script must pass its \
             environment on"
        )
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
