//! The recording of a process that has no `Session` to hold: it is asked for by the environment or a
//! hook, goes on in forked children, and ends at exit.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ringtrace_trace::options::Options;
use ringtrace_trace::{Ending, Error, ErrorKind, Resolver, Sink, Summary};

use super::helper::{Helper, ask};
use super::state::{self, OPTIONS, Phase, with_state};
use super::{lifecycle, link, process_hooks};
use crate::recorder::{switches, untraced};
use crate::sys;

/// The variable that holds the options.
pub const VARIABLE: &str = "RINGTRACE";

static RESOLVER: OnceLock<fn() -> Box<dyn Resolver>> = OnceLock::new();

/// Has a drain in this process name native code with what `make` gives.
pub fn set_resolver(make: fn() -> Box<dyn Resolver>) {
    RESOLVER.get_or_init(|| make);
}

pub(super) fn new_resolver() -> Option<Box<dyn Resolver>> {
    RESOLVER.get().map(|make| make())
}

/// The options in the environment, if there are any.
pub fn options_from_environment() -> Result<Option<Options>, Error> {
    let Some(text) = sys::process::trusted_variable(VARIABLE) else { return Ok(None) };
    let text = text.to_str().ok_or_else(|| Error::option(format!("{VARIABLE} is not UTF-8")))?;
    Options::parse(text).map(Some).map_err(|error| Error::option(format!("in {VARIABLE}: {error}")))
}

/// Reads the environment, and if it asks for a recording, has the first event start one.
pub fn arm() {
    untraced(|| {
        let link = link::to_recorder();
        let mut options = match options_from_environment() {
            Ok(None) if link.is_none() => return,
            Ok(options) => options.unwrap_or_default(),
            Err(error) => return sys::warn(format_args!("{error}; the program goes on untraced")),
        };
        if link.is_some() {
            options.output = None;
        }
        process_hooks::watch_forks();
        process_hooks::watch_exit();
        with_state(|state| {
            if state.phase == Phase::Idle {
                state.link = link;
                state.arm(options);
            }
        });
    });
}

/// The options of the armed or running recording.
pub fn options() -> Option<Arc<Options>> {
    switches::is_recording().then(|| untraced(|| OPTIONS.load_full())).flatten()
}

/// Whether `ringtrace record` reads this process's rings.
pub fn is_under_record() -> bool {
    untraced(link::to_recorder).is_some()
}

/// Starts recording now, or adds events and sinks to the recording that runs.
pub fn start(options: Options, sinks: Vec<Box<dyn Sink>>) -> Result<(), Error> {
    lifecycle::start(Some(&options), sinks, false)
}

/// Has `hook` run whenever a recording starts, in forked children too.
pub fn on_start(hook: fn()) {
    with_state(|state| state.on_start.push(hook));
}

/// Returns once the sinks have had all that was recorded before the call.
pub fn flush() {
    let Some(arena) = state::current_arena() else { return };
    let helper = with_state(|state| {
        state.helper.as_ref().map(|helper| (helper.is_this_thread(), Helper::sinks(helper)))
    });
    let (is_helper, sinks) = helper.unwrap_or_default();
    if is_helper || !ask(arena, &arena.header().flush) {
        return;
    }
    // Under `record` the answer only says that the events have been sent back. It orders the load.
    let Some(sinks) = sinks else { return };
    let sent = arena.header().watermark.load(std::sync::atomic::Ordering::Relaxed);
    while sinks.watermark() < sent {
        std::thread::sleep(Duration::from_micros(200));
    }
    untraced(|| drop(sinks));
}

/// A flush that says if an output has failed, or nothing drains the rings any more.
pub(super) fn checked_flush() -> Result<(), Error> {
    flush();
    with_state(|state| {
        let sinks = state.helper.as_ref().and_then(Helper::sinks);
        if let Some(why) = sinks.as_ref().and_then(|sinks| sinks.failure()) {
            return Err(Error::new(ErrorKind::Io, why));
        }
        let is_drained = state::current_arena().is_some_and(|arena| arena.directory().is_accepting());
        is_drained.then_some(()).ok_or_else(|| Error::state("the recording has stopped"))
    })
}

/// Ends the recording and finishes its sinks. `None` if there is nothing of this process's own to end.
pub fn finish() -> Option<Result<Summary, Error>> {
    lifecycle::stop(Ending::Finished)
}
