//! The profiler module that Mono loads for `--profile=ringtrace[:OPTIONS]`.

mod allocations;
mod aot;
mod api;
mod args;
mod attached;
mod blocking;
mod calls;
mod collector;
mod counters;
mod coverage;
mod default;
mod events;
mod exceptions;
mod fields;
mod framework;
mod heapshot;
mod helper;
mod iomap;
mod jit;
mod log;
mod metadata;
mod names;
mod output;
mod port;
mod precompiled;
mod profiler;
mod recording;
mod sampler_thread;
mod sampling;
mod shutdown;
mod signal_local;
mod stacks;
mod threads;

use std::ffi::{c_char, c_int};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use ringtrace::unstable::os::{DEFAULT_OUTPUT, warn};
use ringtrace_trace::options::{OPTION_NAMES, Options, split_options, unknown_option};

use api::mono_api;
use events::Events;

mono_api! {
    fn load;
    safe fn mono_jit_aot_compiling() -> c_int;
}

type Init = fn(&str) -> Result<(), String>;

/// What stands in for each of Mono's own profilers.
const MODES: &[(&str, Init)] = &[
    ("aot", aot::init),
    ("log", log::init),
    ("coverage", coverage::init),
    ("iomap", iomap::init),
    ("default", default::init),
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

fn init(options: &str) -> Result<(), String> {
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
        None => recording::start(Events::STANDARD | Events::JIT, own_options(options)?, Vec::new()),
    }
}

fn own_options(text: &str) -> Result<Options, String> {
    if let Some((first, None)) = split_options(text).map_err(|error| error.to_string())?.first() {
        let valid: Vec<_> = MODES.iter().map(|(name, _)| *name).chain(OPTION_NAMES.iter().copied()).collect();
        if !valid.contains(&first.as_str()) {
            return Err(unknown_option(first, &valid).to_string());
        }
    }
    let mut options = Options::parse(text).map_err(|error| error.to_string())?;
    // What `record`, `RINGTRACE` or an earlier init asks for takes the place of the defaults.
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    // Relaxed: inits run one after another, on one thread.
    options.has_other_events = !IS_FIRST.swap(false, Ordering::Relaxed) || recording::INHERITED.is_some();
    if !options.has_other_events {
        options.output.get_or_insert_with(|| DEFAULT_OUTPUT.into());
    }
    if let Some(asked) = options.port.filter(|&asked| port::is_inherited(asked)) {
        options.port = port::open(asked)?.and(options.port);
    }
    Ok(options)
}

/// Prints a mode's help, and ends the process before the program starts.
fn exit_after_help(help: &str) -> ! {
    let _ = writeln!(std::io::stdout(), "{help}");
    std::process::exit(0)
}
