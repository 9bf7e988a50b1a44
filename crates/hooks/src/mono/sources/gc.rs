//! The garbage collector's events.
//!
//! Most come while the world is stopped, when a frozen thread may hold any lock. So nothing here
//! allocates, locks or names.

use std::ffi::{CStr, c_char, c_int};

use ringtrace_trace::{Event, GcPhase, ManagedEvent, StackId};

use super::heap::{LIST_WORDS, in_pairs, mono_gc_max_generation, set_stopped, words};
use super::{heapshot, stacks};
use crate::mono::common::events::{self, Events};
use crate::mono::common::runtime::PROFILER;

pub fn install() {
    PROFILER.gc_event(phase);
    PROFILER.gc_finalized(|| {
        Events::FINALIZERS.emit(ManagedEvent::Finalize { is_end: true, object: 0 });
        heapshot::serve_request();
    });
}

/// Mono does extra work for some of these once they have a callback, so they are set only when asked for.
pub fn install_details(events: Events) {
    if events.has_any(Events::GC) {
        PROFILER.gc_resize(|size| Events::GC.emit(ManagedEvent::GcResize { bytes: size as u64 }));
    }
    if events.has_any(Events::MOVES) {
        PROFILER.gc_moves(moves);
    }
    if events.has_any(Events::ROOTS) {
        PROFILER.gc_roots(roots);
    }
    if events.has_any(Events::ROOT_RANGES) {
        PROFILER.gc_root_register(roots_added);
        PROFILER.gc_root_unregister(|start| events::emit(ManagedEvent::RootsRemoved { start: start as u64 }));
    }
    if events.has_any(Events::HANDLES) {
        PROFILER.gc_handle_created(|handle, kind, object| {
            let object = object.map_or(0, |object| object.address() as u64);
            emit_handle(ManagedEvent::HandleCreated {
                stack: StackId::NONE,
                kind: kind as u8,
                handle,
                object,
            });
        });
        PROFILER.gc_handle_deleted(|handle, kind| {
            emit_handle(ManagedEvent::HandleFreed { stack: StackId::NONE, kind: kind as u8, handle });
        });
    }
    if events.has_any(Events::FINALIZERS) {
        PROFILER.gc_finalizing(|| finalize(false, 0));
        PROFILER.gc_finalizing_object(|object| finalize(false, object.address()));
        PROFILER.gc_finalized_object(|object| finalize(true, object.address()));
    }
}

fn phase(number: u32, generation: u32, is_serial: c_int) {
    let phase = GcPhase::from_number(number);
    let is_major = generation == mono_gc_max_generation() as u32;
    let is_serial = is_serial != 0;
    match phase {
        Some(GcPhase::StoppingWorldLocked) => set_stopped(true),
        Some(GcPhase::RestartingWorld) => heapshot::end_pause(is_major && is_serial),
        Some(GcPhase::WorldRestarted) => set_stopped(false),
        _ => {}
    }
    // Readers order the threads' events by the two ends of the pause.
    let is_landmark = matches!(phase, Some(GcPhase::WorldStopped | GcPhase::WorldRestarted))
        && (Events::MOVES | Events::ROOTS).is_on();
    if is_landmark || Events::GC.is_on() {
        events::emit(ManagedEvent::GcPhase { phase: number as u8, generation: generation as u8 });
    }
    match phase {
        Some(GcPhase::WorldStopped) => heapshot::begin_pause(is_major, is_serial),
        Some(GcPhase::Start) if is_major => heapshot::count_major_collection(),
        Some(GcPhase::WorldRestartedUnlocked) => heapshot::wake_finalizer(),
        _ => {}
    }
}

fn moves(objects: *const u64, count: u64) {
    // SAFETY: Mono passes that many addresses.
    for pairs in unsafe { words(objects, count) }.chunks(LIST_WORDS) {
        Events::MOVES.emit(ManagedEvent::GcMoves { pairs });
    }
}

fn roots(count: u64, slots: *const u64, objects: *const u64) {
    if Events::ROOTS.is_on() && (Events::ROOTS_ALWAYS.is_on() || heapshot::is_under_way()) {
        // SAFETY: Mono passes that many of each.
        let (slots, objects) = unsafe { (words(slots, count), words(objects, count)) };
        in_pairs(slots, objects, |pairs| events::emit(ManagedEvent::GcRoots { pairs }));
    }
}

fn roots_added(start: usize, size: usize, source: u32, key: usize, label: *const c_char) {
    // SAFETY: a label is a string that outlives the callback.
    let label = if label.is_null() { c"" } else { unsafe { CStr::from_ptr(label) } };
    events::emit(ManagedEvent::RootsAdded {
        start: start as u64,
        size: size as u64,
        source: source as u8,
        key: key as u64,
        label: events::clipped(label.to_str().unwrap_or_default()),
    });
}

fn emit_handle(event: ManagedEvent<'_>) {
    if Events::HANDLES.is_on() {
        stacks::emit(&Event::Managed(event), 0);
    }
}

fn finalize(is_end: bool, object: usize) {
    Events::FINALIZERS.emit(ManagedEvent::Finalize { is_end, object: object as u64 });
}
