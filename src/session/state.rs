//! The process-wide state of the recording, and its lock.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwapOption;
use ringtrace_trace::Error;
use ringtrace_trace::options::Options;

use super::helper::Helper;
use super::lifecycle::start_if_armed;
use super::link::Link;
use super::process_hooks;
use crate::recorder::{Site, Sites, switches, untraced};
use crate::shared::arena::Arena;
use crate::shared::entry::Entry;
use crate::sys::{ChildCopy, KeepErrno, clock};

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
    pub(super) outputs: Vec<std::path::PathBuf>,
    /// What a relative output of the environment's is relative to, wherever the program goes later.
    pub(super) folder: std::path::PathBuf,
    /// Under `record`: the options and switches to go back to when the program's own recording ends.
    pub(super) recorders_settings: Option<(Options, bool, bool)>,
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
    /// What this recording has been told of its switches.
    pub(super) noted: Vec<&'static str>,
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

impl State {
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

    pub(super) fn arena(&mut self) -> Result<&'static Arena, Error> {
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
