//! The process-wide state of the recording, and every change to it.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwapOption;

use super::helper::Helper;
use super::link::Link;
use super::output::Output;
use super::{process_hooks, server};
use crate::options::Options;
use crate::recorder::{self, Site, Sites, switches, untraced};
use crate::shared::arena::Arena;
use crate::shared::entry::Entry;
use crate::sys::images::{self, Loaded};
use crate::sys::{self, ChildCopy, KeepErrno, clock, process};
use crate::{Ending, Error, Sink, Summary, interner};

/// Null until something needs it, and again in a forked child. An arena is never unmapped, since a
/// thread may write to its ring at any time after a session has ended.
static ARENA: AtomicPtr<Arena> = AtomicPtr::new(std::ptr::null_mut());
/// The options of the armed or running recording, for readers that must not take the lock.
pub(super) static OPTIONS: ArcSwapOption<Options> = ArcSwapOption::const_empty();
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    Idle,
    /// Events are switched on, and the first one starts the recording.
    Armed,
    Running,
    /// The helper thread is finishing.
    Stopping,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) phase: Phase,
    pub(super) options: Options,
    pub(super) calls: bool,
    pub(super) allocations: bool,
    /// The way to `record`, whose drain then reads the rings for as long as the process lives.
    pub(super) link: Option<&'static Link>,
    /// The thread that feeds this process's own sinks.
    pub(super) helper: Option<Helper>,
    /// The files that the helper writes, as they were asked for.
    outputs: Vec<std::path::PathBuf>,
    /// What a relative output of the environment's is relative to, wherever the program goes later.
    folder: std::path::PathBuf,
    /// Under `record`: the options and switches to go back to when the program's own recording ends.
    recorders_settings: Option<(Options, bool, bool)>,
    /// Whether a `Session` owns the helper.
    pub(super) has_session: bool,
    /// The process that the state is for; a `vfork` child shares the memory but must not start.
    pub(super) pid: u32,
    pub(super) armed_unix_ns: u64,
    /// In a forked child: the parent's arena, and its newest entry at the fork.
    pub(super) inherited: Option<(&'static Arena, u64)>,
    pub(super) is_fork: bool,
    /// Descriptors for a forked child to close.
    pub(super) descriptors: Vec<ChildCopy>,
    pub(super) on_start: Vec<fn()>,
    sites: Sites,
}

pub(super) fn lock() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether the lock is free or soon becomes so, which it never does if this thread holds it.
pub(super) fn lock_comes_free() -> bool {
    let is_free = || !matches!(STATE.try_lock(), Err(std::sync::TryLockError::WouldBlock));
    (0..1000).any(|_| {
        is_free() || {
            std::thread::sleep(std::time::Duration::from_millis(1));
            false
        }
    })
}

/// Works on the state, unseen by the hooks.
pub(super) fn with_state<T>(work: impl FnOnce(&mut State) -> T) -> T {
    let _errno = KeepErrno::new();
    untraced(|| work(&mut lock()))
}

pub(crate) fn current_arena() -> Option<&'static Arena> {
    // Pairs with the store in `set_arena`.
    // SAFETY: the pointer is null or from a leaked box.
    unsafe { ARENA.load(Ordering::Acquire).as_ref() }
}

pub(super) fn set_arena(arena: Option<&'static Arena>) {
    // Pairs with the load in `current_arena`.
    ARENA.store(
        arena.map_or(std::ptr::null_mut(), |arena| std::ptr::from_ref(arena).cast_mut()),
        Ordering::Release,
    );
}

/// The arena, if a drain is reading it. Starts an armed recording.
pub(crate) fn arena_for_events() -> Option<&'static Arena> {
    let accepting = || current_arena().filter(|arena| arena.directory().is_accepting());
    accepting().or_else(|| {
        if switches::is_recording() {
            start_if_armed();
        }
        accepting()
    })
}

/// Makes sure that there is a table to define things in.
pub(crate) fn prepare_table() {
    if current_arena().is_none() {
        start_if_armed();
        // Without an arena there can be no recording either, and that start will say why.
        let _ = with_state(State::arena);
    }
}

pub(crate) fn push_entry(entry: &Entry) {
    if let Some(arena) = current_arena() {
        arena.push(entry);
    }
}

pub(crate) fn register_site(site: &'static Site) {
    if switches::is_recording() {
        arena_for_events();
    }
    process_hooks::watch_forks();
    with_state(|state| {
        state.sites.register(site, (state.phase == Phase::Running).then_some(&state.options.filter))
    });
}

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
        sys::warn(format_args!("{error}; the program goes on untraced"));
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

    /// Brings the switches, the sites and the drain in line with the state.
    pub(super) fn publish(&mut self) {
        let options = Options { output: None, ..self.options.clone() };
        if self.phase == Phase::Running {
            push_entry(&Entry::Options(options.to_string()));
        }
        OPTIONS.store(Some(Arc::new(self.options.clone())));
        switches::apply(&self.options, self.calls, self.allocations);
        if self.phase == Phase::Running {
            self.sites.switch_all(Some(&self.options.filter));
        }
    }

    pub(super) fn switch_off(&mut self) {
        switches::switch_off();
        self.sites.switch_all(None);
    }

    fn arena(&mut self) -> Result<&'static Arena, Error> {
        if let Some(arena) = current_arena() {
            return Ok(arena);
        }
        let arena = Arena::create(self.link.is_some())
            .map_err(|error| Error::io("cannot map memory for the rings", error))?;
        let arena = &*Box::leak(Box::new(arena));
        if let Some((parent, newest)) = self.inherited.take() {
            arena.inherit(parent, newest);
        }
        // The drain reads it after it has been told of the arena.
        arena.header().uses_counter.store(clock::choose().into(), Ordering::Relaxed);
        set_arena(Some(arena));
        Ok(arena)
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

    /// In a forked child, which has neither the helper thread nor a ring.
    pub(super) fn become_child(&mut self, newest_entry: u64) {
        if let Some(arena) = current_arena() {
            self.inherited = Some((arena, newest_entry));
        }
        set_arena(None);
        self.descriptors.drain(..).for_each(|descriptor| descriptor.close());
        // Its destructor would wait for a thread that is not here, and finish the parent's files.
        std::mem::forget(self.helper.take());
        let writes_file = !std::mem::take(&mut self.outputs).is_empty() || self.phase == Phase::Armed;
        let goes_on = switches::is_recording() && (self.link.is_some() || writes_file && !self.has_session);
        if self.link.is_some() {
            self.options.output = None;
        }
        (self.has_session, self.is_fork, self.pid) = (false, true, std::process::id());
        self.phase = if goes_on { Phase::Armed } else { Phase::Idle };
        if !goes_on {
            self.switch_off();
        }
    }
}
