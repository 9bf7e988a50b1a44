//! What the sampling signal's handler keeps for each thread.

use std::cell::Cell;

use ringtrace::unstable::os::zeroed_thread_local;

/// All zeros is how it starts.
pub struct SignalLocal {
    /// The index of the thread's id, once the runtime has announced it.
    pub thread: Cell<usize>,
    /// How many samples the latest signal stands for.
    pub weight: Cell<usize>,
}

zeroed_thread_local!(unsafe SignalLocal, "ringtrace_mono_sampling");
