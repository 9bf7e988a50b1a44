//! C and C++: the compiler's hooks, libraries that come and go, and what bypasses a function's exit.

mod calls;
mod error_text;
mod forks;
mod launches;
mod libraries;
mod locking;
#[cfg(has_assembly)]
mod low_level;
mod next;

pub(crate) use forks::around_every_fork;
#[cfg(target_arch = "x86_64")]
pub(crate) use low_level::x86_64::guest;

/// Called once, from the library's constructor.
pub(crate) fn start() {
    error_text::start();
    forks::start();
    launches::look_up();
    libraries::start();
    #[cfg(has_assembly)]
    low_level::start();
}

/// Called once, after the constructor's own work.
pub(crate) fn after_start() {
    #[cfg(has_assembly)]
    low_level::introduce_thread();
}

/// Starts or stops taking samples, as the recording's options now say.
pub(crate) fn update_sampling() {
    #[cfg(has_assembly)]
    low_level::update_sampling();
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
