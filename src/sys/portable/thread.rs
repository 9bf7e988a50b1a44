//! Threads, and waiting for a word to change.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

pub(crate) use super::os::thread_id;

/// Puts the system's last error back when dropped.
pub(crate) struct KeepErrno(i32);

impl KeepErrno {
    pub(crate) fn new() -> Self {
        Self(std::io::Error::last_os_error().raw_os_error().unwrap_or(0))
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        super::os::set_last_error(self.0);
    }
}

/// Rust's threads cannot be cancelled.
pub(crate) struct Uncancellable;

impl Uncancellable {
    pub(crate) fn new() -> Self {
        Self
    }
}

/// Waits are rare, so all words share one.
static WAITERS: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

/// Sleeps while `word` holds `expected`, for at most `timeout`. It may wake early.
pub(crate) fn futex_wait(word: &AtomicU32, expected: u32, timeout: Duration) {
    let lock = WAITERS.0.lock().unwrap_or_else(PoisonError::into_inner);
    // Relaxed: a waker takes the lock after its change.
    if word.load(Relaxed) == expected {
        drop(WAITERS.1.wait_timeout(lock, timeout));
    }
}

pub(crate) fn futex_wake(_word: &AtomicU32) {
    let _errno = KeepErrno::new();
    drop(WAITERS.0.lock());
    WAITERS.1.notify_all();
}

pub(crate) const NAME_BYTES: usize = 64;

/// This thread's name, and its length.
pub(crate) fn thread_name() -> ([u8; NAME_BYTES], usize) {
    let name = super::os::thread_name();
    (name, name.iter().take_while(|&&byte| byte != 0).count())
}

pub(crate) fn is_current_thread<T>(thread: &JoinHandle<T>) -> bool {
    super::os::is_current_thread(thread)
}

/// These two are for `record`.
pub(crate) fn own_until_death(_word: &'static AtomicU32) {}

pub(crate) fn has_owner_died(_word: &AtomicU32) -> bool {
    true
}
