//! Calling Mono from outside its callbacks.

use std::ffi::{c_int, c_void};

use super::functions::*;
use super::handles::*;
use super::imports::mono_api;
use super::profiler::shield;

mono_api! {
    pub fn load;
    safe fn mono_runtime_is_shutting_down() -> c_int;
    unsafe fn mono_threads_attach_coop(domain: MonoDomain, cookie: *mut *mut c_void) -> *mut c_void;
    unsafe fn mono_threads_detach_coop(previous: *mut c_void, cookie: *mut *mut c_void);
}

/// Runs `work` as a callback would: on a thread that Mono knows and that a collection waits for.
/// The runtime must be running. Gives `None` if it is not up yet, if this thread can no longer join it,
/// or if `work` panics.
pub fn in_runtime<R>(work: impl FnOnce() -> R) -> Option<R> {
    // A thread that attaches while the runtime shuts down never comes back.
    let root = || mono_get_root_domain().filter(|_| mono_runtime_is_shutting_down() == 0);
    let domain = mono_domain_get().or_else(root)?;
    let mut cookie = std::ptr::null_mut();
    // SAFETY: the pair that Mono puts around a call from native code; `cookie` stays in place between.
    let previous = unsafe { mono_threads_attach_coop(domain, &raw mut cookie) };
    let result = shield(work);
    // SAFETY: as above.
    unsafe { mono_threads_detach_coop(previous, &raw mut cookie) };
    result
}
