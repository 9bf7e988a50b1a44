//! A Rust program under `ringtrace record` holds two runtimes: this crate and the shared library.
//!
//! If the library records `malloc`, `TracingAllocator` reports to
//! it as well. All blocks are then in one heap, and one that the inner allocator takes from `malloc`
//! is counted once.

use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::loader;

/// The name that the library exports its [`HeapHooks`] under. The two runtimes may be of different
/// versions, so a change of layout needs a new name.
const SYMBOL: &CStr = c"ringtrace_internal_heap_hooks_2";

/// Where allocations are reported.
#[derive(Debug)]
#[repr(C)]
pub struct HeapHooks {
    /// Whether allocations are wanted.
    pub is_on: extern "C" fn() -> bool,
    /// Sets whether this thread is inside an allocator, whose own requests are not the program's.
    /// Gives the previous setting.
    pub set_inside: extern "C" fn(bool) -> bool,
    /// Takes the address and size of a new block.
    pub allocated: extern "C" fn(usize, usize),
    /// Records that a block is about to be freed, and says whether it did.
    pub freeing: extern "C" fn(usize) -> bool,
    /// Takes that back, since the reallocation failed.
    pub kept: extern "C" fn(usize),
    /// Takes the size that the block is being reallocated to. The first release knows only the fields above.
    pub resizing: extern "C" fn(usize),
}

/// While it lives, the library takes this thread's `malloc` for the tracer's own.
pub(crate) struct HiddenFromLibrary(Option<(&'static HeapHooks, bool)>);

impl HiddenFromLibrary {
    pub(crate) fn new() -> Self {
        let hooks = if cfg!(any(ringtrace_library, ringtrace_off)) { None } else { heap_hooks() };
        Self(hooks.map(|hooks| (hooks, (hooks.set_inside)(true))))
    }
}

impl Drop for HiddenFromLibrary {
    fn drop(&mut self) {
        if let Some((hooks, was_inside)) = self.0 {
            (hooks.set_inside)(was_inside);
        }
    }
}

const UNKNOWN: *mut HeapHooks = ptr::dangling_mut();

/// Relaxed: every thread would find the same constant, which the loader put in place.
static LIBRARY: AtomicPtr<HeapHooks> = AtomicPtr::new(UNKNOWN);

/// The library's hooks, while it is recording allocations.
#[inline(always)]
pub(crate) fn heap_hooks() -> Option<&'static HeapHooks> {
    let known = LIBRARY.load(Relaxed);
    if known.is_null() { None } else { recording_library(known) }
}

#[inline(never)]
fn recording_library(known: *mut HeapHooks) -> Option<&'static HeapHooks> {
    let hooks = if known == UNKNOWN { look_up() } else { known };
    // SAFETY: it is null, or a static of a library that is never unloaded.
    unsafe { hooks.as_ref() }.filter(|hooks| (hooks.is_on)())
}

#[cold]
fn look_up() -> *mut HeapHooks {
    // If the search allocates through this very allocator, it finds no library.
    LIBRARY.store(ptr::null_mut(), Relaxed);
    let hooks = loader::preloaded_symbol(SYMBOL).cast();
    LIBRARY.store(hooks, Relaxed);
    hooks
}
