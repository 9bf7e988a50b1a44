//! Signal masks and handlers.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;

const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

/// Runs `work` with asynchronous signals blocked. A thread started inside it keeps them blocked.
pub(crate) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is the one that the thread had.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
        }
    }
    let (mut all, mut before) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
    // SAFETY: both sets are valid places, and zeros are a valid set.
    let _restore = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        for fault in FAULTS {
            libc::sigdelset(all.as_mut_ptr(), fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
        Restore(before.assume_init())
    };
    work()
}

/// Has `handler` take `signal`, whatever the program had planned for it.
pub(crate) fn handle(signal: c_int, handler: extern "C" fn(c_int)) {
    install(signal, handler, 0);
}

/// Has `handler` run once before a crash or SIGTERM ends the process, for each such signal that the
/// program has no plan for. The handler ends with [`die_of`].
pub(crate) fn handle_death(handler: extern "C" fn(c_int)) {
    for signal in FAULTS.into_iter().chain([libc::SIGABRT, libc::SIGTERM]) {
        // SAFETY: zeros are a valid action, and it is a valid place for the result.
        let is_default = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL
        };
        if is_default {
            install(signal, handler, libc::SA_RESETHAND);
        }
    }
}

/// Lets the default action run when the handler returns.
pub(crate) fn die_of(signal: c_int) {
    // SAFETY: raising a signal has no preconditions.
    unsafe { libc::raise(signal) };
}

fn install(signal: c_int, handler: extern "C" fn(c_int), flags: c_int) {
    // SAFETY: zeros are a valid action, and the handler is never unloaded.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = flags | libc::SA_RESTART | libc::SA_ONSTACK;
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}
