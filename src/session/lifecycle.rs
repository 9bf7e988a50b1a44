//! How a recording is armed, started and stopped.

use std::sync::atomic::Ordering;

use ringtrace_trace::options::Options;
use ringtrace_trace::{Ending, Error, Sink, Summary};

use super::helper::Helper;
use super::output::Output;
use super::state::{Phase, State, current_arena, lock, with_state};
use super::{process_hooks, server};
use crate::interner;
use crate::recorder::{self, switches, untraced};
use crate::shared::entry::Entry;
use crate::sys::images::{self, Loaded};
use crate::sys::{self, KeepErrno, clock, process};

pub(super) fn start_if_armed() {
    let _errno = KeepErrno::new();
    let is_armed = with_state(|state| {
        let is_abandoned = current_arena().is_some_and(|arena| !arena.directory().is_accepting());
        if state.phase == Phase::Running && is_abandoned {
            state.switch_off();
        }
        state.phase == Phase::Armed && state.pid == std::process::id()
    });
    if is_armed && let Err(error) = start(None, Vec::new(), false) {
        untraced(|| sys::warn(format_args!("{error}; the program goes on untraced")));
    }
}

/// Starts recording, or adds to the recording that runs. With no options, starts an armed one.
pub(super) fn start(
    options: Option<&Options>,
    sinks: Vec<Box<dyn Sink>>,
    is_session: bool,
) -> Result<(), Error> {
    untraced(|| {
        process_hooks::watch_forks();
        process_hooks::watch_exit();
        let images = images::loaded();
        let mut state = lock();
        if state.phase == Phase::Stopping || is_session && state.has_session {
            return Err(Error::state("a session is already running; finish it first"));
        }
        if options.is_none() && state.phase != Phase::Armed {
            return Ok(());
        }
        let was_running = state.phase == Phase::Running;
        let before = (state.options.clone(), state.calls, state.allocations);
        let started = state.start(options, sinks, is_session, images);
        if started.is_ok() && is_session && state.link.is_some() {
            state.recorders_settings = Some(before.clone());
        }
        if started.is_err() && state.phase != Phase::Running {
            state.phase = Phase::Idle;
            state.switch_off();
        } else if started.is_err() && was_running {
            (state.options, state.calls, state.allocations) = before;
        }
        let hooks = if was_running { Vec::new() } else { state.on_start.clone() };
        let wants_samples = state.options.sample_hz.is_some();
        drop(state);
        started?;
        interner::sync_images();
        recorder::review_ring();
        if wants_samples {
            recorder::prepare_sampling();
        }
        hooks.into_iter().for_each(|hook| hook());
        Ok(())
    })
}

/// Ends what `start` began. Under `record` that is only this process's own copy of the trace.
pub(super) fn stop(ending: Ending) -> Option<Result<Summary, Error>> {
    let _errno = KeepErrno::new();
    untraced(|| {
        let mut state = lock();
        if state.pid != std::process::id() || state.helper.as_ref().is_some_and(Helper::is_this_thread) {
            return None;
        }
        state.has_session = false;
        if state.link.is_none() && state.phase == Phase::Armed {
            state.phase = Phase::Idle;
            state.switch_off();
        }
        let helper = state.helper.take()?;
        state.outputs.clear();
        state.options.output = None;
        let is_local = state.link.is_none();
        if is_local {
            state.phase = Phase::Stopping;
            state.switch_off();
        }
        // Sinks may take their time, and may run code that needs the lock.
        drop(state);
        let result = helper.finish(ending);
        if is_local {
            server::stop_listening();
            let mut state = lock();
            state.phase = Phase::Idle;
            state.descriptors.clear();
        } else {
            lock().return_to_recorders_settings();
        }
        Some(result)
    })
}

impl State {
    /// Switches events on, for the first of them to start the recording.
    pub(super) fn arm(&mut self, options: Options) {
        self.folder = std::env::current_dir().unwrap_or_default();
        self.take_options(options);
        (self.phase, self.pid, self.armed_unix_ns) = (Phase::Armed, std::process::id(), clock::unix_ns());
        self.publish();
    }

    fn return_to_recorders_settings(&mut self) {
        if let Some(settings) = self.recorders_settings.take().filter(|_| switches::is_recording()) {
            (self.options, self.calls, self.allocations) = settings;
            self.publish();
        }
    }

    fn take_options(&mut self, mut options: Options) {
        // Spelled out, so that the options mean the same once merged or printed.
        options.calls = options.times_calls();
        options.has_other_events = true;
        (self.calls, self.allocations) = (options.records_calls(), options.records_allocations());
        self.options = options;
    }

    fn start(
        &mut self,
        given: Option<&Options>,
        mut sinks: Vec<Box<dyn Sink>>,
        is_session: bool,
        images: (u64, Vec<Loaded>),
    ) -> Result<(), Error> {
        let folder = std::env::current_dir().unwrap_or_default();
        if self.phase == Phase::Idle || is_session {
            self.folder.clone_from(&folder);
        }
        if let Some(given) = given {
            let mut merged = given.clone();
            if self.phase != Phase::Idle {
                merged = self.options.clone();
                merged.merge(given);
                // The drain cannot change between timed and untimed calls, and `record` has the say.
                if (self.link.is_some() || self.phase == Phase::Running) && self.options.records_calls() {
                    (merged.calls, merged.counts) = (self.options.calls, self.options.counts);
                }
            }
            self.take_options(merged);
        }
        let asked = given.unwrap_or(&self.options);
        let wants_default =
            self.link.is_none() && (sinks.is_empty() && self.helper.is_none() || asked.flight.is_some());
        let path =
            (self.options.output.clone()).or_else(|| wants_default.then(|| super::output::DEFAULT.into()));
        let mut flight = None;
        if let Some(path) = path.filter(|path| !self.outputs.contains(path)) {
            let since = (!is_session).then_some(if self.phase == Phase::Idle {
                clock::unix_ns()
            } else {
                self.armed_unix_ns
            });
            let place = if folder == self.folder { path.clone() } else { self.folder.join(&path) };
            let output = Output::open(&place, since, self.is_fork && !is_session)?;
            self.descriptors.push(output.for_child());
            self.outputs.push(path.clone());
            self.options.output = Some(path);
            match self.options.flight {
                Some(size) if self.link.is_none() && self.helper.is_none() => {
                    flight = Some(output.into_flight(size))
                }
                Some(size) => sinks.push(Box::new(output.into_flight(size))),
                None => sinks.push(Box::new(output.into_writer())),
            }
        }
        let started = self.start_draining(sinks, flight, is_session, images);
        if started.is_err() && self.helper.is_none() {
            self.outputs.clear();
        }
        started
    }

    fn start_draining(
        &mut self,
        sinks: Vec<Box<dyn Sink>>,
        flight: Option<crate::drain::Flight>,
        is_session: bool,
        images: (u64, Vec<Loaded>),
    ) -> Result<(), Error> {
        if let Some(port) = self.options.port.filter(|_| !self.is_fork) {
            match server::listen_with(self, port) {
                // Under `record` every process is given the port, and the first one takes it.
                Err(error) if self.link.is_some() => sys::warn(error),
                listening => drop(listening?),
            }
        }
        let is_first = self.phase != Phase::Running;
        let arena = self.arena()?;
        if is_first {
            // The drain reads it after it has been told of the arena.
            arena.header().history.store(arena.table().newest(), Ordering::Relaxed);
            arena.push(&Entry::Define { id: 0, key: 0, definition: process::describe().into() });
            arena.push(&Entry::Options(Options { output: None, ..self.options.clone() }.to_string()));
            interner::define_images(images);
            switches::begin_epoch();
            self.noted.clear();
            if let Some(link) = &self.link {
                link.announce(arena)?;
                self.phase = Phase::Running;
            }
        }
        match (&self.helper, &self.link) {
            (Some(helper), _) if helper.has_thread() => sinks.into_iter().for_each(|sink| helper.add(sink)),
            (_, Some(link)) if !sinks.is_empty() => {
                let socket = link.follow(arena)?;
                self.descriptors.push(socket.for_child());
                self.helper = Some(Helper::follow(arena, socket, sinks)?);
            }
            (None, Some(_)) if is_session => self.helper = Some(Helper::count_only(arena)),
            (_, Some(_)) => {}
            (_, None) => self.helper = Some(Helper::drain(arena, &self.options, sinks, flight)?),
        }
        (self.phase, self.pid) = (Phase::Running, std::process::id());
        self.has_session |= is_session;
        process_hooks::watch_signals(&self.options, self.link.is_none());
        self.publish();
        Ok(())
    }
}
