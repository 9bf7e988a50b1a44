//! The recording of a process that has no `Session` to hold: it is asked for by the environment or a
//! hook, goes on in forked children, and ends at exit.

use ringtrace_trace::options::Options;
use ringtrace_trace::{Ending, Error, Resolver, Sink, Summary};

pub use super::control::flush;
pub use super::control::{options, sample_rate};
use super::drain_thread::RESOLVER;
use super::lifecycle::{self, Starter};
use super::link;
use super::state::{Phase, with_state};
use crate::allocator;
use crate::current::switches;
use crate::recorder::untraced;
use crate::shared::notice::News;
use crate::sys::{self, clock};

/// The variable that holds the options.
pub const VARIABLE: &str = "RINGTRACE";

/// Has a drain in this process name native code with what `make` gives.
pub fn set_resolver(make: fn() -> Box<dyn Resolver>) {
    RESOLVER.get_or_init(|| make);
}

#[cfg(not(any(ringtrace_off, ringtrace_portable)))]
sys::lifetime::at_load!(at_load);

/// Lets a Rust program under `record` be traced without a `Session`. The shared library arms itself.
#[cfg_attr(ringtrace_off, allow(dead_code))]
extern "C" fn at_load() {
    if !cfg!(ringtrace_library) && link::is_asked_for() {
        arm();
    }
}

/// The options in the environment, if there are any.
pub fn options_from_environment() -> Result<Option<Options>, Error> {
    let Some(text) = sys::process::trusted_variable(VARIABLE) else { return Ok(None) };
    let text = text.to_str().ok_or_else(|| Error::option(format!("{VARIABLE} is not UTF-8")))?;
    Options::parse(text).map(Some).map_err(|error| Error::option(format!("in {VARIABLE}: {error}")))
}

/// Reads the environment, and if it asks for a recording, has the first event start one.
pub fn arm() {
    // The library asks at several moments of loading, since any may be the first.
    if switches::is_recording() {
        return;
    }
    untraced(|| {
        let link = link::join();
        if link.is_none() && link::is_asked_for() {
            return;
        }
        let options = match (options_from_environment(), link) {
            (Ok(None), None) => return,
            (Ok(options), None) => options.unwrap_or_default(),
            (Ok(options), Some(link)) => {
                let options = options.or_else(|| Options::parse(&link.hub.options()?).ok());
                Options { output: None, port: link.hub.port(), ..options.unwrap_or_default() }
            }
            (Err(error), _) => {
                link.inspect(|link| _ = link.post(News::Failed, 0, error.to_string().as_bytes()));
                return sys::warn(format_args!("{error}; the program goes on untraced"));
            }
        };
        lifecycle::prepare_process();
        let is_new = with_state(|state| {
            let is_new = matches!(state.phase, Phase::Idle) && state.link.is_none();
            if is_new {
                state.link = link;
                state.arm(options);
            }
            is_new
        });
        if let Some(link) = link.filter(|_| is_new) {
            let of_crate = || News::CrateLoaded { sees_heap: allocator::is_installed() };
            let news = if cfg!(ringtrace_library) { News::LibraryLoaded } else { of_crate() };
            link.post(news, clock::now_ns(), sys::process::started_as());
        }
    });
}

/// Does now what the start of a recording would ask of the C library and the loader, for one that may start later.
pub fn prepare() {
    untraced(lifecycle::prepare_process);
}

/// Has `hook` run after a command has changed the settings, and after a `record` has attached or left.
pub fn after_change(hook: fn()) {
    let has_room = super::control::AFTER_CHANGE.iter().any(|place| place.set(hook).is_ok());
    debug_assert!(has_room);
}

/// Whether `ringtrace record` reads this process's rings.
pub fn is_under_record() -> bool {
    link::get().is_some()
}

/// Starts recording now, or adds events and sinks to the recording that runs.
pub fn start(options: Options, sinks: Vec<Box<dyn Sink>>) -> Result<(), Error> {
    lifecycle::start(Starter::Hook(&options), sinks)
}

/// Has `hook` run with the options of each call of [`start`], before any thread of ours is started for it.
pub fn before_start(hook: fn(&Options)) {
    let has_room = lifecycle::BEFORE_START.iter().any(|place| place.set(hook).is_ok());
    debug_assert!(has_room);
}

/// Has `hook` run whenever a recording starts, in forked children too.
pub fn on_start(hook: fn()) {
    with_state(|state| state.on_start.push(hook));
}

/// Ends the recording and finishes its sinks. `None` if there is nothing of this process's own to end.
pub fn finish() -> Option<Result<Summary, Error>> {
    lifecycle::stop(Ending::Finished)
}
