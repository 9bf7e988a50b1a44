//! The allocator that a Rust program installs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use super::record::{record_alloc, record_free, record_free_undone, record_resizing};
use super::sampler::ByteSampler;
use crate::current::library::{self, HeapHooks};
use crate::current::switches::{alloc_sample, allocations_on};
use crate::recorder::{is_inside_tracer, is_own_thread_starting};

/// A global allocator that records each allocation with its stack, while a
/// [`Session`](crate::Session) has the `alloc` or `alloc-sample` option.
///
/// ```
/// #[global_allocator]
/// static ALLOC: ringtrace::TracingAllocator = ringtrace::TracingAllocator::system();
/// # fn main() {}
/// ```
#[derive(Debug, Default)]
pub struct TracingAllocator<A = System> {
    inner: A,
}

impl TracingAllocator {
    /// Records in front of the system's allocator.
    pub const fn system() -> Self {
        Self::new(System)
    }
}

impl<A> TracingAllocator<A> {
    /// Records in front of `inner`.
    pub const fn new(inner: A) -> Self {
        Self { inner }
    }
}

thread_local! {
    static SAMPLER: Cell<ByteSampler> = const { Cell::new(ByteSampler::NEW) };
}

/// Makes one request of the inner allocator, which gives up the block `old` unless that is null,
/// and gives a block of `size` bytes unless that is `None`.
#[inline(always)]
fn observe(old: *mut u8, size: Option<usize>, request: impl FnOnce() -> *mut u8) -> *mut u8 {
    // There, each use of a thread-local clears the last error.
    let _errno = cfg!(all(windows, target_env = "gnu")).then(crate::sys::KeepErrno::new);
    if let Some(size) = size {
        super::counting::count(size);
    }
    if !cfg!(ringtrace_off)
        && let Some(library) = library::heap_hooks()
    {
        return report_to(library, old, size, request);
    }
    if !allocations_on() || is_own_thread_starting() {
        return request();
    }
    let is_freed = !old.is_null() && record_free(old.addr());
    size.filter(|_| is_freed).inspect(|&size| record_resizing(size));
    let new = request();
    match size {
        Some(size) if !new.is_null() && is_sampled(size) => record_alloc(new.addr(), size),
        Some(_) if new.is_null() && is_freed => record_free_undone(old.addr()),
        _ => {}
    }
    new
}

#[inline(always)]
fn is_sampled(size: usize) -> bool {
    let mut sampler = SAMPLER.get();
    let is_taken = sampler.take(size as u64, alloc_sample());
    SAMPLER.set(sampler);
    is_taken
}

#[inline(never)]
fn report_to(
    hooks: &HeapHooks,
    old: *mut u8,
    size: Option<usize>,
    request: impl FnOnce() -> *mut u8,
) -> *mut u8 {
    if is_own_thread_starting() || (hooks.set_inside)(true) {
        return request();
    }
    let is_freed = !old.is_null() && (hooks.freeing)(old.addr());
    size.filter(|_| is_freed).inspect(|&size| (hooks.resizing)(size));
    let new = request();
    (hooks.set_inside)(false);
    match size {
        Some(size) if !new.is_null() && !is_inside_tracer() => (hooks.allocated)(new.addr(), size),
        Some(_) if new.is_null() && is_freed => (hooks.kept)(old.addr()),
        _ => {}
    }
    new
}

// SAFETY: every request goes to the inner allocator unchanged, and its answer comes back unchanged.
unsafe impl<A: GlobalAlloc> GlobalAlloc for TracingAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is the same.
        observe(std::ptr::null_mut(), Some(layout.size()), || unsafe { self.inner.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is the same.
        observe(std::ptr::null_mut(), Some(layout.size()), || unsafe { self.inner.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise is the same.
        observe(block, Some(size), || unsafe { self.inner.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        observe(block, None, || {
            // SAFETY: the caller's promise is the same.
            unsafe { self.inner.dealloc(block, layout) };
            std::ptr::null_mut()
        });
    }
}
