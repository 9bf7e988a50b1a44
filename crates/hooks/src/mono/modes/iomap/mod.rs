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
use ringtrace_trace::options::Vocabulary;

use super::output::{Output, STANDARD_OUTPUT, exit_after_help};
use crate::mono::api::profiler::Profiler;
use crate::mono::api::*;
use crate::mono::common::shutdown;

mono_api! {
    fn load;
    safe fn mono_debug_enabled() -> c_int;
    safe fn mono_debug_init(format: c_int);
}

const MONO_SYMBOLS: c_int = 1;

const HELP: &str = "\
Usage: mono --profile=ringtrace:iomap[,OPTION...] PROGRAM.exe
  strings      also say where each path's string was made; slows string allocation
  output=FILE  where the summary goes; standard output by default
An output may also be +FILE (adds the process id), #DESCRIPTOR or |COMMAND.";

/// The process that is to write the summary, and where.
static SUMMARY: Mutex<Option<(u32, Output)>> = Mutex::new(None);

struct IomapOptions {
    tracks_strings: bool,
    output: String,
}

const VOCABULARY: Vocabulary<'_, IomapOptions> = Vocabulary::new(&[
    ("strings", |to, given| given.flag().map(|is_on| to.tracks_strings = is_on)),
    ("output", |to, given| given.needed("FILE").map(|file| to.output = file.into())),
    ("help", |_, _| exit_after_help(HELP)),
]);

pub fn init(text: &str) -> Result<(), String> {
    let mut options = IomapOptions { tracks_strings: false, output: STANDARD_OUTPUT.into() };
    VOCABULARY.apply(&mut options, text).map_err(|error| error.to_string())?;

    let mut summary = SUMMARY.lock().unwrap_or_else(PoisonError::into_inner);
    if summary.is_some() {
        return Err("`iomap` is named twice; give all its options in one `--profile`".into());
    }
    load().and(attached::load()).and(framework::load())?;
    *summary = Some((std::process::id(), Output::open(&options.output)?));
    if mono_debug_enabled() == 0 {
        mono_debug_init(MONO_SYMBOLS);
    }
    let profiler = Profiler::new();
    location::start(profiler)?;
    intercept::start(profiler)?;
    if options.tracks_strings {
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
