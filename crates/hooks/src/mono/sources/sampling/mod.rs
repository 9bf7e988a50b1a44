//! The clocks that decide when a thread is sampled.
//!
//! Only Mono's own signal handler can prepare a thread for a walk of its stack, so every clock sends
//! Mono's signal. Ringtrace's `sample` has clocks of processor time for each thread, which never
//! disturb one that sleeps. The `log` mode uses Mono's sampling thread, which signals all of them.

mod async_flag;
mod sampler_thread;
mod signal;
pub mod timers;

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, Once, OnceLock, PoisonError};

use ringtrace::unstable::control::ambient;

use super::signal_local::SignalLocal;
use super::{background, jit, samples};
use crate::mono::api::profiler::MonoProfilerHandle;
use crate::mono::api::*;
use crate::mono::common::feature::Feature;
use crate::mono::common::runtime::PROFILER;
use crate::mono::common::shutdown;

mono_api! {
    fn load;
    safe fn mono_profiler_enable_sampling(handle: MonoProfilerHandle) -> c_int;
    safe fn mono_profiler_get_sample_mode(handle: MonoProfilerHandle, mode: &mut u32, rate: &mut u32) -> c_int;
    safe fn mono_profiler_set_sample_mode(handle: MonoProfilerHandle, mode: u32, rate: u32) -> c_int;
}

static SAMPLES: Feature = Feature::new("Samples", &[load, async_flag::load, samples::load, jit::load]);

/// Mono's clocks for sampling.
pub mod mode {
    pub const OFF: u32 = 0;
    pub const PROCESS_TIME: u32 = 1;
    pub const WALL_TIME: u32 = 2;
}

/// How many samples of a usual depth can wait to be named.
pub const DEFAULT_BACKLOG: usize = 16 << 10;
#[derive(Clone, Copy)]
pub enum Clock {
    /// Samples each thread for the time that it runs.
    ThreadTime,
    /// One of Mono's, from [`mode`].
    Mono(u32),
}

/// The clocks and rates that were asked for before the runtime was ready.
static WAITING: Mutex<Vec<(Clock, u32)>> = Mutex::new(Vec::new());

static SIGNAL: OnceLock<Option<c_int>> = OnceLock::new();
/// Relaxed: only init writes it, before there are other threads.
static IS_SWITCHABLE: AtomicBool = AtomicBool::new(false);

/// Makes sampling possible, with room for `backlog` waiting samples. Only during init.
pub fn allow(backlog: usize) {
    static ONCE: Once = Once::new();
    samples::plan_for(backlog);
    if SAMPLES.is_possible() && mono_profiler_enable_sampling(PROFILER.handle()) != 0 {
        ONCE.call_once(|| {
            sampler_thread::await_at_start();
            signal::watch_for_handler();
            async_flag::prepare();
            timers::watch_threads();
        });
    }
}

/// Has `clock` start as soon as the runtime is ready. Only during init, after [`allow`].
pub fn start(clock: Clock, rate: u32) -> Result<(), String> {
    if SAMPLES.require() && background::THREAD.require() {
        if !is_ours() {
            return Err("option `sample`: another profiler controls Mono's sampling".into());
        }
        WAITING.lock().unwrap_or_else(PoisonError::into_inner).push((clock, rate));
    }
    Ok(())
}

/// Lets commands, and a `record` that attaches, start and stop the threads' clocks. Only during init.
pub fn allow_switching() {
    allow(DEFAULT_BACKLOG);
    if SAMPLES.is_possible()
        && background::THREAD.is_possible()
        && is_ours()
        && !IS_SWITCHABLE.swap(true, Relaxed)
    {
        ambient::after_change(follow_switch);
    }
}

pub fn is_switchable() -> bool {
    IS_SWITCHABLE.load(Relaxed)
}

fn follow_switch() {
    match ambient::sample_rate().zip(SIGNAL.get().copied().flatten()) {
        Some((rate, signal)) if !timers::are_ticking() && !shutdown::has_ended() => {
            timers::start(signal, rate)
        }
        Some(_) => {}
        None => timers::pause(),
    }
}

pub fn on_ready() {
    if is_switchable() {
        // It takes one of Mono's own threads, which the one that switches is not.
        ready_signal();
    }
    for (clock, rate) in std::mem::take(&mut *WAITING.lock().unwrap_or_else(PoisonError::into_inner)) {
        match clock {
            Clock::ThreadTime => ready_signal().into_iter().for_each(|signal| timers::start(signal, rate)),
            Clock::Mono(mode) => _ = set_mode(mode, rate),
        }
    }
}

/// Changes Mono's clock while the program runs, and gives whether that could be done.
pub fn set_mode(mode: u32, rate: u32) -> bool {
    SAMPLES.require()
        && is_ours()
        && (mode == mode::OFF || background::THREAD.require() && ready_signal().is_some())
        && mono_profiler_set_sample_mode(PROFILER.handle(), mode, rate) != 0
}

/// Mono's clock and its rate.
pub fn settings() -> (u32, u32) {
    let (mut mode, mut rate) = (mode::OFF, 0);
    if SAMPLES.is_possible() {
        mono_profiler_get_sample_mode(PROFILER.handle(), &mut mode, &mut rate);
    }
    (mode, rate)
}

/// The first profiler that enables sampling owns its settings.
fn is_ours() -> bool {
    mono_profiler_get_sample_mode(PROFILER.handle(), &mut 0, &mut 0) != 0
}

/// Gets ready for the sampling signal, once, and gives its number. If it cannot be made safe, this
/// says so and gives `None`.
fn ready_signal() -> Option<c_int> {
    *SIGNAL.get_or_init(|| {
        let signal = signal::take_over().inspect_err(|why| SAMPLES.report(why)).ok()?;
        samples::turn_on();
        PROFILER.sample_hit(|address, context| {
            let signal = SignalLocal::current().signal.get();
            if signal.weight > 0 {
                samples::take(address, context, signal);
                background::wake();
            }
        });
        background::start();
        Some(signal)
    })
}
