//! The tracer's own threads.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

use super::thread::Recorder;
use super::unseen::{Unseen, untraced};
use crate::current::library::HiddenFromLibrary;
use crate::sys::{self, loader, signals};

/// How many of our threads have been asked for, and do not yet know that they are ours. The making of a
/// thread orders it for that thread, so it is relaxed.
static STARTING: AtomicU32 = AtomicU32::new(0);

/// Counts a thread as starting until it is dropped, by the thread or with the failure to make one.
struct Starting;

impl Starting {
    fn new() -> Self {
        Recorder::current().watch_exit();
        STARTING.fetch_add(1, Relaxed);
        Self
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        STARTING.fetch_sub(1, Relaxed);
    }
}

/// Whether this thread may be one of ours that is still in the C library's start-up code.
#[inline]
pub fn may_be_own_thread() -> bool {
    STARTING.load(Relaxed) != 0 && !Recorder::current().has_exit_hook.get()
}

/// Whether it is one of ours that Rust is still starting. Rust names it, and then allocates and frees.
#[inline]
pub(crate) fn is_own_thread_starting() -> bool {
    #[cold]
    fn has_our_name() -> bool {
        sys::thread_name().0.split(|byte| b"-\0".contains(byte)).next() == Some(b"ringtrace")
    }
    may_be_own_thread() && has_our_name()
}

/// In a forked child, which has none of them.
pub(super) fn forget_starting_threads() {
    STARTING.store(0, Relaxed);
}

/// Never taken back, so that the thread's destructors are covered too.
fn become_own_thread(_: Starting) {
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
    let starting = untraced(Starting::new);
    let run = || {
        become_own_thread(starting);
        work()
    };
    // On Windows a thread allocates as it takes its name, before it knows that it is ours.
    let builder = || if cfg!(windows) { Builder::new() } else { Builder::new().name(name.into()) };
    let thread = untraced(|| signals::with_signals_blocked(|| builder().spawn(run)));
    // One without a name is not known as it starts, so it must be past that before a session records. The wait has a limit,
    // since this thread may hold a lock of the loader's.
    let deadline = Instant::now() + Duration::from_millis(100);
    while !cfg!(ringtrace_library) && STARTING.load(Relaxed) != 0 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(20));
    }
    thread
}

/// Runs `work`, which opens files, on a short-lived thread that has a table of descriptors to itself. Call
/// it from a thread of the tracer's own.
///
/// The program cannot know when a drain opens a file. One that counts on getting the lowest free number
/// would get another, and a daemon that closes all its descriptors would take ours away.
pub fn with_own_descriptors(work: &mut (dyn FnMut() + Send)) {
    if cfg!(ringtrace_portable) {
        return work();
    }
    let starting = Starting::new();
    let run = || {
        become_own_thread(starting);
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
