//! Copies a variable out of a running call.

use std::ffi::c_void;

use super::held_frees;
use super::shape::MAX_SIZE;
use crate::mono::api::*;

mono_api! {
    pub(super) fn load;
    safe fn mono_profiler_call_context_get_this(context: MonoCallContext) -> *mut u8;
    safe fn mono_profiler_call_context_get_argument(context: MonoCallContext, index: u32) -> *mut u8;
    safe fn mono_profiler_call_context_get_local(context: MonoCallContext, index: u32) -> *mut u8;
    safe fn mono_profiler_call_context_get_result(context: MonoCallContext) -> *mut u8;
    unsafe fn mono_profiler_call_context_free_buffer(buffer: *mut u8);
}

/// The bytes of a value. It stays on the stack, where the GC sees the references in it and
/// leaves their objects in place.
#[repr(align(8))]
pub(super) struct Bytes(pub(super) [u8; MAX_SIZE]);

/// Where a variable is.
#[derive(Clone, Copy)]
pub(super) enum Source {
    This,
    Argument(u32),
    Local(u32),
    Result,
    Unavailable,
}

impl Source {
    /// Copies the variable, which has at least `size` bytes, into `bytes`.
    pub(super) fn read(self, context: MonoCallContext, size: usize, bytes: &mut Bytes) -> Option<()> {
        let target = &mut bytes.0[..size];
        let copy = match self {
            Self::This => mono_profiler_call_context_get_this(context),
            Self::Argument(index) => mono_profiler_call_context_get_argument(context, index),
            Self::Local(index) => {
                held_frees::during(|| mono_profiler_call_context_get_local(context, index))?
            }
            Self::Result => mono_profiler_call_context_get_result(context),
            Self::Unavailable => return None,
        };
        // SAFETY: a getter gives null, or a copy of the whole variable that is ours to free.
        (!copy.is_null()).then(|| unsafe {
            copy.copy_to(target.as_mut_ptr(), size);
            mono_profiler_call_context_free_buffer(copy);
        })
    }
}

/// Copies what a managed reference points to. Unsafe code can make one that points nowhere, so the
/// kernel does the reading.
pub(super) fn read_referenced(address: usize, size: usize, bytes: &mut Bytes) -> Option<()> {
    let local = libc::iovec { iov_base: bytes.0[..size].as_mut_ptr().cast(), iov_len: size };
    let remote = libc::iovec { iov_base: address as *mut c_void, iov_len: size };
    // SAFETY: it writes only to `bytes`, and fails on a bad address. `errno` is this thread's own.
    let copied = unsafe {
        let errno = *libc::__errno_location();
        let copied = libc::process_vm_readv(libc::getpid(), &raw const local, 1, &raw const remote, 1, 0);
        *libc::__errno_location() = errno;
        copied
    };
    (usize::try_from(copied) == Ok(size)).then_some(())
}
