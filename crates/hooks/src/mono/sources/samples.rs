//! Statistical samples of managed stacks.
//!
//! Mono raises them in a signal handler, where a frame of precompiled code is only an address and
//! nothing can be named. So the handler leaves raw frames in a buffer, and an attached thread names
//! and records them a moment later.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError, TryLockError};
use std::time::Duration;

use ringtrace::unstable::define::{define_method, sync_images};
use ringtrace::unstable::hook::{Extras, Key, StackSource, guard};
use ringtrace_trace::{Event, Method, MethodId, MethodKind, StackId, ThreadId};
use rustc_hash::FxHashMap;

use super::native_frames::{self, NativeFrames, Owner};
use super::signal_local::{Signal, SignalLocal};
use super::{calls, jit};
use crate::mono::api::blocking::while_collectable;
use crate::mono::api::*;
use crate::mono::common::places;
use crate::sampling::{owner, registers_of, with_registers};

type Visitor = extern "C" fn(Option<MonoMethod>, Option<MonoDomain>, usize, c_int, &mut Walk<'_>) -> c_int;

mono_api! {
    pub fn load;
    unsafe fn mono_stack_walk_async_safe(visit: Visitor, context: *mut c_void, walk: &mut Walk<'_>);
}

const USUAL_WORDS: usize = 128;
/// The thread, the instruction's address, the owner, the weight, and how many words follow.
const HEADER_WORDS: usize = 5;
/// A sample keeps the innermost 1024 frames. Each is its method, or 0 if only the start of its code
/// is known; that start; the offset from there; and its domain.
const MAX_STACK_WORDS: usize = 4 * 1024;

/// A handler takes whichever is free, so it never waits, and never grows one.
static BUFFERS: [Mutex<Vec<usize>>; 16] = [const { Mutex::new(Vec::new()) }; _];
/// Held while samples are named, so that an unload can wait until none refers to its code.
static NAMING: Mutex<()> = Mutex::new(());

// Relaxed throughout: settings and a count, which publish no data.
static BUFFER_WORDS: AtomicUsize = AtomicUsize::new(0);
static IS_ON: AtomicBool = AtomicBool::new(false);
static LOST: AtomicU64 = AtomicU64::new(0);

/// Has room made for `backlog` waiting samples, once sampling is turned on. Only during init.
pub fn plan_for(backlog: usize) {
    let words = (backlog.min(1 << 20) * USUAL_WORDS / BUFFERS.len()).max(HEADER_WORDS + MAX_STACK_WORDS);
    BUFFER_WORDS.fetch_max(words, Relaxed);
}

/// Makes the room, before the first sample.
pub fn turn_on() {
    native_frames::prepare();
    for buffer in &BUFFERS {
        buffer.lock().unwrap_or_else(PoisonError::into_inner).reserve_exact(BUFFER_WORDS.load(Relaxed));
    }
    IS_ON.store(true, Relaxed);
}

/// Whether sampling has ever been on, so that samples may be waiting.
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub struct Walk<'a> {
    words: &'a mut Vec<usize>,
    end: usize,
}

/// Keeps this thread's stack. Runs in a signal handler.
pub fn take(address: usize, context: *mut c_void, signal: Signal) {
    extern "C" fn visit(
        method: Option<MonoMethod>,
        domain: Option<MonoDomain>,
        code: usize,
        offset: c_int,
        walk: &mut Walk<'_>,
    ) -> c_int {
        if walk.words.len() < walk.end {
            walk.words.extend([
                method.map_or(0, MonoMethod::address),
                code,
                offset as usize,
                domain.map_or(0, MonoDomain::address),
            ]);
        }
        (walk.words.len() >= walk.end).into()
    }

    let mut free = BUFFERS.iter().filter_map(|buffer| buffer.try_lock().ok());
    let Some(mut words) = free.find(|words| words.capacity() - words.len() >= HEADER_WORDS + MAX_STACK_WORDS)
    else {
        LOST.fetch_add(signal.weight.into(), Relaxed);
        return;
    };
    // SAFETY: Mono passes the context that the kernel gave to its handler.
    let interrupted = unsafe { &*context.cast() };
    // The `log` mode gives what Mono's own does.
    let native = match signal.is_from_clock {
        true => NativeFrames::from(registers_of(interrupted), signal.was_in_tracer),
        false => NativeFrames::default(),
    };
    let address =
        if native.owner == Owner::Program && native.innermost != 0 { native.innermost } else { address };
    // Managed code calls a profiler with no record of where it was, so Mono would miss its latest frames.
    let mut outer =
        (native.owner == Owner::Tracer).then(|| with_registers(interrupted, native.outermost)).flatten();
    let context = outer.as_mut().map_or(context, |outer| std::ptr::from_mut(outer).cast());
    words.extend([
        SignalLocal::current().thread.get(),
        address,
        native.owner as usize,
        signal.weight as usize,
        0,
    ]);
    let first = words.len();
    // SAFETY: the context is the one that Mono gave to this handler, or that of a frame further out.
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
pub fn resolve() {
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
    let (mut rest, mut named) = (waiting.as_slice(), FxHashMap::default());
    while let Some((&[thread, address, owner, weight, count], after)) = rest.split_first_chunk() {
        let raw_frames;
        (raw_frames, rest) = after.split_at(count);
        let name = |&frame: &[usize; 4]| *named.entry(frame).or_insert_with(|| method_of(frame));
        let frames = raw_frames.as_chunks().0.iter().rev().filter_map(name).map(Key::method);
        let frames: Vec<_> = frames.chain(innermost_frame(address, owner)).collect();
        record(ThreadId::from_index(thread), address, weight, &frames);
    }
    let count = LOST.swap(0, Relaxed);
    if let Some(guard) = guard().filter(|_| count > 0) {
        guard.emit(&Event::Dropped { count });
    }
}

fn method_of([method, code, offset, domain]: [usize; 4]) -> Option<MethodId> {
    // SAFETY: the method was running, and its domain cannot be freed while `NAMING` is held.
    let (method, domain) = unsafe { (MonoMethod::from_address(method), MonoDomain::from_address(domain)) };
    match method {
        Some(method) if calls::is_part_of_instruction(method) => None,
        Some(method) if !precompiled::is_in_file(code) => {
            Some(places::frame_id(method, offset as u32, domain))
        }
        _ => jit::precompiled_method_at(code),
    }
}

/// What goes on top of the managed frames.
fn innermost_frame(address: usize, owner: usize) -> Option<Key> {
    static COMPILER: LazyLock<MethodId> = LazyLock::new(|| {
        define_method(Method::with(|it| (it.name, it.kind) = ("[jit]".into(), MethodKind::Jit)))
    });
    if owner == Owner::Tracer as usize {
        Some(Key::method(owner::tracer()))
    } else if owner == Owner::Compiler as usize {
        Some(Key::method(*COMPILER))
    } else {
        let is_native = precompiled::is_in_file(address) && jit::precompiled_method_at(address).is_none();
        is_native.then_some(Key::address(address))
    }
}

fn record(thread: ThreadId, address: usize, weight: usize, frames: &[Key]) {
    if let Some(guard) = guard() {
        let event = Event::Sample { thread, stack: StackId::NONE, address: address as u64 };
        for index in 0..weight {
            let stack = StackSource::Frames { frames, unchanged: if index == 0 { 0 } else { frames.len() } };
            guard.emit_with(&event, Extras { stack, ..Extras::NONE });
        }
    }
}
