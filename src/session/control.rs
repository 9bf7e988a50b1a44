//! Steering a recording while it runs.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ringtrace_trace::options::Filter;
use ringtrace_trace::{Error, ErrorKind, Note, ThreadId};

use super::helper::ask;
use super::lifecycle;
use super::state::{self, OPTIONS, Phase, State, with_state};
use crate::recorder::{switches, untraced};
use crate::shared::entry::Entry;
use crate::shared::text;

fn change(edit: impl FnOnce(&mut State)) {
    lifecycle::start_if_armed();
    with_state(|state| {
        if state.phase == Phase::Running && switches::is_recording() {
            edit(state);
            state.publish();
        }
    });
}

/// Switches the recording of calls on or off. Calls that are open stay paired.
pub fn set_calls(on: bool) {
    change(|state| {
        if state.calls != on {
            state.note_once(
                "Calls were switched off for a part of the run, whose time counts as their callers'.",
            );
        }
        state.calls = on;
        state.options.calls |= on && !state.options.counts;
    });
}

/// Switches the recording of allocations on or off.
pub fn set_allocations(on: bool) {
    change(|state| {
        if state.allocations && !on {
            state.note_once(
                "Allocations were switched off for a time, so blocks freed then still count as live.",
            );
        }
        state.allocations = on;
        state.options.alloc |= on && state.options.alloc_sample.is_none();
    });
}

/// Replaces the filter, for calls that begin after this.
pub fn set_filter(filter: Filter) {
    // The drain filters too, and must not judge earlier calls by the new patterns.
    super::ambient::flush();
    change(|state| {
        if state.options.filter != filter {
            state.note_once(
                "The filter changed during the run, so some methods have only a part of their calls.",
            );
        }
        state.options.filter = filter;
    });
}

impl State {
    fn note_once(&mut self, text: &'static str) {
        if !self.noted.contains(&text) {
            self.noted.push(text);
            push_note(false, text.into());
        }
    }
}

/// Whether the filter lets a method through.
pub fn filter_allows(name: &str, image: &str) -> bool {
    untraced(|| OPTIONS.load().as_ref().is_none_or(|options| options.filter.allows(name, image)))
}

fn push(entry: impl FnOnce() -> Entry) {
    state::prepare_table();
    untraced(|| state::push_entry(&entry()));
}

fn push_note(is_problem: bool, text: String) {
    state::push_entry(&Entry::Define {
        id: 0,
        key: 0,
        definition: Note::with(|note| (note.is_problem, note.text) = (is_problem, text)).into(),
    });
}

/// Leaves a sentence for whoever reads the trace. A problem marks it as incomplete.
pub fn note(is_problem: bool, text: impl Into<String>) {
    state::prepare_table();
    untraced(|| push_note(is_problem, text.into()));
}

/// Says which managed runtime this is.
pub fn set_runtime_name(name: &str) {
    push(|| Entry::Runtime(name.into()));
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
        let arena = state::arena_for_events().ok_or_else(not_running)?;
        if with_state(|state| state.helper.as_ref().is_some_and(|helper| helper.is_this_thread())) {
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
