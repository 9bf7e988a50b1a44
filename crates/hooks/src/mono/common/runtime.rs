//! The recording's hold on the runtime.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::mono::api::profiler::Profiler;

/// The handle that all of the recording's callbacks are set on. First used during init.
pub static PROFILER: LazyLock<Profiler> = LazyLock::new(Profiler::new);
// Relaxed: it is set before the program starts, on the thread that then starts it.
static IS_READY: AtomicBool = AtomicBool::new(false);

/// Whether the runtime has started up. Hundreds of events come before that.
#[inline]
pub fn is_ready() -> bool {
    IS_READY.load(Ordering::Relaxed)
}

pub fn set_ready() {
    IS_READY.store(true, Ordering::Relaxed);
}
