//! C and C++: the compiler's hooks, libraries that come and go, and what bypasses a function's exit.

/// Assembly that clears the zero flag if the loader has relocated this library, and so filled in the
/// address of a variable of the C library. Until then, no Rust code can run safely.
///
/// An ifunc resolver runs while its own library is being relocated, which comes before ours.
#[cfg(target_arch = "x86_64")]
macro_rules! if_relocated {
    () => {
        "cmp qword ptr [rip + environ@GOTPCREL], 0"
    };
}

mod calls;
mod error_text;
mod forks;
mod launches;
mod libraries;
mod locking;
mod next;
#[cfg(target_arch = "x86_64")]
mod x86_64;

pub(crate) use forks::around_every_fork;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_64::guest;

/// Called once, from the library's constructor.
pub(crate) fn start() {
    error_text::start();
    forks::start();
    launches::start();
    libraries::start();
    #[cfg(target_arch = "x86_64")]
    x86_64::start();
}

/// Called once, after the constructor's own work.
pub(crate) fn after_start() {
    #[cfg(target_arch = "x86_64")]
    x86_64::introduce_thread();
}

/// Starts or stops taking samples, as the recording's options now say.
pub(crate) fn update_sampling() {
    #[cfg(target_arch = "x86_64")]
    x86_64::update_sampling();
}

/// Runs `work` so that the program sees neither a panic nor a change of `errno`.
pub(crate) fn shielded<R>(work: impl FnOnce() -> R) -> Option<R> {
    // SAFETY: the thread's `errno` is always there. A coroutine cannot change threads inside `work`.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above.
    let before = unsafe { errno.read() };
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok();
    // SAFETY: as above.
    unsafe { errno.write(before) };
    result
}
