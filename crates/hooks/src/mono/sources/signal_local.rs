//! What the sampling signal's handler keeps for each thread.

use std::cell::Cell;

use ringtrace::unstable::os::zeroed_thread_local;

/// All zeros is how it starts.
pub struct SignalLocal {
    /// The index of the thread's id, once the runtime has announced it.
    pub thread: Cell<usize>,
    /// The latest.
    pub signal: Cell<Signal>,
}

#[derive(Clone, Copy)]
pub struct Signal {
    /// How many samples it stands for.
    pub weight: u32,
    /// Whether a clock of ours sent it, and not Mono's sampling thread.
    pub is_from_clock: bool,
    pub was_in_tracer: bool,
}

zeroed_thread_local!(unsafe SignalLocal, "ringtrace_mono_sampling");
