//! Facts about the managed heap, and lists of its addresses. All of it is safe while the world is stopped.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use ringtrace::unstable::hook::set_world_stopped;
use ringtrace_trace::ManagedEvent;

use crate::mono::api::*;
use crate::mono::common::events::{self, Events};

mono_api! {
    pub fn load;
    safe fn mono_gc_get_generation(address: usize) -> c_int;
    safe fn mono_gc_max_generation() -> c_int;
}

mono_api! {
    pub fn load_class_of;
    safe fn mono_object_get_vtable_internal(object: MonoObject) -> MonoVTable;
    safe fn mono_vtable_class_internal(vtable: MonoVTable) -> MonoClass;
}

/// The heap's alignment, which every size is rounded up to.
pub const ALIGNMENT: u64 = 8;

/// How many words of a list go into one event.
pub const LIST_WORDS: usize = 512;

thread_local! {
    static IS_COLLECTING: Cell<bool> = const { Cell::new(false) };
}

/// The class of `object`, without the change of thread state that the public getter makes.
#[inline]
pub fn class_of(object: MonoObject) -> MonoClass {
    mono_vtable_class_internal(mono_object_get_vtable_internal(object))
}

/// Whether this thread has stopped the world.
pub fn is_collecting() -> bool {
    IS_COLLECTING.get()
}

/// Whether the GC is SGen. Boehm has one generation, moves nothing, and cannot list its objects.
pub fn is_generational() -> bool {
    mono_gc_max_generation() > 0
}

pub fn set_stopped(is_stopped: bool) {
    IS_COLLECTING.set(is_stopped);
    set_world_stopped(is_stopped);
}

/// # Safety
/// `start` points at `count` words that outlive the result, unless `count` is 0.
pub unsafe fn words<'a>(start: *const u64, count: u64) -> &'a [u64] {
    // SAFETY: the caller's promise.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count as usize) } }
}

/// Calls `emit` with `first[0], second[0], first[1], ...`, in pieces that fit an event.
pub fn in_pairs(first: &[u64], second: &[u64], mut emit: impl FnMut(&[u64])) {
    let mut pairs = [std::mem::MaybeUninit::<[u64; 2]>::uninit(); LIST_WORDS / 2];
    for (first, second) in first.chunks(pairs.len()).zip(second.chunks(pairs.len())) {
        let filled = first.len().min(second.len());
        for (pair, (&a, &b)) in pairs.iter_mut().zip(first.iter().zip(second)) {
            pair.write([a, b]);
        }
        // SAFETY: that many pairs were just written. Clearing all would cost more than most objects do.
        emit(unsafe { pairs[..filled].assume_init_ref() }.as_flattened());
    }
}

/// Records the bounds of the nursery, the first time that `object` lies in it.
#[inline]
pub fn find_nursery(object: MonoObject) {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    // Relaxed: at worst two threads record the same bounds.
    if !IS_DONE.load(Ordering::Relaxed) {
        IS_DONE.store(measure_nursery(object.address()), Ordering::Relaxed);
    }
}

#[cold]
fn measure_nursery(address: usize) -> bool {
    if !Events::CENSUS.is_on() || !is_generational() {
        return true;
    }
    // SGen only compares the address with the nursery's, which is aligned to its size.
    let is_young = |address| mono_gc_get_generation(address) == 0;
    if !is_young(address) {
        return false;
    }
    let size = (12..48).map(|bit| 1usize << bit).find(|size| !is_young(address ^ size)).unwrap_or(0);
    events::emit(ManagedEvent::GcNursery {
        start: (address & size.wrapping_neg()) as u64,
        size: size as u64,
    });
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_lists_are_interleaved_in_pieces_that_fit_an_event() {
        let (even, odd): (Vec<u64>, Vec<u64>) = (0..LIST_WORDS as u64 + 6).partition(|word| word % 2 == 0);
        let mut pieces = Vec::new();
        in_pairs(&even, &odd, |piece| pieces.push(piece.to_vec()));
        assert_eq!(pieces.iter().map(Vec::len).collect::<Vec<_>>(), [LIST_WORDS, 6]);
        assert!(pieces.concat().into_iter().eq(0..LIST_WORDS as u64 + 6));
    }
}
