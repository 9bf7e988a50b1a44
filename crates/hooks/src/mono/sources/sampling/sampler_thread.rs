//! Holds the program back until Mono's sampling thread is under way.
//!
//! That thread's first act is to say that the end of the program must not wait for it. If a short
//! program ends before then, Mono waits for it for ever. Its second act is to name itself.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::mono::api::profiler::Profiler;
use crate::mono::api::text;

const NAME: &str = "Profiler Sampler";
/// In case a runtime calls it something else.
const PATIENCE: Duration = Duration::from_secs(2);

static IS_NAMED: Mutex<bool> = Mutex::new(false);
static NAMED: Condvar = Condvar::new();

/// Only during init, and only once.
pub fn await_at_start() {
    let profiler = Profiler::new();
    profiler.thread_name(|_, name| {
        // SAFETY: Mono passes null or a string.
        if unsafe { text(name) } == NAME {
            *IS_NAMED.lock().unwrap_or_else(PoisonError::into_inner) = true;
            NAMED.notify_all();
        }
    });
    profiler.runtime_initialized(|| {
        let is_named = IS_NAMED.lock().unwrap_or_else(PoisonError::into_inner);
        drop(NAMED.wait_timeout_while(is_named, PATIENCE, |is_named| !*is_named));
    });
}
