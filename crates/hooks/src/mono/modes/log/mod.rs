//! `--profile=ringtrace:log`: the options, events and file format of Mono's log profiler.

mod callspec;
mod destination;
mod internal_calls;
mod options;

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ringtrace::unstable::os::warn;
use ringtrace_mono_formats::mlpd::WriterOptions;
use ringtrace_trace::Sink;
use ringtrace_trace::options::Heapshot;

use super::{output, port, recording};
use crate::mono::api::profiler::Profiler;
use crate::mono::api::*;
use crate::mono::common::events::Events;
use crate::mono::common::feature::Feature;
use crate::mono::sources::{allocations, calls, heapshot, sampling, stacks};
use callspec::CallSpec;
use destination::Log;
use options::LogOptions;

mono_api! {
    fn load;
    safe fn mono_profiler_enable_clauses() -> c_int;
}

static FINALLY_BLOCKS: Feature = Feature::new("Finally blocks that run without an exception", &[load]);

/// What a log has whatever its options.
const ALWAYS: Events = Events::union(&[Events::JIT, Events::METADATA, Events::CLASSES, Events::ROOT_RANGES]);

// Relaxed: only init writes it, before there are other threads.
static IS_LOADED: AtomicBool = AtomicBool::new(false);

pub fn init(text: &str) -> Result<(), String> {
    let mut options = LogOptions::parse(text)?;
    if options.help {
        output::exit_after_help(options::HELP);
    }
    if IS_LOADED.swap(true, Relaxed) {
        return Err("`--profile=ringtrace:log` is given twice; see MONO_ENV_OPTIONS too".into());
    }
    internal_calls::load()?;
    let callspec = options.callspec.as_deref().map(CallSpec::parse).transpose()?;
    let spelling = destination::spelling(&options)?;
    let port = options.port.or(options.heapshots.contains(&Heapshot::OnDemand).then_some(0));
    let port = port.map_or(Ok(None), port::open)?.unwrap_or(0);

    let is_rtrace = destination::is_rtrace(&spelling);
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    if is_rtrace {
        options.recording.output = Some(output::file_name(&spelling).into());
        options.events = options.events | extras_for_rtrace(&options);
    } else {
        let description = if text.is_empty() { "log".into() } else { format!("log:{text}") };
        // `mprof-report` cannot unpack its standard input.
        let gzip = options.zip && !options.report;
        let pid = Some(std::process::id());
        sinks.push(Box::new(Log::open(
            &spelling,
            WriterOptions { description, port, gzip, pid, counts_events: true, ..Default::default() },
        )?));
    }
    if options.debug {
        warn(format_args!("log: writing to `{spelling}`, port {port}, recording `{}`", options.recording));
    }
    destination::OMITS_STACKS.store(options.recording.calls && !is_rtrace, Relaxed);
    destination::CALL_DEPTH.store(options.call_depth, Relaxed);
    destination::set_max_frames(options.max_frames);
    recording::open(options.recording.clone(), sinks)?;
    Profiler::new().runtime_initialized(internal_calls::register);
    install(&options, callspec)
}

/// What only ringtrace's own reports can use: survivors, and the names of fields.
fn extras_for_rtrace(options: &LogOptions) -> Events {
    let if_so = |is_so, events| if is_so { events } else { Events::NONE };
    if_so(options.recording.alloc, Events::SURVIVORS)
        | if_so(!options.heapshots.is_empty() || options.port.is_some(), Events::RETENTION)
}

fn install(options: &LogOptions, callspec: Option<CallSpec>) -> Result<(), String> {
    // The program can turn these on later, but Mono allows for that only if it is told now.
    allocations::allow();
    if FINALLY_BLOCKS.require() {
        mono_profiler_enable_clauses();
    }
    sampling::allow(options.max_samples);

    recording::enable(ALWAYS | options.events);
    match (options.recording.calls, callspec) {
        (true, Some(callspec)) => calls::trace_selected(callspec.into_selector()),
        (true, None) => calls::trace_selected(Box::new(|_| true)),
        (false, Some(_)) => warn("option `callspec` does nothing without `calls`"),
        (false, None) => {}
    }
    if options.recording.alloc {
        allocations::install();
        // With `calls`, precompiled code stays on, so that the same calls are counted as by Mono's own.
        if !options.recording.calls && options.max_frames > 0 {
            stacks::prefer_shadow(true);
        }
    }
    if let Some(rate) = options.recording.sample_hz {
        sampling::start(sampling::Clock::Mono(options.sample_mode), rate)?;
    }
    heapshot::accept_requests();
    options.heapshots.iter().for_each(|&when| heapshot::schedule(when));
    Ok(())
}
