//! Being called when a thread ends, or the process forks or exits.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;

type Handler = extern "C" fn(*mut c_void);

struct AtThreadExit(Cell<Option<Handler>>);

impl Drop for AtThreadExit {
    fn drop(&mut self) {
        self.0.get().inspect(|handler| handler(std::ptr::null_mut()));
    }
}

/// A function to run as a thread ends, on each thread that asks for it. There is only one.
pub(crate) struct ThreadExit(Handler);

impl ThreadExit {
    pub(crate) const fn new(handler: Handler) -> Self {
        Self(handler)
    }

    pub(crate) fn prepare(&self) {}

    /// Asks for it on this thread. It runs only once, so what later destructors record may leave a little memory behind.
    #[cold]
    pub(crate) fn request(&self) {
        thread_local! {
            static AT_EXIT: AtThreadExit = const { AtThreadExit(Cell::new(None)) };
        }
        let _errno = super::KeepErrno::new();
        _ = AT_EXIT.try_with(|at_exit| at_exit.0.set(Some(self.0)));
    }
}

/// Has the C library's `exit` call `handler`. Only the first call counts.
pub(crate) fn at_exit(handler: fn(Option<u8>)) {
    static HANDLER: OnceLock<fn(Option<u8>)> = OnceLock::new();
    extern "C" fn call() {
        HANDLER.get().inspect(|handler| handler(None));
    }
    if HANDLER.set(handler).is_ok() {
        // SAFETY: the function is never unloaded.
        #[cfg(not(ringtrace_unsupported))]
        unsafe {
            libc::atexit(call)
        };
    }
}

#[cfg_attr(not(all(unix, not(ringtrace_unsupported))), allow(unused_variables))]
pub(crate) fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the functions are never unloaded.
    #[cfg(all(unix, not(ringtrace_unsupported)))]
    unsafe {
        libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child))
    };
}
