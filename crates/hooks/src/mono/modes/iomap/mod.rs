//! `--profile=ringtrace:iomap`: paths that would have been found on Windows only.

mod findings;
mod intercept;
mod location;
mod resolve;
mod strings;

use std::ffi::c_int;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use ringtrace::unstable::os::warn;
use ringtrace_trace::options::{split_options, unknown_option};

use super::output::{Output, exit_after_help};
use crate::mono::api::profiler::Profiler;
use crate::mono::api::*;
use crate::mono::common::shutdown;

mono_api! {
    fn load;
    safe fn mono_debug_enabled() -> c_int;
    safe fn mono_debug_init(format: c_int);
}

const MONO_SYMBOLS: c_int = 1;

const OPTIONS: &[&str] = &["strings", "output", "help"];

const HELP: &str = "\
Usage: mono --profile=ringtrace:iomap[,OPTION...] PROGRAM.exe
  strings      also say where each path's string was made; slows string allocation
  output=FILE  where the summary goes; standard output by default
An output may also be +FILE (adds the process id), #DESCRIPTOR or |COMMAND.";

/// The process that is to write the summary, and where.
static SUMMARY: Mutex<Option<(u32, Output)>> = Mutex::new(None);

pub fn init(options: &str) -> Result<(), String> {
    let (mut tracks_strings, mut output) = (false, "#1".to_owned());
    for (name, value) in split_options(options).map_err(|error| error.to_string())? {
        match (name.as_str(), value) {
            ("help", _) => exit_after_help(HELP),
            ("strings", None) => tracks_strings = true,
            ("strings", Some(value)) => {
                return Err(format!("option `strings`: takes no value, but has `{value}`"));
            }
            ("output", Some(file)) if !file.is_empty() => output = file,
            ("output", _) => return Err("option `output`: needs a value, as in `output=FILE`".into()),
            (name, _) => return Err(unknown_option(name, OPTIONS).to_string()),
        }
    }

    let mut summary = SUMMARY.lock().unwrap_or_else(PoisonError::into_inner);
    if summary.is_some() {
        return Err("`iomap` is named twice; give all its options in one `--profile`".into());
    }
    load().and(attached::load()).and(framework::load())?;
    *summary = Some((std::process::id(), Output::open(&output)?));
    if mono_debug_enabled() == 0 {
        mono_debug_init(MONO_SYMBOLS);
    }
    let profiler = Profiler::new();
    location::start(profiler)?;
    intercept::start(profiler)?;
    if tracks_strings {
        strings::start(profiler)?;
    }
    shutdown::before_finish(|_| write_summary());
    Ok(())
}

fn write_summary() {
    match SUMMARY.lock().unwrap_or_else(PoisonError::into_inner).take() {
        Some((owner, mut output)) if owner == std::process::id() => {
            if let Err(error) = output.write_all(findings::summary().as_bytes()) {
                warn(format_args!("iomap: cannot write the summary: {error}"));
            }
        }
        // A forked child must not wait for its parent's command.
        other => std::mem::forget(other),
    }
}
