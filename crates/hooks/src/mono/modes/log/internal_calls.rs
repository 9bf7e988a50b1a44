//! What the managed class `Mono.Profiler.Log.LogProfiler` calls to steer the log.

use std::ffi::{CString, c_char};
use std::sync::atomic::Ordering::Relaxed;

use ringtrace::unstable::control::{ambient, set_allocations};
use ringtrace::unstable::hook::allocations_on;

use super::destination::{self, CALL_DEPTH, MAX_FRAMES};
use super::options;
use crate::mono::api::blocking::while_collectable;
use crate::mono::api::profiler::shield;
use crate::mono::api::*;
use crate::mono::common::events::Events;
use crate::mono::modes::recording;
use crate::mono::sources::{allocations, heapshot, sampling};

mono_api! {
    pub(super) fn load;
    unsafe fn mono_add_internal_call(name: *const c_char, function: *const ());
}

/// Registers each function under its name. A managed `bool` is a byte that is 0 or 1.
macro_rules! internal_calls {
    ($($name:expr => fn($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$({
        extern "C" fn call($($argument: $type),*) $(-> $result)? {
            shield(|| $body).unwrap_or_default()
        }
        add($name, call as *const ());
    })*};
}

/// Registers the getter and the setter of a kind of event.
macro_rules! switches {
    ($($name:literal => $events:expr,)*) => {$(
        internal_calls! {
            concat!("Get", $name, "Events") => fn() -> bool { $events.is_on() }
            concat!("Set", $name, "Events") => fn(is_on: u8) { switch($events, is_on != 0) }
        }
    )*};
}

fn add(name: &str, function: *const ()) {
    let name = CString::new(format!("Mono.Profiler.Log.LogProfiler::{name}")).unwrap_or_default();
    // SAFETY: Mono copies the name, and the function has the signature of the managed declaration.
    unsafe { mono_add_internal_call(name.as_ptr(), function) };
}

fn switch(events: Events, is_on: bool) {
    if is_on { recording::enable(events) } else { events.switch(false) }
}

/// The writer applies its limits as it writes, so it must catch up before they change.
fn catch_up() {
    while_collectable(ambient::flush);
}

// Relaxed throughout: these are settings, and publish no data.
pub(super) fn register() {
    switches! {
        "Exception" => options::EXCEPTIONS,
        "Monitor" => Events::MONITORS,
        "GC" => Events::GC,
        "GCMove" => Events::MOVES,
        "GCRoot" => Events::ROOTS,
        "GCHandle" => Events::HANDLES,
        "GCFinalization" => Events::FINALIZERS,
        "Counter" => Events::COUNTERS,
        "Jit" => Events::CODE_BUFFERS,
    }
    internal_calls! {
        "GetGCAllocationEvents" => fn() -> bool { allocations_on() }
        "SetGCAllocationEvents" => fn(is_on: u8) {
            allocations::install();
            set_allocations(is_on != 0);
        }
        "GetMaxStackTraceFrames" => fn() -> u32 { options::MAX_FRAMES }
        "GetStackTraceFrames" => fn() -> u32 { MAX_FRAMES.load(Relaxed) }
        "SetStackTraceFrames" => fn(frames: u32) {
            catch_up();
            destination::set_max_frames(frames.min(options::MAX_FRAMES));
        }
        "GetCallDepth" => fn() -> u32 { CALL_DEPTH.load(Relaxed) }
        "SetCallDepth" => fn(depth: u32) {
            catch_up();
            CALL_DEPTH.store(depth, Relaxed);
        }
        "GetHeapshotMode" => fn() -> u32 { heapshot::mode().into() }
        "SetHeapshotMode" => fn(mode: u32) { heapshot::set_mode(mode as u8) }
        "GetHeapshotMillisecondsFrequency" => fn() -> u32 { heapshot::EVERY_MILLISECONDS.load(Relaxed) }
        "SetHeapshotMillisecondsFrequency" => fn(time: u32) { heapshot::EVERY_MILLISECONDS.store(time, Relaxed) }
        "GetHeapshotCollectionsFrequency" => fn() -> u32 { heapshot::EVERY_COLLECTIONS.load(Relaxed) }
        "SetHeapshotCollectionsFrequency" => fn(count: u32) { heapshot::EVERY_COLLECTIONS.store(count, Relaxed) }
        "TriggerHeapshot" => fn() { heapshot::request() }
        "GetSampleMode" => fn(mode: &mut u32, rate: &mut u32) { (*mode, *rate) = sampling::settings() }
        "SetSampleMode" => fn(mode: u32, rate: u32) -> bool { sampling::set_mode(mode, rate) }
    }
}
