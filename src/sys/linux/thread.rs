//! Threads, futexes and `errno`. Everything here is safe in a signal handler.

use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::arch::system_call;

/// Puts `errno` back when dropped.
pub(crate) struct KeepErrno(i32);

impl KeepErrno {
    pub(crate) fn new() -> Self {
        // SAFETY: the location is this thread's own.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: the location is this thread's own.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

/// While it lives, a system call of the tracer's does not act on the program's `pthread_cancel`.
/// Only the shared library needs it: Rust's threads cannot be cancelled.
pub(crate) struct Uncancellable(Option<i32>);

unsafe extern "C" {
    fn pthread_setcancelstate(state: i32, previous: *mut i32) -> i32;
}

impl Uncancellable {
    #[inline]
    pub(crate) fn new() -> Self {
        const DISABLED: i32 = 1;
        Self(cfg!(ringtrace_library).then(|| Self::exchange(DISABLED)))
    }

    fn exchange(state: i32) -> i32 {
        let mut previous = state;
        // SAFETY: it sets a flag of this thread, and `previous` is a valid place for the old one.
        unsafe { pthread_setcancelstate(state, &mut previous) };
        previous
    }
}

impl Drop for Uncancellable {
    #[inline]
    fn drop(&mut self) {
        self.0.map(Self::exchange);
    }
}

/// Sleeps while `word` holds `expected`, for at most `timeout`. It works across processes.
pub(crate) fn futex_wait(word: &AtomicU32, expected: u32, timeout: Duration) {
    let timeout = libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    let arguments =
        [word.as_ptr() as usize, libc::FUTEX_WAIT as usize, expected as usize, &raw const timeout as usize];
    // SAFETY: both pointers are valid for the length of the call.
    unsafe { system_call(libc::SYS_futex, arguments) };
}

pub(crate) fn futex_wake(word: &AtomicU32) {
    // SAFETY: the pointer is valid for the length of the call.
    unsafe {
        system_call(
            libc::SYS_futex,
            [word.as_ptr() as usize, libc::FUTEX_WAKE as usize, i32::MAX as usize, 0],
        )
    };
}

pub(crate) fn thread_id() -> u32 {
    // SAFETY: `gettid` has no preconditions.
    unsafe { system_call(libc::SYS_gettid, [0; 4]) as u32 }
}

pub(crate) const NAME_BYTES: usize = 16;

/// This thread's name as the kernel has it, and its length.
pub(crate) fn thread_name() -> ([u8; NAME_BYTES], usize) {
    let mut name = [0; _];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    (name, name.iter().position(|&byte| byte == 0).unwrap_or(name.len()))
}

/// Has the kernel mark `word` when this thread ends, however it does. The thread can then use no robust
/// mutex of the C library's, whose list this replaces.
pub(crate) fn own_until_death(word: &'static AtomicU32) {
    // The kernel's `robust_list_head` (first entry, distance to its word, pending entry), and one entry.
    let list = Box::leak(Box::new([0usize; 4]));
    let (head, entry) = (list.as_ptr().addr(), list[3..].as_ptr().addr());
    *list = [entry, word.as_ptr().addr().wrapping_sub(entry), 0, head];
    // SAFETY: the list and the word are never freed.
    let is_listed =
        unsafe { libc::syscall(libc::SYS_set_robust_list, list.as_ptr(), 3 * size_of::<usize>()) } == 0;
    word.store(if is_listed { thread_id() } else { UNLISTED | std::process::id() }, Relaxed);
}

/// In such a word: the system keeps no lists, as an emulator may not, and the rest is the owner's pid.
const UNLISTED: u32 = 1 << 31;

pub(crate) fn has_owner_died(word: &AtomicU32) -> bool {
    const OWNER_DIED: u32 = 1 << 30;
    // Relaxed: it only ends a wait.
    let word = word.load(Relaxed);
    // SAFETY: signal 0 only tests for existence.
    let is_missing = || unsafe {
        libc::kill((word & !UNLISTED) as i32, 0) != 0 && *libc::__errno_location() == libc::ESRCH
    };
    word & OWNER_DIED != 0 || word & UNLISTED != 0 && is_missing()
}

pub(crate) fn is_current_thread<T>(thread: &JoinHandle<T>) -> bool {
    // SAFETY: `pthread_self` has no preconditions.
    thread.as_pthread_t() as usize == unsafe { libc::pthread_self() } as usize
}

/// An address in the mapping of this thread's stack, above every frame. The kernel leaves random bytes
/// there for the first thread, and the C library puts its record of each other thread there.
pub(crate) fn top_of_stack() -> usize {
    let is_first = thread_id() == std::process::id();
    // SAFETY: neither has preconditions.
    unsafe {
        if is_first { libc::getauxval(libc::AT_RANDOM) as usize } else { libc::pthread_self() as usize }
    }
}
