//! Signal masks and handlers.

use std::ffi::c_int;
use std::ptr;

const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];

/// The two signals that glibc keeps for cancellation and `setuid`.
const LIBCS_OWN: u64 = 0b11 << 31;

/// Sets this thread's mask, and gives the old one. The C library's function takes far more stack.
fn exchange_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    let arguments = [libc::SIG_SETMASK as usize, &raw const mask as usize, &raw mut old as usize, 8];
    // SAFETY: both pointers are valid, and the last argument is the size of the kernel's mask.
    unsafe { crate::arch::system_call(libc::SYS_rt_sigprocmask, arguments) };
    old
}

/// While it lives, this thread takes only the signals that its own instructions cause.
pub(crate) struct Blocked(u64);

impl Blocked {
    fn all_but(spared: u64) -> Self {
        let caused = FAULTS.into_iter().chain([libc::SIGSYS, libc::SIGTRAP]);
        Self(exchange_mask(!caused.fold(spared, |mask, signal| mask | 1 << (signal - 1))))
    }

    pub(crate) fn all() -> Self {
        Self::all_but(0)
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        exchange_mask(self.0);
    }
}

/// Runs `work` with the program's signals blocked. A thread started inside it keeps them blocked.
pub(crate) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let _blocked = Blocked::all_but(LIBCS_OWN);
    work()
}

pub(super) fn unblock_all() {
    exchange_mask(0);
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
