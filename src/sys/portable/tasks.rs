//! The threads of this process, seen from the drain.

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
