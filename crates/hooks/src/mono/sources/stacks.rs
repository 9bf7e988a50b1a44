//! The managed stack of an allocation, a throw, a contended lock or a GC handle.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use ringtrace::unstable::hook::{Extras, Key, StackSource, guard};
use ringtrace_trace::Event;

use super::{calls, heap};
use crate::mono::api::*;
use crate::mono::common::feature::Feature;
use crate::mono::common::{lines, places, runtime};

type Visitor = extern "C" fn(Option<MonoMethod>, i32, i32, c_int, &mut Walk) -> c_int;

mono_api! {
    fn load;
    safe fn mono_stack_walk_no_il(visit: Visitor, walk: &mut Walk);
}

pub static WALKS: Feature = Feature::new("The stacks of events", &[load]);

/// A walk keeps at most this many of the innermost frames.
const MAX_WALKED_FRAMES: usize = 16 << 10;

// Relaxed throughout: these are settings, and publish no data.
static SHADOW_IS_WHOLE: AtomicBool = AtomicBool::new(false);
static IS_WANTED_WHOLE: AtomicBool = AtomicBool::new(false);
static FRAMES_WANTED: AtomicUsize = AtomicUsize::new(0);

/// Has whole stacks recorded.
pub fn record_whole() {
    IS_WANTED_WHOLE.store(true, Ordering::Relaxed);
}

/// Asks for at least the innermost `frames` of each stack, in place of the last such request.
pub fn record_innermost(frames: usize) {
    FRAMES_WANTED.store(frames, Ordering::Relaxed);
}

/// Takes stacks from enters and leaves, which costs a fiftieth of a walk, if precompiled code can
/// be kept from running. The interpreter runs none, and a walk there finds no frames at an
/// allocation. Only during init.
pub fn prefer_shadow(needs_every_call: bool) {
    // Only a walk tells lines, but the stacks of `malloc` need the calls even then.
    let is_of_use = !lines::are_on() || crate::malloc::is_beside_runtime();
    if is_of_use && (precompiled::is_interpreting() || precompiled::turn_off()) {
        calls::trace(if needs_every_call || precompiled::is_interpreting() {
            calls::Scope::Program
        } else {
            calls::Scope::Allocating
        });
        SHADOW_IS_WHOLE.store(!lines::are_on(), Ordering::Relaxed);
    }
}

/// Records `event` with the current stack, and with the class that has `class_key` unless that is 0.
#[inline]
pub fn emit(event: &Event<'_>, class_key: u64) {
    // A method that makes no call can still throw.
    if SHADOW_IS_WHOLE.load(Ordering::Relaxed) && (matches!(event, Event::Alloc { .. }) || calls::has_all()) {
        emit_from(StackSource::Shadow, event, class_key);
    } else {
        emit_from_walk(event, class_key);
    }
}

#[inline(always)]
fn emit_from(stack: StackSource<'_>, event: &Event<'_>, class_key: u64) {
    if let Some(guard) = guard() {
        guard.emit_with(event, Extras { stack, class_key, ..Extras::NONE });
    }
}

fn emit_from_walk(event: &Event<'_>, class_key: u64) {
    let frames = walk();
    let stack = if frames.is_empty() {
        StackSource::None
    } else {
        StackSource::Frames { frames: &frames, unchanged: 0 }
    };
    emit_from(stack, event, class_key);
}

pub struct Walk {
    /// Each with the offset in its code.
    methods: Vec<(MonoMethod, u32)>,
    limit: usize,
}

/// The frames of this thread, outermost first.
fn walk() -> Vec<Key> {
    extern "C" fn visit(method: Option<MonoMethod>, offset: i32, _: i32, _: c_int, walk: &mut Walk) -> c_int {
        let method = method.filter(|&method| !calls::is_part_of_instruction(method));
        walk.methods.extend(method.map(|method| (method, offset.cast_unsigned())));
        (walk.methods.len() >= walk.limit).into()
    }

    let is_whole = IS_WANTED_WHOLE.load(Ordering::Relaxed);
    let limit = if is_whole { MAX_WALKED_FRAMES } else { FRAMES_WANTED.load(Ordering::Relaxed) };
    if limit == 0
        || !runtime::is_ready()
        || heap::is_collecting()
        || mono_domain_get().is_none()
        || !WALKS.require()
    {
        return Vec::new();
    }
    let mut walk = Walk { methods: Vec::with_capacity(32), limit };
    mono_stack_walk_no_il(visit, &mut walk);
    // Naming can load classes, so it waits until the walk is over.
    let domain = mono_domain_get();
    walk.methods
        .iter()
        .rev()
        .map(|&(method, offset)| Key::method(places::frame_id(method, offset, domain)))
        .collect()
}
