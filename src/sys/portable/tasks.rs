//! The threads of this process, seen from the drain.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

pub use super::absent::{says_gone, thread_ids};

/// How a traced process is known here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pid {
    /// It is this one.
    Same(u32),
    /// These two are for `record`.
    Outer(u32),
    Unknown,
}

pub(crate) struct Threads;

impl Threads {
    pub(crate) fn of(_pid: Pid) -> Self {
        Self
    }

    /// Whether the thread is known to be gone.
    pub(crate) fn is_dead(&mut self, thread: u32) -> bool {
        super::os::is_dead(thread)
    }

    /// Each thread tells its own name, as it begins to record and as it ends.
    pub(crate) fn name(&mut self, _thread: u32) -> Option<String> {
        None
    }
}

/// A Rust program ends with its first thread.
pub(crate) fn exit_if_only_ours_are_left() {}

// Relaxed: a thread that waits for the drain asks again and again.
static DRAIN: AtomicU32 = AtomicU32::new(0);
static IS_NAMING: AtomicBool = AtomicBool::new(false);

pub(crate) fn become_drain() {
    DRAIN.store(super::thread_id(), Relaxed);
}

/// Runs `work`, which takes locks that the program's own backtraces take too.
pub(super) fn while_naming(work: impl FnOnce()) {
    IS_NAMING.store(true, Relaxed);
    work();
    IS_NAMING.store(false, Relaxed);
}

/// Whether the drain may be waiting for the program, or has been killed, as Windows does to it when the process exits.
pub(crate) fn may_drain_be_stuck() -> bool {
    IS_NAMING.load(Relaxed)
        || Some(DRAIN.load(Relaxed)).filter(|&drain| drain != 0).is_some_and(super::os::is_dead)
}
