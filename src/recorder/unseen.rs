//! The tracer's own work, whose calls and allocations are not the program's.

use super::thread::{Activity, Recorder};
use crate::current::library::HiddenFromLibrary;
use crate::sys;

/// While it lives, the thread's calls and allocations are not the program's. Safe in a signal handler.
pub struct Unseen {
    recorder: &'static Recorder,
    before: Activity,
}

impl Unseen {
    /// Begins the tracer's own work.
    #[inline]
    #[allow(clippy::new_without_default, reason = "making one is an action")]
    pub fn new() -> Self {
        let recorder = Recorder::current();
        let before = recorder.activity.get();
        recorder.set_activity(Activity::Untraced);
        recorder.counts.follow(true);
        Self { recorder, before }
    }

    /// Whether the thread was at the tracer's own work already.
    pub fn is_nested(&self) -> bool {
        self.before == Activity::Untraced
    }
}

impl Drop for Unseen {
    #[inline]
    fn drop(&mut self) {
        self.recorder.counts.follow(self.is_nested());
        self.recorder.set_activity(self.before);
    }
}

/// Runs the tracer's own `work`, whose calls and allocations are not the program's.
pub fn untraced<T>(work: impl FnOnce() -> T) -> T {
    let _uncancellable = sys::Uncancellable::new();
    let _hidden = HiddenFromLibrary::new();
    let _unseen = Unseen::new();
    work()
}
