//! Ends the recording once, however the runtime goes down.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, PoisonError};

use ringtrace::internal::{ambient, warn};

use super::profiler::{Profiler, shield};

/// How the runtime ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    /// It shut down, and its metadata can still be read.
    Orderly,
    /// The process exits under it, as after an unhandled exception. Mono must not be called.
    Abrupt,
}

static TASKS: Mutex<Vec<fn(Ending)>> = Mutex::new(Vec::new());
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// Has `task` run once, before the recording is finished. Only during init.
pub(super) fn before_finish(task: fn(Ending)) {
    install();
    TASKS.lock().unwrap_or_else(PoisonError::into_inner).push(task);
}

/// Whether the runtime is gone, or going.
pub(super) fn has_ended() -> bool {
    // Relaxed: a hint that publishes nothing.
    HAS_ENDED.load(Ordering::Relaxed)
}

pub(super) fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let profiler = Profiler::new();
        profiler.runtime_shutdown_end(|| end(Ending::Orderly));
        // Exit handlers run last to first, and the recording has registered its own by then.
        profiler.runtime_initialized(|| {
            // SAFETY: the library is never unloaded, so the handler stays valid.
            unsafe { libc::atexit(at_exit) };
        });
    });
}

extern "C" fn at_exit() {
    shield(|| end(Ending::Abrupt));
}

fn end(ending: Ending) {
    // Relaxed: the swap alone picks the one thread that goes on.
    if HAS_ENDED.swap(true, Ordering::Relaxed) {
        return;
    }
    let tasks = std::mem::take(&mut *TASKS.lock().unwrap_or_else(PoisonError::into_inner));
    for task in tasks {
        shield(|| task(ending));
    }
    if let Some(Err(error)) = ambient::finish() {
        warn(error);
    }
}
