//! The clocks that decide when a thread is sampled.

mod sampler_thread;

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{background, samples, signal_local};
use crate::mono::api::profiler::MonoProfilerHandle;
use crate::mono::api::*;
use crate::mono::common::runtime::PROFILER;

mono_api! {
    pub fn load;
    safe fn mono_profiler_enable_sampling(handle: MonoProfilerHandle) -> c_int;
    safe fn mono_profiler_get_sample_mode(handle: MonoProfilerHandle, mode: &mut u32, rate: &mut u32) -> c_int;
    safe fn mono_profiler_set_sample_mode(handle: MonoProfilerHandle, mode: u32, rate: u32) -> c_int;
}

/// Mono's clocks for sampling.
pub mod mode {
    pub const OFF: u32 = 0;
    pub const PROCESS_TIME: u32 = 1;
    pub const WALL_TIME: u32 = 2;
}

/// How many samples of a usual depth can wait to be named.
pub const DEFAULT_BACKLOG: usize = 16 << 10;
/// If not 0, a thread is sampled once for this much of its own processor time.
static BUSY_PERIOD_NS: AtomicU64 = AtomicU64::new(0);

/// Makes sampling possible, with room for `backlog` waiting samples. Only during init.
pub fn allow(backlog: usize) {
    samples::plan_for(backlog);
    if mono_profiler_enable_sampling(PROFILER.handle()) != 0 {
        sampler_thread::await_at_start();
    }
}

/// Samples each thread `rate` times for each second that it runs. Mono's own clock of process time
/// signals sleeping threads too, and ticks no faster than the kernel.
pub fn sample_busy_threads(rate: u32) -> Result<(), String> {
    BUSY_PERIOD_NS.store(1_000_000_000 / u64::from(rate), Relaxed);
    start(mode::WALL_TIME, rate)
}

pub fn start(mode: u32, rate: u32) -> Result<(), String> {
    if set_mode(mode, rate) {
        Ok(())
    } else {
        Err("option `sample`: another profiler controls Mono's sampling".into())
    }
}

/// Gives whether the settings are ours to change.
pub fn set_mode(mode: u32, rate: u32) -> bool {
    if mode != mode::OFF && samples::turn_on() {
        PROFILER.sample_hit(|address, context| {
            let period_ns = BUSY_PERIOD_NS.load(Relaxed);
            if period_ns == 0 || is_owed(period_ns) {
                samples::take(address, context);
            }
        });
        background::start();
    }
    mono_profiler_set_sample_mode(PROFILER.handle(), mode, rate) != 0
}

/// The clock and the rate.
pub fn settings() -> (u32, u32) {
    let (mut mode, mut rate) = (0, 0);
    mono_profiler_get_sample_mode(PROFILER.handle(), &mut mode, &mut rate);
    (mode, rate)
}

/// Whether this thread has run for long enough to be owed a sample.
fn is_owed(period_ns: u64) -> bool {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the result has room, and the call is safe in a signal handler.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    let now_ns = time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64;
    let (last_ns, mut owed_ns) = signal_local::with(|local| local.account.get());
    let ran_ns = now_ns.saturating_sub(last_ns);
    // Waking a sleeper for the signal takes a little time too, which is none of the program's.
    let was_busy = ran_ns >= (period_ns / 8).min(100_000);
    owed_ns += if was_busy { ran_ns } else { 0 };
    let is_owed = was_busy && owed_ns >= period_ns;
    let left_ns = if is_owed { (owed_ns - period_ns).min(period_ns) } else { owed_ns };
    signal_local::with(|local| local.account.set((now_ns, left_ns)));
    is_owed
}
