//! `--profile=ringtrace:dormant`: asks Mono at its start for all that it grants only then, and records nothing until
//! `record --pid` or a command wakes it. A Mono that had no such start is served here too, with what it still allows.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use ringtrace::unstable::attach::is_attached;
use ringtrace::unstable::control::{ambient, note, wake_by_command};
use ringtrace_trace::options::Options;

use super::{port, recording};
use crate::host::is_mono;
use crate::mono::api::{self, mono_get_root_domain, profiler};
use crate::mono::common::events::Events;
use crate::mono::common::runtime::{self, PROFILER};
use crate::mono::common::{lines, names};
use crate::mono::sources::{allocations, calls, sampling, stacks};

const START: &str = "`--profile=ringtrace:dormant`";
/// The events for which Mono does extra work as long as they have a callback.
const COSTLY: [&str; 6] = [
    "mono_profiler_set_gc_allocation_callback\0",
    "mono_profiler_set_gc_moves_callback\0",
    "mono_profiler_set_gc_roots_callback\0",
    "mono_profiler_set_jit_begin_callback\0",
    "mono_profiler_set_jit_failed_callback\0",
    "mono_profiler_set_jit_done_callback\0",
];

enum Start {
    /// With the options of a recording that a command starts.
    Dormant(Box<Options>),
    /// The library was loaded into a Mono that was running.
    Late,
}

static STARTED: OnceLock<Start> = OnceLock::new();

fn dormant_options() -> Option<&'static Options> {
    if let Start::Dormant(options) = STARTED.get()? { Some(options) } else { None }
}

pub fn init(text: &str) -> Result<(), String> {
    let mut options = Options::parse(text).map_err(|error| error.to_string())?;
    options.has_other_events = true;
    let refused = [
        ("args", !options.args.is_empty()),
        ("alloc-native", options.alloc_native),
        ("heapshot", options.heapshot.is_some()),
        ("patch", !options.patch.is_empty()),
    ];
    if let Some((name, _)) = refused.iter().find(|(_, is_set)| *is_set) {
        return Err(format!(
            "option `{name}` needs a recording from the start, which `dormant` does not make"
        ));
    }
    // Under `record`, or with another mode, the recording is there already.
    if ambient::options().is_some() {
        return Ok(());
    }
    ambient::prepare();
    prepare()?;
    lines::turn_on(true);
    allocations::allow();
    sampling::allow_switching();
    if options.records_calls() {
        calls::trace(calls::Scope::Program);
    }
    if let Some(asked) = options.port.take() {
        port::open(asked)?;
        wake_by_command(wake);
    }
    STARTED.get_or_init(|| Start::Dormant(Box::new(options)));
    Ok(())
}

fn prepare() -> Result<(), String> {
    recording::load()?;
    recording::install();
    stacks::record_whole();
    ambient::after_change(follow);
    Ok(())
}

/// Starts the recording that the dormant start has described.
fn wake() -> Result<(), String> {
    let options = dormant_options().ok_or("the program is still starting")?;
    ambient::start(options.clone(), Vec::new()).map_err(|error| error.to_string())
}

/// Sets the callbacks that the recording now needs, and takes the costly ones away once there is none.
fn follow() {
    // Relaxed: commands and errands come one at a time.
    static IS_AWAKE: AtomicBool = AtomicBool::new(false);
    let Some(options) = ambient::options() else {
        if IS_AWAKE.swap(false, Relaxed) {
            (Events::STANDARD | Events::JIT | Events::SURVIVORS).switch(false);
            COSTLY.into_iter().for_each(|setter| PROFILER.silence(setter));
            dormant_options().is_none().then(calls::trace_no_more);
        }
        return;
    };
    IS_AWAKE.store(true, Relaxed);
    recording::enable(Events::STANDARD | Events::JIT);
    if options.records_calls() && !is_attached() {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| explain(&options));
    }
    if dormant_options().is_none() {
        options.records_calls().then(|| calls::trace(calls::Scope::Filtered));
    } else if options.records_allocations() {
        recording::enable(Events::SURVIVORS);
        allocations::install();
    } else if is_attached() && options.port.is_some() {
        // The callback is also what looks for the commands of `record`.
        allocations::install();
    }
}

/// Why an attaching `record` cannot have what it asks for, as a phrase.
pub fn check(options: &Options) -> Result<(), String> {
    if is_mono() && options.records_allocations() && dormant_options().is_none() {
        return Err(format!(
            "Mono reports allocations only if it is asked as it starts. Start it with {START}"
        ));
    }
    Ok(())
}

/// Whether the module takes the samples, if that is not a free choice.
pub fn takes_samples() -> Option<bool> {
    is_mono().then(sampling::is_switchable)
}

/// Joins a Mono that runs without the module.
pub fn wake_late() -> Result<(), String> {
    if is_mono() && STARTED.get().is_none() {
        api::load().and_then(|()| profiler::load()).and_then(|()| names::load())?;
        mono_get_root_domain().ok_or("its Mono has not started yet")?;
        names::spell_out();
        prepare()?;
        runtime::set_ready();
        STARTED.get_or_init(|| Start::Late);
    }
    Ok(())
}

/// Tells the trace what this Mono cannot give.
pub fn explain(options: &Options) {
    let has_calls = dormant_options().is_some_and(Options::records_calls);
    let wants_calls = options.records_calls() && options.patch.is_empty();
    match STARTED.get() {
        Some(Start::Late) => {
            let text = format!(
                "Mono was started without {START}. It still reports collections, exceptions, locks and compilations. It \
                 reports no allocations, and samples stop at compiled code, which has names only if Mono runs with `--jitmap`."
            );
            note(false, text);
            if wants_calls {
                let text = "Of Mono's methods, only those that were compiled during a recording have calls, and those stay slower.";
                note(true, text);
            }
        }
        Some(Start::Dormant(_)) if wants_calls && !has_calls => {
            note(
                true,
                "Managed calls are missing: Mono must be started with `--profile=ringtrace:dormant,calls` for them.",
            );
        }
        _ => {}
    }
}
