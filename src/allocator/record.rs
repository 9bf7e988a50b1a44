//! Turns an allocation or a free into an event.
//!
//! A free is recorded before it happens and an allocation after, both with a fenced time, so the
//! events of one address are in order whichever threads they come from.

use std::alloc::{self, Layout};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use ringtrace_trace::{ClassId, Event, StackId};

use super::sampled::{Bucket, Buckets, SampledBlocks};
use crate::arch::Registers;
use crate::current;
use crate::current::switches::{alloc_sample, allocations_on, calls_on};
use crate::interner::{is_in_defined_image, sync_changed_images};
use crate::recorder::{Extras, Guard, StackSource, guard, is_inside_tracer, on_own_stack, on_thread_exit};
use crate::shared::word::Key;
use crate::sys::loader::image_range;
use crate::sys::{KeepErrno, Mapping, MappingCell};
use crate::unwind::Unwinder;

const FENCED: Extras<'_> = Extras { fenced: true, ..Extras::NONE };

/// The scratch word that points to a thread's [`Stacks`].
const STACKS_WORD: usize = 0;

/// Past some 100,000 live samples, a few other frees are recorded too.
const BUCKETS: usize = 1 << 15;

static SAMPLED: SampledBlocks<BUCKETS, MappingCell> =
    SampledBlocks { counts: [const { AtomicU8::new(0) }; _], buckets: MappingCell::new() };

/// They take 2 MiB, so only a process that samples maps them.
impl Buckets for MappingCell {
    #[inline]
    fn get(&self, index: usize) -> Option<&Bucket> {
        let map = || {
            let _errno = KeepErrno::new();
            Mapping::private(size_of::<[Bucket; BUCKETS]>())
        };
        // SAFETY: the mapping has that size and lives as long as the cell, and zeros are valid atomics.
        unsafe { &*self.get_or_map(map).ok()?.cast::<[Bucket; BUCKETS]>() }.get(index)
    }
}

/// Relaxed: it is set before any allocation is recorded.
static HAS_MANAGED_CALLERS: AtomicBool = AtomicBool::new(false);

/// Has native stacks go on with the calls that a managed runtime has reported, since its code has no unwind tables.
pub fn add_managed_callers() {
    HAS_MANAGED_CALLERS.store(true, Relaxed);
}

struct Stacks {
    unwinder: Unwinder,
    /// The latest stack without the tracer's frames, outermost first.
    keys: Vec<Key>,
    /// The shared library's code; empty in a Rust program.
    own_code: Range<usize>,
}

impl Stacks {
    #[inline]
    fn of_thread(guard: &Guard) -> Option<NonNull<Self>> {
        NonNull::new(guard.scratch()[STACKS_WORD].get() as *mut Self)
            .or_else(|| on_own_stack(|| Self::create(guard)))
    }

    #[cold]
    fn create(guard: &Guard) -> Option<NonNull<Self>> {
        let library = cfg!(ringtrace_library).then(|| image_range(Registers::here().ip));
        let own_code = library.flatten().unwrap_or_default();
        // SAFETY: the type has a size. `Box::new` would abort a program that is out of memory.
        let stacks = NonNull::new(unsafe { alloc::alloc(Layout::new::<Self>()) })?.cast::<Self>();
        // SAFETY: the memory is fresh, and fits.
        unsafe { stacks.write(Self { unwinder: Unwinder::new(), keys: Vec::new(), own_code }) };
        guard.scratch()[STACKS_WORD].set(stacks.as_ptr() as usize);
        on_thread_exit(Self::destroy);
        Some(stacks)
    }

    fn destroy(guard: &Guard) {
        if let Some(stacks) = NonNull::new(guard.scratch()[STACKS_WORD].take() as *mut Self) {
            // SAFETY: `create` allocated it as a box would, and the word was the only pointer.
            drop(unsafe { Box::from_raw(stacks.as_ptr()) });
        }
    }

    /// The callers of the function that `start` describes.
    #[inline]
    fn capture(&mut self, start: Registers, guard: &Guard) -> StackSource<'_> {
        let kept = self.unwinder.unwind(start);
        if self.unwinder.take_new_code() {
            sync_changed_images();
        }
        let mut frames = self.unwinder.frames_from(0).rev();
        frames.next();
        let depth = frames.len() - frames.take_while(|address| self.own_code.contains(address)).count();
        if HAS_MANAGED_CALLERS.load(Relaxed) {
            return self.with_managed_callers(depth, guard);
        }
        let unchanged = kept.min(depth).min(self.keys.len());
        self.keys.truncate(unchanged);
        if unchanged < depth && self.keys.try_reserve(depth - unchanged).is_ok() {
            self.keys.extend(self.unwinder.frames_from(unchanged).take(depth - unchanged).map(Key::address));
        }
        StackSource::Frames { frames: &self.keys, unchanged }
    }

    /// The outer `depth` frames of the latest walk, on top of the open calls. The runtime sends walks of its own, so none
    /// of it counts as unchanged.
    #[cold]
    fn with_managed_callers(&mut self, depth: usize, guard: &Guard) -> StackSource<'_> {
        let native =
            self.unwinder.frames_from(0).take(depth).skip_while(|&address| !is_in_defined_image(address));
        self.keys.clear();
        if self.keys.try_reserve(guard.open_calls().len() + depth).is_ok() {
            self.keys.extend(guard.open_calls().chain(native.map(Key::address)));
        }
        StackSource::Frames { frames: &self.keys, unchanged: 0 }
    }
}

/// Runs `work` unless the tracer itself is the caller. No panic reaches the program.
#[inline(always)]
fn with_guard(work: impl FnOnce(&Guard)) -> bool {
    guard().is_some_and(|guard| {
        let is_done = catch_unwind(AssertUnwindSafe(|| work(&guard))).is_ok();
        if !is_done {
            guard.count_dropped(1);
        }
        is_done
    })
}

/// Records a block that was just allocated, and that the thread's sampler took.
#[inline(never)]
pub fn record_alloc(address: usize, size: usize) {
    let start = Registers::here();
    with_guard(|guard| {
        let _errno = KeepErrno::new();
        remember_if_sampling(address);
        // SAFETY: the stacks are this thread's, and the guard keeps every other use out.
        let stacks = Stacks::of_thread(guard).map(|mut stacks| unsafe { stacks.as_mut() });
        let stack = stacks.map_or(StackSource::None, |stacks| stacks.capture(start, guard));
        let (address, size) = (address as u64, size as u64);
        let event = Event::Alloc { address, size, class: ClassId::NONE, stack: StackId::NONE };
        guard.emit_with(&event, Extras { stack, ..FENCED });
    });
}

/// Whether a native throw on this thread is to be recorded. It goes with calls or allocations, and starts no recording.
pub fn wants_throws() -> bool {
    !is_inside_tracer() && (calls_on() || allocations_on()) && current::arena().is_some()
}

/// Records an event with the callers of the function that `start` describes. That is done here since each stack
/// of a thread goes into the ring as a change from the one before.
pub fn record_with_stack(event: &Event<'_>, start: Registers) {
    with_guard(|guard| {
        // SAFETY: the stacks are this thread's, and the guard keeps every other use out.
        let stacks = Stacks::of_thread(guard).map(|mut stacks| unsafe { stacks.as_mut() });
        let stack = stacks.map_or(StackSource::None, |stacks| stacks.capture(start, guard));
        guard.emit_with(event, Extras { stack, ..Extras::NONE });
    });
}

/// Records that a block is about to be freed or reallocated, unless sampling passed it over. Says
/// whether it did.
#[inline(always)]
pub fn record_free(address: usize) -> bool {
    #[inline(never)]
    fn record(address: usize) -> bool {
        (alloc_sample() == 0 || SAMPLED.remove(address))
            && with_guard(|guard| guard.emit_with(&Event::Free { address: address as u64 }, FENCED))
    }
    (alloc_sample() == 0 || SAMPLED.may_contain(address)) && record(address)
}

/// Says that the block which [`record_free`] just recorded is being reallocated. A sample has too few such pairs to be of use.
#[inline]
pub fn record_resizing(size: usize) {
    if alloc_sample() == 0 {
        with_guard(|guard| guard.emit(&Event::Resizing { size: size as u64 }));
    }
}

/// Takes back the free that [`record_free`] just recorded, since the reallocation failed.
#[cold]
pub fn record_free_undone(address: usize) {
    with_guard(|guard| {
        remember_if_sampling(address);
        guard.emit_with(&Event::FreeUndone { address: address as u64 }, FENCED);
    });
}

/// Has [`record_free`] know a block whose allocation the caller records by itself.
#[inline]
pub fn remember_if_sampling(address: usize) {
    if alloc_sample() != 0 {
        SAMPLED.insert(address);
    }
}
