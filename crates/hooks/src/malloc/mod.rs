//! `malloc` and its relatives, in front of whichever allocator the program would have used.
//!
//! They only pass requests on unless allocations are being recorded. Once the library is loaded by
//! `dlopen` nobody calls them, since the program's own come first, unless `record --pid` leads the calls here.

mod bootstrap;
mod c;
mod cpp;
#[cfg(target_arch = "x86_64")]
pub(crate) mod linked;
mod next;
mod startup;
mod thread;

use std::ffi::c_void;

use ringtrace::unstable::heap::{HeapHooks, record_free, record_free_undone, record_resizing};
use startup::is_on;
pub(crate) use startup::{is_beside_runtime, stand_down, start};
use thread::Thread;

/// A request that an allocator is serving for the program. What it asks for meanwhile is its own.
struct Request(&'static Thread);

impl Request {
    /// `None` if it is not to be recorded.
    #[inline(always)]
    fn begin() -> Option<Self> {
        is_on().then(Thread::current).filter(|thread| !thread.set_inside(true)).map(Self)
    }
}

impl Drop for Request {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.set_inside(false);
    }
}

/// Has the next allocator answer a request for `size` bytes, and records the block.
#[inline(always)]
fn allocate(size: usize, serve: impl FnOnce() -> *mut c_void) -> *mut c_void {
    let Some(request) = Request::begin() else { return serve() };
    let (thread, block) = (request.0, serve());
    drop(request);
    if !block.is_null() {
        thread.allocated(block.addr(), size);
    }
    block
}

/// The same for a request to free the block at `address`.
#[inline(always)]
fn deallocate<T>(address: usize, serve: impl FnOnce() -> T) -> T {
    let request = Request::begin();
    if request.is_some() && address != 0 {
        record_free(address);
    }
    serve()
}

/// The same for a request to give the block at `old` another size.
#[inline(always)]
fn reallocate(old: usize, size: usize, serve: impl FnOnce() -> *mut c_void) -> *mut c_void {
    let is_freed = old != 0 && is_recording_here() && record_free(old);
    if is_freed && size != 0 {
        record_resizing(size);
    }
    let new = allocate(size, serve);
    // With a size of 0, null says that the block was freed.
    if is_freed && new.is_null() && size != 0 {
        record_free_undone(old);
    }
    new
}

/// Whether what this thread asks for now is recorded.
#[inline(always)]
fn is_recording_here() -> bool {
    is_on() && !is_inside_allocator()
}

#[inline(always)]
pub(crate) fn is_inside_allocator() -> bool {
    Thread::current().is_inside()
}

/// Whether an allocation of `size` bytes is among those that `alloc-sample` takes. Without it, all are.
#[inline(always)]
pub(crate) fn is_sampled(size: u64) -> bool {
    Thread::current().is_sampled(size)
}

/// The functions that these stand in for, each with the definition that gets its calls.
#[cfg(target_arch = "x86_64")]
pub(crate) fn hidden_functions() -> impl Iterator<Item = (&'static std::ffi::CStr, *mut c_void)> {
    next::all().chain(cpp::bypassing())
}

/// For a `longjmp`, which may be leaving the next allocator from a signal handler.
#[cfg(has_assembly)]
pub(crate) fn abandon_request() {
    Thread::current().set_inside(false);
}

/// For a Rust program's `TracingAllocator`.
#[cfg_attr(not(test), unsafe(export_name = "ringtrace_internal_heap_hooks_2"))]
static HEAP_HOOKS: HeapHooks = HOOKS;
/// For one of the first release, which reads fewer of the fields.
#[cfg_attr(not(test), unsafe(export_name = "ringtrace_internal_heap_hooks_1"))]
static FIRST_HEAP_HOOKS: HeapHooks = HOOKS;

const HOOKS: HeapHooks = {
    extern "C" fn is_on() -> bool {
        startup::is_on()
    }
    extern "C" fn set_inside(is_inside: bool) -> bool {
        Thread::current().set_inside(is_inside)
    }
    extern "C" fn allocated(address: usize, size: usize) {
        Thread::current().allocated(address, size);
    }
    extern "C" fn freeing(address: usize) -> bool {
        record_free(address)
    }
    extern "C" fn kept(address: usize) {
        record_free_undone(address);
    }
    extern "C" fn resizing(size: usize) {
        record_resizing(size);
    }
    HeapHooks { is_on, set_inside, allocated, freeing, kept, resizing }
};
