//! Waiting on one of Mono's threads without holding up a collection.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::imports::mono_api;

mono_api! {
    pub fn load;
    unsafe fn mono_threads_enter_gc_unsafe_region(anchor: *mut *mut c_void) -> *mut c_void;
    unsafe fn mono_threads_exit_gc_unsafe_region(cookie: *mut c_void, anchor: *mut *mut c_void);
    unsafe fn mono_threads_enter_gc_safe_region(anchor: *mut *mut c_void) -> *mut c_void;
    unsafe fn mono_threads_exit_gc_safe_region(cookie: *mut c_void, anchor: *mut *mut c_void);
}

/// Runs `wait`, which must not call Mono, and lets collections go ahead meanwhile.
/// The thread must be attached.
pub fn while_collectable<R>(wait: impl FnOnce() -> R) -> R {
    let (mut outer, mut inner) = (null_mut(), null_mut());
    // Entering a safe region twice aborts; by way of an unsafe one it is legal from either state.
    // SAFETY: the anchors are on this stack, and each region is left with its own cookie.
    unsafe {
        let outer_cookie = mono_threads_enter_gc_unsafe_region(&raw mut outer);
        let inner_cookie = mono_threads_enter_gc_safe_region(&raw mut inner);
        let result = wait();
        mono_threads_exit_gc_safe_region(inner_cookie, &raw mut inner);
        mono_threads_exit_gc_unsafe_region(outer_cookie, &raw mut outer);
        result
    }
}
