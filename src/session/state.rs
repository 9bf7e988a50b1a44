//! The process-wide state of the recording, and its lock.
//!
//! ```text
//! Idle ─the environment asks→ Armed ─first event→ Running ─stop→ Stopping → Idle
//!   └──────────────a session or a hook starts it─────┘
//! ```
//!
//! Under `record` a recording stays `Running` for as long as the process lives, or until a `record` that has attached
//! leaves. A forked child goes back to `Armed` or `Idle`.

use std::mem::replace;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use arc_swap::ArcSwapOption;
use ringtrace_trace::Error;
use ringtrace_trace::options::{DEFAULT_SAMPLE_HZ, Filter, Options};

use super::command::{LATE_WAITS, PARTLY_SAMPLED};
use super::drain_thread::DrainThread;
use super::link::{self, Link};
use crate::current::{self, switches};
use crate::interner;
use crate::recorder::{is_inside_tracer, untraced};
use crate::shared::arena::Arena;
use crate::shared::commands::Commands;
use crate::shared::entry::Entry;
use crate::sys::{ChildCopy, KeepErrno, clock};

/// The options of the armed or running recording, for readers that must not take the lock.
pub(super) static OPTIONS: ArcSwapOption<Options> = ArcSwapOption::const_empty();
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

#[derive(Default)]
pub(super) enum Phase {
    #[default]
    Idle,
    /// Events are switched on, and the first one starts the recording.
    Armed,
    Running(Running),
    /// The drain thread is finishing.
    Stopping,
}

#[derive(Default)]
pub(super) struct Running {
    /// Feeds this process's own sinks. Under `record` there may be none.
    pub(super) drain_thread: Option<DrainThread>,
    /// The files that it writes, as they were asked for.
    pub(super) files: Vec<PathBuf>,
    /// While a `Session` holds the recording: the settings from before, which `record` gets back.
    pub(super) before_session: Option<Box<Settings>>,
    /// What the trace has been told of its switches.
    pub(super) noted: Vec<&'static str>,
}

/// What is to be recorded.
#[derive(Clone, Default)]
pub(super) struct Settings {
    pub(super) options: Options,
    /// The switches, which commands change.
    pub(super) calls: bool,
    pub(super) allocations: bool,
    /// Whether this runtime takes the samples that the options ask for.
    pub(super) samples: bool,
}

pub(super) enum Change {
    Calls(bool),
    Allocations(bool),
    Samples(bool),
    Waits(bool),
    Filter(Filter),
}

/// Where and when a recording was asked for.
#[derive(Default)]
pub(super) struct Origin {
    /// A `vfork` child shares the state, but must not start or stop anything.
    pub(super) pid: u32,
    pub(super) is_fork: bool,
    pub(super) unix_ns: u64,
    /// What a relative output is relative to, wherever the program goes later.
    pub(super) folder: PathBuf,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) phase: Phase,
    pub(super) settings: Settings,
    pub(super) origin: Origin,
    /// The way to `record`, whose drain then reads the rings.
    pub(super) link: Option<&'static Link>,
    /// The commands to `record` that have been obeyed.
    pub(super) obeyed: Commands,
    /// In a forked child: unmapped at the first event, so that a child that only calls `exec` is spared that.
    parents_arena: Option<Box<Arena>>,
    /// Descriptors for a forked child to close.
    pub(super) descriptors: Vec<ChildCopy>,
    pub(super) on_start: Vec<fn()>,
    /// What an attaching `record` has left for the next span: its address, or nothing if it is leaving.
    pub(super) bell: Option<[[u8; 32]; 8]>,
    /// Told of each change of the switches or the filter. It gets `None` while nothing is running.
    pub(super) on_change: Option<fn(Option<&Filter>)>,
}

pub(super) fn lock() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The lock, if it is free. Safe in a signal handler that has not interrupted the tracer.
pub(super) fn try_lock() -> Option<MutexGuard<'static, State>> {
    STATE.try_lock().ok()
}

/// Whether taking the lock would wait for ever: a signal handler that forks or exits may have
/// interrupted this very thread while it held it.
pub(super) fn would_deadlock() -> bool {
    let stays_taken = |_| {
        let is_taken = matches!(STATE.try_lock(), Err(std::sync::TryLockError::WouldBlock));
        is_taken.then(|| std::thread::sleep(std::time::Duration::from_millis(1))).is_some()
    };
    is_inside_tracer() && (0..1000).all(stays_taken)
}

/// Works on the state, unseen by the hooks.
pub(super) fn with_state<T>(work: impl FnOnce(&mut State) -> T) -> T {
    let _errno = KeepErrno::new();
    untraced(|| work(&mut lock()))
}

impl Settings {
    pub(super) fn new(mut options: Options) -> Self {
        // Spelled out, so that the options mean the same once merged or printed.
        (options.calls, options.sample_hz) = (options.times_calls(), options.sample_rate());
        options.has_other_events = true;
        Self {
            calls: options.records_calls(),
            allocations: options.records_allocations(),
            samples: true,
            options,
        }
    }

    /// Gives what a reader of the trace should then know.
    fn change(&mut self, change: Change) -> Option<&'static str> {
        let options = &mut self.options;
        match change {
            Change::Calls(on) => {
                options.calls |= on && !options.counts;
                (replace(&mut self.calls, on) != on).then_some(
                    "Calls were switched off for a part of the run, whose time counts as their callers'.",
                )
            }
            Change::Allocations(on) => {
                options.alloc |= on && options.alloc_sample.is_none();
                (replace(&mut self.allocations, on) && !on).then_some(
                    "Allocations were switched off for a time, so blocks freed then still count as live.",
                )
            }
            Change::Samples(on) => {
                let was_on = replace(&mut self.samples, on) && options.sample_hz.is_some();
                options.sample_hz = options.sample_hz.or(on.then_some(DEFAULT_SAMPLE_HZ));
                (was_on != on).then_some(PARTLY_SAMPLED)
            }
            Change::Waits(on) => (!replace(&mut options.waits, on) && on).then_some(LATE_WAITS),
            Change::Filter(filter) => (replace(&mut options.filter, filter) != options.filter).then_some(
                "The filter changed during the run, so some methods have only a part of their calls.",
            ),
        }
    }

    /// The options, for the drain and the trace.
    pub(super) fn to_entry(&self) -> Entry {
        Entry::Options(Options { output: None, ..self.options.clone() }.to_string())
    }
}

impl Origin {
    pub(super) fn now() -> Self {
        let folder = std::env::current_dir().unwrap_or_default();
        Self { pid: std::process::id(), is_fork: false, unix_ns: clock::unix_ns(), folder }
    }
}

impl State {
    pub(super) fn running(&mut self) -> Option<&mut Running> {
        if let Phase::Running(running) = &mut self.phase { Some(running) } else { None }
    }

    pub(super) fn drain_thread(&mut self) -> Option<&DrainThread> {
        self.running()?.drain_thread.as_ref()
    }

    /// The filter of the recording that runs.
    pub(super) fn filter(&self) -> Option<&Filter> {
        matches!(self.phase, Phase::Running(_)).then_some(&self.settings.options.filter)
    }

    /// Brings the switches, the call sites and the drain in line with the settings.
    pub(super) fn publish(&mut self) {
        let Settings { options, calls, allocations, .. } = &self.settings;
        if self.filter().is_some() {
            current::push_entry(&self.settings.to_entry());
        }
        OPTIONS.store(Some(Arc::new(options.clone())));
        switches::apply(
            options,
            *calls,
            *allocations,
            self.link.is_some_and(|link| link.hub.port().is_some()),
        );
        if let Some((on_change, filter)) = self.on_change.zip(self.filter()) {
            on_change(Some(filter));
        }
    }

    pub(super) fn switch_off(&mut self) {
        switches::switch_off();
        self.on_change.inspect(|on_change| on_change(None));
    }

    /// Changes an armed or running recording. The trace is told once of each kind of change.
    pub(super) fn change(&mut self, change: Change) {
        if !switches::is_recording() {
            return;
        }
        let caveat = self.settings.change(change);
        if let Some((running, text)) =
            self.running().zip(caveat).filter(|(it, text)| !it.noted.contains(text))
        {
            running.noted.push(text);
            current::push_entry(&Entry::note(false, text.into()));
        }
        self.publish();
    }

    pub(super) fn arena(&mut self) -> Result<&'static Arena, Error> {
        let (hub, fail) =
            (self.link.map(|link| &link.hub), |it| Error::io("cannot map memory for the rings", it));
        if let Some(arena) = current::arena() {
            if arena.is_shared() != hub.is_some() {
                interner::move_arena(arena, hub).map_err(fail)?;
            }
            return Ok(arena);
        }
        self.parents_arena = None;
        let arena = Arena::create(hub).map_err(fail)?;
        let arena = &*Box::leak(Box::new(arena));
        // The drain reads it after it has been told of the arena.
        arena.header().uses_counter.store(clock::choose().into(), Ordering::Relaxed);
        interner::hand_over(arena);
        Ok(arena)
    }

    /// Ends the recording for a `record` that has attached, if there is one, and lets go of its memory.
    pub(super) fn detach(&mut self) {
        if link::is_attached() {
            (self.phase, self.link) = (Phase::Idle, None);
            self.switch_off();
            // If it fails, the next recording tries again.
            current::arena().filter(|arena| arena.is_shared()).map(|arena| interner::move_arena(arena, None));
            link::detach();
        }
    }

    /// In a forked child, which has neither the drain thread nor a ring. `is_clean` says that the fork did
    /// not come from inside the tracer.
    pub(super) fn become_child(&mut self, is_clean: bool) {
        if let Some(arena) = current::arena().filter(|_| is_clean) {
            // SAFETY: it is a leaked box, and nothing in the child refers to it any more: the other threads
            // are gone, this one is in no hook and has left its ring, and the drain thread's handle is
            // forgotten below.
            self.parents_arena = Some(unsafe { Box::from_raw(std::ptr::from_ref(arena).cast_mut()) });
        }
        current::set_arena(None);
        self.descriptors.drain(..).for_each(|descriptor| descriptor.close());
        self.bell = None;
        if link::is_attached() {
            (self.link, self.parents_arena) = (None, None);
            link::detach();
            self.switch_off();
        }
        let writes_own_file = match &self.phase {
            Phase::Armed => true,
            Phase::Running(running) => !running.files.is_empty() && running.before_session.is_none(),
            Phase::Idle | Phase::Stopping => false,
        };
        let goes_on = switches::is_recording() && (self.link.is_some() || writes_own_file);
        if self.link.is_some() {
            self.settings.options.output = None;
        }
        (self.origin.is_fork, self.origin.pid) = (true, std::process::id());
        // Its destructor would wait for a thread that is not here, and finish the parent's files.
        std::mem::forget(replace(&mut self.phase, if goes_on { Phase::Armed } else { Phase::Idle }));
        if !goes_on {
            self.switch_off();
        }
    }
}
