//! Having the C library call us when a thread ends, or the process forks or exits.
//!
//! The handlers are never taken back: the shared library is linked so that it is never unloaded.

use std::ffi::c_void;
use std::sync::OnceLock;

use super::thread::KeepErrno;

/// A function to run as a thread ends, on each thread that asks for it.
pub(crate) struct ThreadExit {
    handler: extern "C" fn(*mut c_void),
    key: OnceLock<Option<libc::pthread_key_t>>,
}

impl ThreadExit {
    pub(crate) const fn new(handler: extern "C" fn(*mut c_void)) -> Self {
        Self { handler, key: OnceLock::new() }
    }

    /// Makes the key. The first 32 keys of a process can be set without `malloc`, so do it early.
    pub(crate) fn prepare(&self) -> Option<libc::pthread_key_t> {
        *self.key.get_or_init(|| {
            let mut key = 0;
            // SAFETY: `key` is a valid place for the result.
            (unsafe { libc::pthread_key_create(&mut key, Some(self.handler)) } == 0).then_some(key)
        })
    }

    /// Asks for it on this thread. Asking from another destructor makes it run once more.
    #[cold]
    pub(crate) fn request(&self) {
        let _errno = KeepErrno::new();
        if let Some(key) = self.prepare() {
            // SAFETY: the key exists, and the value is only compared with null.
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        }
    }
}

/// Has `exit` call `handler`, with the status if the C library tells it. Only the first call counts.
pub(crate) fn at_exit(handler: fn(Option<u8>)) {
    static HANDLER: OnceLock<fn(Option<u8>)> = OnceLock::new();
    if HANDLER.set(handler).is_err() {
        return;
    }
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            safe fn on_exit(handler: extern "C" fn(i32, usize), argument: usize) -> i32;
        }
        extern "C" fn call(status: i32, _: usize) {
            HANDLER.get().inspect(|handler| handler(Some(status as u8)));
        }
        on_exit(call, 0);
    }
    #[cfg(not(target_env = "gnu"))]
    {
        extern "C" fn call() {
            HANDLER.get().inspect(|handler| handler(None));
        }
        // SAFETY: the function is never unloaded.
        unsafe { libc::atexit(call) };
    }
}

pub(crate) fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the functions are never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Has the loader call a function before `main`, or as the library that holds it is loaded.
#[cfg(not(ringtrace_off))]
macro_rules! at_load {
    ($function:path) => {
        #[used]
        #[unsafe(link_section = ".init_array")]
        static AT_LOAD: extern "C" fn() = $function;
    };
}
#[cfg(not(ringtrace_off))]
pub(crate) use at_load;
