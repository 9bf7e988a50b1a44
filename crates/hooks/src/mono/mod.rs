//! The profiler module that Mono loads for `--profile=ringtrace[:OPTIONS]`.
//!
//! Its layers, lowest first, are `api`, `common`, `sources` and `modes`. None imports from a higher one.

mod api;
mod common;
mod embedded;
mod modes;
mod sources;

use std::ffi::{c_char, c_int};

use ringtrace::unstable::os::warn;

use api::{mono_api, profiler};
use common::names;
pub(crate) use modes::dormant;
use modes::{aot, coverage, default, iomap, log, native};

mono_api! {
    fn load;
    safe fn mono_jit_aot_compiling() -> c_int;
}

type Init = fn(&str) -> Result<(), String>;

/// What stands in for each of Mono's own profilers, and the start that records nothing yet.
const MODES: [(&str, Init); 6] = [
    ("aot", aot::init),
    ("log", log::init),
    ("coverage", coverage::init),
    ("iomap", iomap::init),
    ("default", default::init),
    ("dormant", dormant::init),
];

const BAD_USAGE: c_int = 2;

/// Mono calls this once for each `--profile=ringtrace`, with the text after the `=`.
///
/// # Safety
/// `description` ends in NUL, and the runtime is starting up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mono_profiler_init_ringtrace(description: *const c_char) {
    // SAFETY: the caller's promise.
    let description = unsafe { api::text(description) };
    let options = description.split_once(':').map_or("", |(_, options)| options);
    if let Some(Err(why)) = profiler::shield(|| init(options)) {
        warn(why);
        // The program has not started, so nothing is lost; running it unprofiled would waste the run.
        std::process::exit(BAD_USAGE);
    }
}

/// Starts the module in a host that will not. For the library's constructor, once the recording is armed.
pub(crate) fn load_into_host() {
    embedded::load(|| init(""));
}

fn init(options: &str) -> Result<(), String> {
    embedded::note_init();
    load()?;
    let (first, rest) = options.split_once([',', ':']).unwrap_or((options, ""));
    let mode = MODES.iter().find(|(name, _)| *name == first.trim());
    if mono_jit_aot_compiling() != 0 {
        // Calls to the profiler would be baked into the compiler's output.
        if let Some((name, _)) = mode {
            warn(format_args!("the {name} profiler does not run during AOT compilation"));
        }
        return Ok(());
    }
    // In a host that loaded Mono late, the `malloc` hooks could not know that it was coming.
    crate::malloc::stand_down();
    api::load()?;
    profiler::load()?;
    names::load()?;
    if mode.is_none_or(|(name, _)| *name != "aot") {
        names::spell_out();
    }
    match mode {
        Some((_, init)) => init(rest),
        None => native::init(options, &MODES.map(|(name, _)| name)),
    }
}
