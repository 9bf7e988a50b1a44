//! `malloc` and its relatives, in front of whichever allocator the program would have used.
//!
//! They only pass requests on unless allocations are being recorded. Once the library is loaded by
//! `dlopen` nobody calls them, since the program's own come first, unless `record --pid` leads the calls here.

mod bootstrap;
mod c;
mod cpp;
mod next;
mod startup;
mod thread;

use std::ffi::c_void;

use ringtrace::unstable::heap::{HeapHooks, record_free, record_free_undone};
use startup::is_on;
pub(crate) use startup::{stand_down, start};
use thread::Thread;

/// Has the next allocator answer a request for `size` bytes, and records the block.
#[inline(always)]
fn allocate(size: usize, request: impl FnOnce() -> *mut c_void) -> *mut c_void {
    let Some(thread) = is_on().then(Thread::current).filter(|thread| !thread.set_inside(true)) else {
        return request();
    };
    let block = request();
    thread.set_inside(false);
    if !block.is_null() {
        thread.allocated(block.addr(), size);
    }
    block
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
#[cfg(target_arch = "x86_64")]
pub(crate) fn abandon_request() {
    Thread::current().set_inside(false);
}

/// For a Rust program's `TracingAllocator`.
#[cfg_attr(not(test), unsafe(export_name = "ringtrace_internal_heap_hooks_1"))]
static HEAP_HOOKS: HeapHooks = {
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
    HeapHooks { is_on, set_inside, allocated, freeing, kept }
};
