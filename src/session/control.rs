//! Steering a recording while it runs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use ringtrace_trace::options::{Filter, Options};
use ringtrace_trace::{Error, ErrorKind, ThreadId};

use super::drain_thread::{DrainThread, ask};
use super::state::{Change, OPTIONS, with_state};
use crate::current::{self, library, switches};
use crate::recorder::untraced;
use crate::shared::entry::Entry;
use crate::shared::text;
use crate::{allocator, interner};

pub(super) const NO_ALLOCATOR: &str =
    "allocations cannot be seen: make `ringtrace::TracingAllocator` the `#[global_allocator]`";

/// Whether anything in this process reports allocations.
pub(super) fn can_see_heap() -> bool {
    cfg!(ringtrace_library) || allocator::is_installed() || library::heap_hooks().is_some()
}

/// What has to follow the settings, and cannot do so under the recording's lock.
pub(super) static AFTER_CHANGE: [OnceLock<fn()>; 3] = [const { OnceLock::new() }; _];

pub(super) fn tell_of_change() {
    AFTER_CHANGE.iter().filter_map(OnceLock::get).for_each(untraced);
}

pub(super) fn change(change: Change) {
    current::arena_for_events();
    with_state(|state| state.change(change));
    tell_of_change();
}

/// Switches the recording of calls on or off. Calls that are open stay paired.
pub fn set_calls(on: bool) {
    change(Change::Calls(on));
}

/// Switches the recording of allocations on or off.
pub fn set_allocations(on: bool) {
    change(Change::Allocations(on));
}

/// Replaces the filter, for calls that begin after this.
pub fn set_filter(filter: Filter) {
    // The drain filters too, and must not judge earlier calls by the new patterns.
    flush();
    change(Change::Filter(filter));
}

/// Whether the filter lets a method through.
pub fn filter_allows(name: &str, image: &str) -> bool {
    untraced(|| OPTIONS.load().as_ref().is_none_or(|options| options.filter.allows(name, image)))
}

fn push(entry: impl FnOnce() -> Entry) {
    current::arena_for_events();
    untraced(|| current::push_entry(&entry()));
}

/// The options of the armed or running recording.
pub fn options() -> Option<Arc<Options>> {
    switches::is_recording().then(|| untraced(|| OPTIONS.load_full())).flatten()
}

/// How many samples this runtime is to take a second, if any.
pub fn sample_rate() -> Option<u32> {
    options()?.sample_hz.filter(|_| with_state(|state| state.settings.samples))
}

/// Leaves a sentence for whoever reads the trace. A problem marks it as incomplete.
pub fn note(is_problem: bool, text: impl Into<String>) {
    push(|| Entry::note(is_problem, text.into()));
}

/// Says which managed runtime this is.
pub fn set_runtime_name(name: &str) {
    interner::name_runtime(name);
}

/// Gives a thread a name that the system's does not replace. Any thread may do it.
pub fn name_thread(thread: ThreadId, name: &str) {
    push(|| Entry::ThreadName { thread: thread.0, name: name.into() });
}

/// Writes what the flight recorder holds, to `path` or beside the output, and gives the file.
pub fn snapshot(path: Option<&Path>) -> Result<PathBuf, Error> {
    /// There is one place for the path and the reply.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    untraced(|| {
        let not_running = || Error::state("no recording is running");
        let arena = current::arena_for_events().ok_or_else(not_running)?;
        if with_state(|state| state.drain_thread().is_some_and(DrainThread::is_this_thread)) {
            return Err(Error::state("a sink cannot take a snapshot"));
        }
        let header = arena.header();
        // The drain may be in another process, with another folder.
        let path = path.map(std::path::absolute).transpose()?.unwrap_or_default();
        let path = path.to_str().filter(|path| path.len() < size_of_val(&header.message) - 1);
        let path =
            path.ok_or_else(|| Error::option("the path of a snapshot must be UTF-8, and under 5,000 bytes"))?;
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        text::store(&header.message, path.as_bytes());
        if !ask(arena, &header.named_snapshot) {
            return Err(not_running());
        }
        match text::load_string(&header.message).split_at_checked(1) {
            Some(("+", path)) => Ok(path.into()),
            reply => Err(Error::new(ErrorKind::Io, reply.map_or("", |(_, why)| why))),
        }
    })
}

/// Returns once the sinks have had all that was recorded before the call.
pub fn flush() {
    let Some(arena) = current::arena() else { return };
    let thread =
        with_state(|state| state.drain_thread().map(|thread| (thread.is_this_thread(), thread.sinks())));
    let (is_drain_thread, sinks) = thread.unwrap_or_default();
    if is_drain_thread || !ask(arena, &arena.header().flush) {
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
        let sinks = state.drain_thread().and_then(DrainThread::sinks);
        if let Some(why) = sinks.as_ref().and_then(|sinks| sinks.failure()) {
            return Err(Error::new(ErrorKind::Io, why));
        }
        let is_drained = current::arena().is_some_and(|arena| arena.directory().is_accepting());
        is_drained.then_some(()).ok_or_else(|| Error::state("the recording has stopped"))
    })
}
