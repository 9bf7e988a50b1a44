//! Statistical samples of managed stacks.
//!
//! Mono raises them in a signal handler, where a frame of precompiled code is only an address and
//! nothing can be named. So the handler leaves raw frames in a buffer, and an attached thread names
//! and records them a moment later.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, TryLockError};
use std::time::Duration;

use ringtrace::unstable::define::sync_images;
use ringtrace::unstable::hook::{Extras, Key, StackSource, guard};
use ringtrace_trace::{Event, StackId, ThreadId};

use super::api::*;
use super::blocking::while_collectable;
use super::profiler::MonoProfilerHandle;
use super::recording::PROFILER;
use super::{calls, helper, jit, names, precompiled, sampler_thread, signal_local};

type Visitor = extern "C" fn(Option<MonoMethod>, Option<MonoDomain>, usize, c_int, &mut Walk<'_>) -> c_int;

mono_api! {
    pub(super) fn load;
    safe fn mono_profiler_enable_sampling(handle: MonoProfilerHandle) -> c_int;
    safe fn mono_profiler_get_sample_mode(handle: MonoProfilerHandle, mode: &mut u32, rate: &mut u32) -> c_int;
    safe fn mono_profiler_set_sample_mode(handle: MonoProfilerHandle, mode: u32, rate: u32) -> c_int;
    unsafe fn mono_stack_walk_async_safe(visit: Visitor, context: *mut c_void, walk: &mut Walk<'_>);
}

/// Mono's clocks for sampling.
pub(super) mod mode {
    pub(in crate::mono) const OFF: u32 = 0;
    pub(in crate::mono) const PROCESS_TIME: u32 = 1;
    pub(in crate::mono) const WALL_TIME: u32 = 2;
}

/// How many samples of a usual depth can wait to be named.
pub(super) const DEFAULT_BACKLOG: usize = 16 << 10;
const USUAL_WORDS: usize = 64;
/// The thread, the instruction's address, and how many words follow.
const HEADER_WORDS: usize = 3;
/// A sample keeps the innermost 1024 frames. Each is its method, or 0 if only the start of its code
/// is known, and that start.
const MAX_STACK_WORDS: usize = 2 * 1024;

/// A handler takes whichever is free, so it never waits, and never grows one.
static BUFFERS: [Mutex<Vec<usize>>; 16] = [const { Mutex::new(Vec::new()) }; _];
/// Held while samples are named, so that an unload can wait until none refers to its code.
static NAMING: Mutex<()> = Mutex::new(());

// Relaxed throughout: settings and a count, which publish no data.
static BUFFER_WORDS: AtomicUsize = AtomicUsize::new(0);
static IS_ON: AtomicBool = AtomicBool::new(false);
/// If not 0, a thread is sampled once for this much of its own processor time.
static BUSY_PERIOD_NS: AtomicU64 = AtomicU64::new(0);
static LOST: AtomicU64 = AtomicU64::new(0);

/// Makes sampling possible, with room for `backlog` waiting samples. Only during init.
pub(super) fn allow(backlog: usize) {
    let words = (backlog.min(1 << 20) * USUAL_WORDS / BUFFERS.len()).max(HEADER_WORDS + MAX_STACK_WORDS);
    BUFFER_WORDS.fetch_max(words, Relaxed);
    if mono_profiler_enable_sampling(PROFILER.handle()) != 0 {
        sampler_thread::await_at_start();
    }
}

/// Whether sampling has ever been on, so that samples may be waiting.
pub(super) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Samples each thread `rate` times for each second that it runs. Mono's own clock of process time
/// signals sleeping threads too, and ticks no faster than the kernel.
pub(super) fn sample_busy_threads(rate: u32) -> Result<(), String> {
    BUSY_PERIOD_NS.store(1_000_000_000 / u64::from(rate), Relaxed);
    start(mode::WALL_TIME, rate)
}

pub(super) fn start(mode: u32, rate: u32) -> Result<(), String> {
    if set_mode(mode, rate) {
        Ok(())
    } else {
        Err("option `sample`: another profiler controls Mono's sampling".into())
    }
}

/// Gives whether the settings are ours to change.
pub(super) fn set_mode(mode: u32, rate: u32) -> bool {
    if mode != mode::OFF && !IS_ON.swap(true, Relaxed) {
        for buffer in &BUFFERS {
            buffer.lock().unwrap_or_else(PoisonError::into_inner).reserve_exact(BUFFER_WORDS.load(Relaxed));
        }
        PROFILER.sample_hit(hit);
        helper::start();
    }
    mono_profiler_set_sample_mode(PROFILER.handle(), mode, rate) != 0
}

/// The clock and the rate.
pub(super) fn settings() -> (u32, u32) {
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

pub(super) struct Walk<'a> {
    words: &'a mut Vec<usize>,
    end: usize,
}

/// Runs in a signal handler.
fn hit(address: usize, context: *mut c_void) {
    extern "C" fn visit(
        method: Option<MonoMethod>,
        _: Option<MonoDomain>,
        code: usize,
        _: c_int,
        walk: &mut Walk<'_>,
    ) -> c_int {
        if walk.words.len() < walk.end {
            walk.words.extend([method.map_or(0, MonoMethod::address), code]);
        }
        (walk.words.len() >= walk.end).into()
    }

    let period_ns = BUSY_PERIOD_NS.load(Relaxed);
    if period_ns != 0 && !is_owed(period_ns) {
        return;
    }
    let mut free = BUFFERS.iter().filter_map(|buffer| buffer.try_lock().ok());
    let Some(mut words) = free.find(|words| words.capacity() - words.len() >= HEADER_WORDS + MAX_STACK_WORDS)
    else {
        LOST.fetch_add(1, Relaxed);
        return;
    };
    words.extend([signal_local::with(|local| local.thread.get()), address, 0]);
    let first = words.len();
    // SAFETY: the context is the one that Mono gave to this handler.
    unsafe {
        mono_stack_walk_async_safe(
            visit,
            context,
            &mut Walk { words: &mut words, end: first + MAX_STACK_WORDS },
        )
    };
    words[first - 1] = words.len() - first;
}

/// Takes `lock` without holding up a collection, which its holder may be waiting for.
fn patiently<T>(lock: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    loop {
        match lock.try_lock() {
            Ok(held) => return held,
            Err(TryLockError::Poisoned(held)) => return held.into_inner(),
            Err(TryLockError::WouldBlock) => {
                while_collectable(|| std::thread::sleep(Duration::from_micros(200)))
            }
        }
    }
}

/// Names and records the samples that wait. For an attached thread that holds no lock of Mono's.
pub(super) fn resolve() {
    if !is_on() {
        return;
    }
    let _naming = patiently(&NAMING);
    let mut waiting = Vec::new();
    for buffer in &BUFFERS {
        let mut words = patiently(buffer);
        waiting.extend_from_slice(&words);
        words.clear();
    }
    if !waiting.is_empty() {
        sync_images();
    }
    let mut rest = waiting.as_slice();
    while let Some((&[thread, address, count], after)) = rest.split_first_chunk() {
        let frames;
        (frames, rest) = after.split_at(count);
        record(ThreadId::from_index(thread), address, frames);
    }
    let count = LOST.swap(0, Relaxed);
    if let Some(guard) = guard().filter(|_| count > 0) {
        guard.emit(&Event::Dropped { count });
    }
}

fn record(thread: ThreadId, address: usize, raw_frames: &[usize]) {
    let named = raw_frames.as_chunks().0.iter().rev().filter_map(|&[method, code]| {
        // SAFETY: the method was running, and its domain cannot be freed while `NAMING` is held.
        match unsafe { MonoMethod::from_address(method) } {
            Some(method) if calls::is_runtime_helper(method) => None,
            Some(method) if !precompiled::is_in_file(code) => Some(names::method_id(method)),
            _ => jit::precompiled_method_at(code),
        }
    });
    let mut frames: Vec<_> = named.map(Key::method).collect();
    if precompiled::is_in_file(address) && jit::precompiled_method_at(address).is_none() {
        frames.push(Key::address(address));
    }
    if let Some(guard) = guard() {
        let event = Event::Sample { thread, stack: StackId::NONE, address: address as u64 };
        guard.emit_with(
            &event,
            Extras { stack: StackSource::Frames { frames: &frames, unchanged: 0 }, ..Extras::NONE },
        );
    }
}
