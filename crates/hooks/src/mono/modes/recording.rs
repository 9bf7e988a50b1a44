//! Starts the recording, or widens the one that runs, and sets the callbacks that feed it.

use std::sync::{LazyLock, Once};

use ringtrace::unstable::control::{ambient, listen, note, set_runtime_name};
use ringtrace_trace::Sink;
use ringtrace_trace::options::{Heapshot, Options};

use crate::mono::api::*;
use crate::mono::common::events::Events;
use crate::mono::common::places;
use crate::mono::common::runtime::{self, PROFILER};
use crate::mono::common::shutdown::{self, Ending};
use crate::mono::common::{fields, names};
use crate::mono::sources::{
    allocations, args, background, calls, counters, exceptions, futures, gc, heap, heapshot, jit, metadata,
    samples, sampling, stacks, threads,
};

/// Records `events` and whatever `options` names, beside what is recorded already. Only during init.
pub fn start(events: Events, options: Options, sinks: Vec<Box<dyn Sink>>) -> Result<(), String> {
    let mut wanted = options.clone();
    if let Some(inherited) = INHERITED.as_ref() {
        wanted.merge(inherited);
    }
    open(options, sinks)?;
    enable(events);
    follow(&wanted)
}

/// What `record` or `RINGTRACE` asks for, before any init has added to it.
pub static INHERITED: LazyLock<Option<Options>> = LazyLock::new(|| ambient::options().as_deref().cloned());

/// Opens the outputs, and sets only the callbacks that every recording needs.
pub fn open(options: Options, sinks: Vec<Box<dyn Sink>>) -> Result<(), String> {
    LazyLock::force(&INHERITED);
    load()?;
    ambient::start(options, sinks).map_err(|error| error.to_string())?;
    install();
    Ok(())
}

/// Finds the functions of Mono that every recording needs.
pub fn load() -> Result<(), String> {
    blocking::load().and(heap::load())?;
    // These are first required inside callbacks, which should not wait for the loader's lock.
    for feature in [
        &counters::OF_PROGRAM,
        &fields::NAMES,
        &heapshot::WALKS,
        &metadata::AOT_ID,
        &metadata::VTABLES,
        &stacks::WALKS,
    ] {
        feature.is_possible();
    }
    Ok(())
}

/// Sets the callbacks that every recording needs.
pub fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: Mono hands the string over.
        set_runtime_name(&format!("Mono {}", unsafe { take_text(mono_get_runtime_build_info()) }));
        PROFILER.runtime_initialized(on_ready);
        PROFILER.runtime_shutdown_begin(on_shutdown_begin);
        PROFILER.domain_unloading(on_domain_unloading);
        PROFILER.image_unloaded(|image| {
            places::forget();
            names::forget(image);
        });
        threads::install();
        gc::install();
        shutdown::before_finish(on_end);
    });
}

/// Turns events on, at any time.
pub fn enable(mut events: Events) {
    let needs = [
        (Events::JIT, &jit::COMPILATIONS),
        (Events::THROWS | Events::MONITORS, &exceptions::THROWS_AND_LOCKS),
        (Events::COUNTERS, &counters::OF_RUNTIME),
        (Events::COUNTERS, &background::THREAD),
        (Events::CENSUS, &heapshot::WALKS),
    ];
    for (needy, feature) in needs {
        if events.has_any(needy) && !feature.require() {
            events = events.without(needy);
        }
    }
    events.switch(true);
    jit::install(events);
    metadata::install(events);
    exceptions::install(events);
    gc::install_details(events);
    if events.has_any(Events::COUNTERS) {
        background::start();
    }
}

/// Sets up what ringtrace's own options ask for.
fn follow(options: &Options) -> Result<(), String> {
    // The command server can widen the filter and turn allocations on.
    let is_controlled = options.port.is_some();
    if options.records_calls() {
        calls::trace(if is_controlled { calls::Scope::Program } else { calls::Scope::Filtered });
    }
    if !options.args.is_empty() {
        args::init(options)?;
    }
    // Following them takes call contexts, for which Mono compiles slower code.
    if options.times_calls() && (options.waits || !options.args.is_empty()) {
        futures::install();
    }
    if options.records_allocations() || is_controlled {
        allocations::allow();
        allocations::install();
    }
    if options.records_allocations() {
        enable(Events::SURVIVORS);
    }
    if options.alloc_native && !crate::malloc::is_beside_runtime() {
        note(true, "The blocks of `malloc` are missing: `alloc-native` needs `ringtrace record`.");
    }
    stacks::record_whole();
    if options.records_allocations() && (options.alloc_sample.is_none() || precompiled::is_interpreting()) {
        stacks::prefer_shadow(options.records_calls());
    }
    if let Some(when) = options.heapshot {
        enable(Events::RETENTION);
        heapshot::schedule(when);
        if when == Heapshot::OnDemand && !is_controlled {
            listen(0).map_err(|error| error.to_string())?;
        }
    } else if is_controlled {
        enable(Events::RETENTION);
        heapshot::accept_requests();
    }
    if is_controlled {
        sampling::allow_switching();
    }
    if let Some(rate) = options.sample_rate() {
        sampling::allow(sampling::DEFAULT_BACKLOG);
        sampling::start(sampling::Clock::ThreadTime, rate)?;
    }
    Ok(())
}

fn on_ready() {
    runtime::set_ready();
    metadata::announce_classes();
    sampling::on_ready();
    background::start();
    heapshot::wake_finalizer();
}

fn on_domain_unloading(domain: MonoDomain) {
    // Waiting samples point at code that is about to go.
    samples::resolve();
    places::forget();
    jit::domain_unloading(domain);
    metadata::domain_unloading(domain);
}

fn on_shutdown_begin() {
    sampling::timers::stop();
    background::stop();
    samples::resolve();
    heapshot::on_shutdown();
}

fn on_end(ending: Ending) {
    match ending {
        Ending::Orderly => {
            counters::sample();
            metadata::on_end();
        }
        Ending::Abrupt => {
            sampling::timers::stop();
            background::stop_without_mono();
            heapshot::on_abrupt_end();
        }
    }
}
