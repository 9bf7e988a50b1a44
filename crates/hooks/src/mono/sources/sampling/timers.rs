//! The clocks of processor time for each of Mono's threads.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, MutexGuard, Once, PoisonError};

use libc::pid_t;
use rustc_hash::FxHashMap;

use crate::mono::api::profiler::Profiler;
use crate::mono::common::feature::report_missing;
use crate::sampling::{CpuTimer, Pace, this_thread};

#[derive(Default)]
struct Timers {
    /// `None` until samples are wanted, and again once the runtime goes down.
    pace: Option<Pace>,
    /// By `pthread_t`.
    threads: FxHashMap<usize, (pid_t, Option<CpuTimer>)>,
}

/// The process whose timers run, or 0. A forked child has none. Relaxed: it publishes nothing.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn timers() -> MutexGuard<'static, Timers> {
    static TIMERS: LazyLock<Mutex<Timers>> = LazyLock::new(Mutex::default);
    TIMERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Only during init, and only once.
pub(super) fn watch_threads() {
    let profiler = Profiler::new();
    profiler.thread_started(|thread| {
        let begin = {
            let Timers { pace, threads } = &mut *timers();
            threads.insert(thread, (this_thread(), pace.as_mut().and_then(|it| timer_of(this_thread(), it))));
            pace.as_mut().map(Pace::begin_thread)
        };
        begin.into_iter().for_each(|begin| begin());
    });
    profiler.thread_exited(|thread| {
        let Timers { pace, threads } = &mut *timers();
        threads.remove(&thread);
        pace.iter_mut().for_each(Pace::end_thread);
    });
}

fn timer_of(thread: pid_t, pace: &mut Pace) -> Option<CpuTimer> {
    static ONCE: Once = Once::new();
    let report =
        |error| ONCE.call_once(|| report_missing(&format!("Some threads could not be sampled: {error}.")));
    pace.timer(thread).map_err(report).ok()
}

/// Has each thread, present or future, sent `signal` `rate` times for each second that it runs.
pub(super) fn start(signal: c_int, rate: u32) {
    OWNER.store(std::process::id(), Relaxed);
    let Timers { pace, threads } = &mut *timers();
    *pace = None;
    let pace = pace.insert(Pace::new(signal, rate));
    for (thread, timer) in threads.values_mut() {
        *timer = timer_of(*thread, pace);
    }
}

/// Stops the clocks, until they are started again.
pub(super) fn pause() {
    let Timers { pace, threads } = &mut *timers();
    *pace = None;
    threads.values_mut().for_each(|(_, timer)| *timer = None);
}

pub(super) fn are_ticking() -> bool {
    timers().pace.is_some()
}

/// Whether they have been started. Safe in a signal handler.
pub(super) fn are_running() -> bool {
    OWNER.load(Relaxed) != 0
}

/// Must come before the runtime takes apart what a walk of the stack reads.
pub fn stop() {
    if OWNER.load(Relaxed) == std::process::id() {
        *timers() = Timers::default();
    }
}
