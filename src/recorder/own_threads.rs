//! The tracer's own threads.

use std::io;
use std::thread::{Builder, JoinHandle};

use super::guard::{Unseen, untraced};
use crate::current::library::HiddenFromLibrary;
use crate::sys::{self, loader, signals};

/// Never taken back, so that the thread's destructors are covered too.
fn become_own_thread() {
    std::mem::forget(Unseen::new());
    std::mem::forget(HiddenFromLibrary::new());
    super::sample::exempt_thread();
}

/// Starts a thread of the tracer's own, which takes none of the program's signals. Its name must be
/// `ringtrace` or begin with `ringtrace-`, by which it is known not to be the program's.
pub fn spawn_untraced<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let run = || {
        become_own_thread();
        work()
    };
    untraced(|| signals::with_signals_blocked(|| Builder::new().name(name.into()).spawn(run)))
}

/// Runs `work`, which opens files, on a short-lived thread that has a table of descriptors to itself. Call
/// it from a thread of the tracer's own.
///
/// The program cannot know when a drain opens a file. One that counts on getting the lowest free number
/// would get another, and a daemon that closes all its descriptors would take ours away.
pub fn with_own_descriptors(work: &mut (dyn FnMut() + Send)) {
    let run = || {
        become_own_thread();
        sys::leave_the_programs_descriptors();
        work();
    };
    // ThreadSanitizer knows of only one table, and would report races on its descriptors.
    let has_run = loader::thread_sanitizer().is_none()
        && std::thread::scope(|scope| {
            Builder::new().name("ringtrace-files".into()).spawn_scoped(scope, run).is_ok()
        });
    if !has_run {
        work();
    }
}
