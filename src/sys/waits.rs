//! What the system tells of threads that wait, as plain data.

use ringtrace_trace::WaitKind;

/// The name of a wait on a futex.
pub const FUTEX: &str = "futex";

/// A system call that blocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct BlockingCall {
    /// What its waits count as.
    pub kind: WaitKind,
    pub(crate) name: &'static str,
    /// The address of the futex, or 0.
    pub(crate) object: u64,
}

/// What happened to a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Runs,
    Blocks,
    IsPreempted,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Switch {
    /// On the monotonic clock.
    pub(crate) time_ns: u64,
    pub(crate) pid: u32,
    pub(crate) thread: u32,
    pub(crate) turn: Turn,
}
