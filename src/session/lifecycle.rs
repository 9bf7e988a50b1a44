//! How a recording is armed, started and stopped.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use ringtrace_trace::options::{Filter, Options};
use ringtrace_trace::{Ending, Error, ErrorKind, Sink, Summary};

use super::drain_thread::DrainThread;
use super::output::Output;
use super::state::{self, Origin, Phase, Running, Settings, State, lock, with_state};
use super::{fork, link, server, signals, steering};
use crate::current::services::{self, Services};
use crate::current::{self, switches};
use crate::drain::Flight;
use crate::interner;
use crate::recorder::{self, on_own_stack, untraced};
use crate::shared::address::verb;
use crate::shared::entry::Entry;
use crate::shared::notice::News;
use crate::sys::output::DEFAULT_OUTPUT;
use crate::sys::{self, KeepErrno, clock, images, lifetime, process};

pub(super) static BEFORE_START: [OnceLock<fn(&Options)>; 3] = [const { OnceLock::new() }; _];

/// Who starts a recording, or adds to the one that runs.
#[derive(Clone, Copy)]
pub(super) enum Starter<'a> {
    /// The first event of an armed recording.
    FirstEvent,
    /// Mono's module or the C API. The recording goes on in forked children.
    Hook(&'a Options),
    Session(&'a Options),
}

impl<'a> Starter<'a> {
    fn options(self) -> Option<&'a Options> {
        match self {
            Self::FirstEvent => None,
            Self::Hook(options) | Self::Session(options) => Some(options),
        }
    }

    fn is_session(self) -> bool {
        matches!(self, Self::Session(_))
    }
}

/// Gets the process ready for a recording, so that no hook has to ask the C library or the loader.
pub(super) fn prepare_process() {
    provide_services();
    fork::watch();
    lifetime::at_exit(at_exit);
    recorder::prepare_for_threads();
    process::learn_facts();
    interner::define_images(images::loaded());
}

/// Safe in a signal handler that has not interrupted the tracer.
pub(super) fn provide_services() {
    let (check_on_record, obey_commands) = (link::check_on_record, steering::obey_commands);
    services::provide(Services {
        start_if_armed,
        check_on_record,
        obey_commands,
        define_cell: interner::define_cell,
    });
}

/// Gives `first` the filter now, and `on_change` each later one, all under the recording's lock.
pub fn follow_filter(first: impl FnOnce(Option<&Filter>), on_change: fn(Option<&Filter>)) {
    if switches::is_recording() {
        current::arena_for_events();
    }
    fork::watch();
    with_state(|state| {
        state.on_change = Some(on_change);
        first(state.filter());
    });
}

/// Called from a hook, on whatever stack and under whatever lock the program has.
fn start_if_armed() {
    on_own_stack(|| {
        let is_armed = with_state(|state| {
            let is_abandoned = current::arena().is_some_and(|arena| !arena.directory().is_accepting());
            if state.running().is_some() && is_abandoned {
                state.switch_off();
            }
            matches!(state.phase, Phase::Armed) && state.origin.pid == std::process::id()
        });
        if is_armed && let Err(error) = start(Starter::FirstEvent, Vec::new()) {
            untraced(|| match link::get() {
                Some(link) => _ = link.post(News::Failed, 0, error.to_string().as_bytes()),
                None => sys::warn(format_args!("{error}; the program goes on untraced")),
            });
        }
    });
}

/// Starts recording, or adds to the recording that runs.
pub(super) fn start(starter: Starter<'_>, sinks: Vec<Box<dyn Sink>>) -> Result<(), Error> {
    untraced(|| {
        if !matches!(starter, Starter::FirstEvent) {
            prepare_process();
        }
        if let Some(options) = starter.options() {
            BEFORE_START.iter().filter_map(OnceLock::get).for_each(|hook| hook(options));
        }
        let mut state = lock();
        if starter.options().is_some() && link::is_attached() {
            let text = "The program started a recording of its own. What it did after that is missing here.";
            current::push_entry(&Entry::note(true, text.into()));
            state.detach();
        }
        let before = state.settings.clone();
        let was_running = match (&state.phase, starter) {
            (Phase::Stopping, _)
            | (Phase::Running(Running { before_session: Some(_), .. }), Starter::Session(_)) => {
                return Err(Error::state("a session is already running; finish it first"));
            }
            (Phase::Idle | Phase::Running(_), Starter::FirstEvent) => return Ok(()),
            (phase, _) => matches!(phase, Phase::Running(_)),
        };
        if let Err(error) = state.start(starter, sinks) {
            if was_running {
                state.settings = before;
            } else if state.running().is_none() {
                state.phase = Phase::Idle;
                state.switch_off();
            }
            return Err(error);
        }
        if let Some(running) = state.running().filter(|_| starter.is_session()) {
            running.before_session = Some(Box::new(before));
        }
        let hooks = if was_running { Vec::new() } else { state.on_start.clone() };
        drop(state);
        recorder::review_ring();
        hooks.into_iter().for_each(|hook| hook());
        Ok(())
    })
}

/// Ends what `start` began. Under `record` that is only this process's own copy of the trace.
pub(super) fn stop(ending: Ending) -> Option<Result<Summary, Error>> {
    let _errno = KeepErrno::new();
    untraced(|| {
        let mut state = lock();
        if state.origin.pid != std::process::id()
            || state.drain_thread().is_some_and(DrainThread::is_this_thread)
        {
            return None;
        }
        let is_local = state.link.is_none();
        if is_local && matches!(state.phase, Phase::Armed) {
            state.phase = Phase::Idle;
            state.switch_off();
        }
        let running = state.running()?;
        let (before_session, drain_thread) = (running.before_session.take(), running.drain_thread.take()?);
        running.files.clear();
        state.settings.options.output = None;
        if is_local {
            state.phase = Phase::Stopping;
            state.switch_off();
        }
        // Sinks may take their time, and may run code that needs the lock.
        drop(state);
        let result = drain_thread.finish(ending);
        if is_local {
            server::stop_listening();
            let mut state = lock();
            state.phase = Phase::Idle;
            state.descriptors.clear();
        } else if let Some(settings) = before_session.filter(|_| switches::is_recording()) {
            let mut state = lock();
            state.settings = *settings;
            state.publish();
        }
        Some(result)
    })
}

fn at_exit(status: Option<u8>) {
    if let Some((arena, status)) = current::arena().zip(status) {
        // `record` reads them once the process is dead.
        arena.header().exit_ns.store(clock::now_ns(), Relaxed);
        arena.header().exit_status.store(u32::from(status) + 1, Relaxed);
    }
    if state::would_deadlock() {
        return;
    }
    let stopped = std::panic::catch_unwind(|| stop(status.map_or(Ending::Gone, Ending::Exited)));
    // A sink's failure was printed when it happened.
    if let Ok(Some(Err(error))) = stopped
        && error.kind() != ErrorKind::Io
    {
        untraced(|| sys::warn(error));
    }
}

impl State {
    /// Switches events on, for the first of them to start the recording.
    pub(super) fn arm(&mut self, options: Options) {
        (self.phase, self.settings, self.origin) = (Phase::Armed, Settings::new(options), Origin::now());
        self.publish();
    }

    fn start(&mut self, starter: Starter<'_>, mut sinks: Vec<Box<dyn Sink>>) -> Result<(), Error> {
        if matches!(self.phase, Phase::Idle) {
            self.origin = Origin { is_fork: self.origin.is_fork, ..Origin::now() };
        }
        if let Some(given) = starter.options() {
            self.settings = Settings::new(self.merged_with(given));
        }
        let file = self.open_file(starter, !sinks.is_empty())?;
        let (path, mut flight) = (file.as_ref().map(|output| output.asked.clone()), None);
        match (file, self.settings.options.flight) {
            (Some(output), Some(size)) if self.link.is_none() && self.drain_thread().is_none() => {
                flight = Some(output.into_flight(size));
            }
            (Some(output), Some(size)) => sinks.push(Box::new(output.into_flight(size).into_sink())),
            (Some(output), None) => sinks.push(Box::new(output.into_writer())),
            (None, _) => {}
        }
        if let Some(port) = self.settings.options.port.filter(|_| !self.origin.is_fork) {
            match server::listen_with(self, port) {
                // Under `record` an inherited port is another process's, and this one runs without.
                Err(error) if self.link.is_some() => sys::warn(error),
                listening => drop(listening?),
            }
        }
        if self.running().is_none() {
            self.begin()?;
        }
        let new_thread = self.feed(starter, sinks, flight)?;
        if self.running().is_none() {
            self.phase = Phase::Running(Running::default());
        }
        if let Some(running) = self.running() {
            running.drain_thread =
                running.drain_thread.take().filter(|_| new_thread.is_none()).or(new_thread);
            running.files.extend(path);
        }
        self.origin.pid = std::process::id();
        signals::watch(&self.settings.options, self.link.is_none());
        self.publish();
        Ok(())
    }

    fn merged_with(&self, given: &Options) -> Options {
        let old = &self.settings.options;
        if matches!(self.phase, Phase::Idle) {
            return given.clone();
        }
        let mut merged = old.clone();
        merged.merge(given);
        // The drain cannot change between timed and untimed calls, and `record` has the say.
        if (self.link.is_some() || matches!(self.phase, Phase::Running(_))) && old.records_calls() {
            (merged.calls, merged.counts, merged.adaptive) = (old.calls, old.counts, old.adaptive);
        }
        // A drain gets its source of waits as it starts.
        if self.link.is_some() || matches!(self.phase, Phase::Running(_)) {
            if merged.waits && !old.waits {
                let text = "No waits are recorded: `waits` must be among the options that the recording starts with.";
                current::push_entry(&Entry::note(true, text.into()));
            }
            merged.waits = old.waits;
        }
        merged
    }

    /// Opens the file that the options name, or the default one, unless it is being written already.
    fn open_file(&mut self, starter: Starter<'_>, has_sinks: bool) -> Result<Option<Output>, Error> {
        let has_no_output = !has_sinks && self.drain_thread().is_none();
        let options = &self.settings.options;
        let wants_flight = starter.options().unwrap_or(options).flight.is_some();
        let wants_default = self.link.is_none() && (has_no_output || wants_flight);
        let path = options.output.clone().or_else(|| wants_default.then(|| DEFAULT_OUTPUT.into()));
        let Some(path) = path.filter(|path| self.running().is_none_or(|it| !it.files.contains(path))) else {
            return Ok(None);
        };
        let output = Output::open(&path, (!starter.is_session()).then_some(&self.origin))?;
        self.descriptors.push(output.for_child());
        self.settings.options.output = Some(path);
        Ok(Some(output))
    }

    /// Tells the drain that is to come who this process is.
    fn begin(&mut self) -> Result<(), Error> {
        let arena = self.arena()?;
        // The drain reads it after it has been told of the arena.
        arena.header().history.store(arena.table().newest(), Relaxed);
        current::push_entry(&Entry::Define {
            id: 0,
            key: 0,
            definition: process::describe(self.origin.is_fork).into(),
        });
        current::push_entry(&self.settings.to_entry());
        if !cfg!(ringtrace_library) && self.link.is_none() && !self.settings.options.patch.is_empty() {
            let text = "Nothing was patched: a Rust program needs `ringtrace record --patch` for that.";
            current::push_entry(&Entry::note(true, text.into()));
        }
        switches::begin_epoch();
        if let Some(link) = &self.link {
            link.announce(arena, self.origin.is_fork);
            self.phase = Phase::Running(Running::default());
        }
        Ok(())
    }

    /// Has the events reach `sinks`, and gives the drain thread if that takes a new one.
    fn feed(
        &mut self,
        starter: Starter<'_>,
        sinks: Vec<Box<dyn Sink>>,
        flight: Option<Flight>,
    ) -> Result<Option<DrainThread>, Error> {
        let (arena, link) = (self.arena()?, self.link);
        Ok(match (self.drain_thread(), link) {
            (Some(thread), _) if thread.has_thread() => {
                sinks.into_iter().for_each(|sink| thread.add(sink));
                None
            }
            (_, Some(link)) if !sinks.is_empty() => {
                let socket = link.connect(verb::FOLLOW, arena.place())?;
                self.descriptors.push(socket.for_child());
                Some(DrainThread::follow(arena, socket, sinks)?)
            }
            (None, Some(_)) if starter.is_session() => Some(DrainThread::count_only(arena)),
            (_, Some(_)) => None,
            (_, None) => Some(DrainThread::drain(arena, &self.settings.options, sinks, flight)?),
        })
    }
}
