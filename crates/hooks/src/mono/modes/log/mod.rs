//! `--profile=ringtrace:log`: the options, events and file format of Mono's log profiler.

mod destination;
mod internal_calls;
mod options;

use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ringtrace::unstable::os::warn;
use ringtrace_mono_formats::mlpd::WriterOptions;
use ringtrace_trace::Sink;
use ringtrace_trace::options::Heapshot;

use super::{output, port, recording};
use crate::mono::api::profiler::Profiler;
use crate::mono::api::*;
use crate::mono::common::events::Events;
use crate::mono::sources::{allocations, calls, heapshot, sampling, stacks};
use destination::Log;
use options::LogOptions;

/// Room for Mono's `MonoCallSpec`, which has no installed header: a count, a pointer and two more words.
#[repr(C)]
#[derive(Default)]
pub struct CallSpec([usize; 16]);

mono_api! {
    fn load;
    safe fn mono_callspec_eval(method: MonoMethod, spec: &CallSpec) -> c_int;
    unsafe fn mono_callspec_parse(text: *const c_char, spec: &mut CallSpec, error: &mut *mut c_char) -> c_int;
    safe fn mono_profiler_enable_clauses() -> c_int;
}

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
    load()?;
    internal_calls::load()?;
    let callspec = options.callspec.as_deref().map(parse_callspec).transpose()?;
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
    mono_profiler_enable_clauses();
    sampling::allow(options.max_samples);

    recording::enable(ALWAYS | options.events);
    if options.recording.calls {
        calls::trace_selected(Box::new(move |method| {
            callspec.as_ref().is_none_or(|spec| mono_callspec_eval(method, spec) != 0)
        }));
    }
    if options.recording.alloc {
        allocations::install();
        // With `calls`, precompiled code stays on, so that the same calls are counted as by Mono's own.
        if !options.recording.calls && options.max_frames > 0 {
            stacks::prefer_shadow();
        }
    }
    if let Some(rate) = options.recording.sample_hz {
        sampling::start(options.sample_mode, rate)?;
    }
    heapshot::accept_requests();
    options.heapshots.iter().for_each(|&when| heapshot::schedule(when));
    Ok(())
}

fn parse_callspec(spec: &str) -> Result<CallSpec, String> {
    let (mut parsed, mut error) = (CallSpec::default(), std::ptr::null_mut());
    let c_spec = CString::new(spec).map_err(|error| error.to_string())?;
    // SAFETY: the text ends in NUL, and Mono hands over any error that it sets.
    unsafe {
        match mono_callspec_parse(c_spec.as_ptr(), &mut parsed, &mut error) {
            0 => Err(format!("option `callspec`: `{spec}`: {}", take_text(error))),
            _ => Ok(parsed),
        }
    }
}
