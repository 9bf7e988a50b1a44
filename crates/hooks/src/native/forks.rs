//! The ways to fork that skip the C library's fork handlers. Without ours, parent and child would
//! write to the same rings.
//!
//! Without `record`, such a child is not recorded. It would need a drain thread, but the C library's
//! locks have not been put in order for one, and a sandbox's `unshare` fails if there is one.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::pid_t;
use ringtrace::unstable::control::{self, ambient};
use ringtrace::unstable::hook::guard;

use super::next::Next;
use super::shielded;

static FORK: Next = Next::in_libc(c"_Fork");
static CLONE: Next = Next::in_libc(c"clone");

static HANDLERS: OnceLock<[extern "C" fn(); 2]> = OnceLock::new();

/// Has `before` and `after` run around every kind of fork; `after` in the parent and the child alike.
pub(crate) fn around_every_fork(before: extern "C" fn(), after: extern "C" fn()) {
    if HANDLERS.set([before, after]).is_ok() {
        // SAFETY: the handlers are never unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
    }
}

/// The look-ups cannot wait for the first use, which may be in a signal handler.
pub(super) fn start() {
    FORK.address();
    CLONE.address();
}

/// Runs the library's fork handlers around `fork`, which gives 0 in the child.
pub(super) fn with_handlers<T: Default + PartialEq>(fork: impl FnOnce() -> T) -> T {
    before();
    let pid = fork();
    after(pid == T::default());
    pid
}

fn before() {
    HANDLERS.get().inspect(|[before, _]| before());
    shielded(|| control::before_fork());
}

fn after(is_child: bool) {
    shielded(|| {
        let is_followed = ambient::is_under_record();
        // A child that has let go of the locks, as its parent does, stops recording instead of going on.
        if !(is_child && is_followed) {
            control::after_fork_in_parent();
        }
        if is_child {
            control::after_fork_in_child();
        } else if !is_followed && ambient::options().is_some() {
            note_unrecorded_child();
        }
    });
    HANDLERS.get().inspect(|[_, after]| after());
}

fn note_unrecorded_child() {
    // Relaxed: only the flag itself matters.
    static IS_NOTED: AtomicBool = AtomicBool::new(false);
    // A signal handler that forks may have interrupted the tracer while it held its locks.
    if guard().is_some() && !IS_NOTED.swap(true, Relaxed) {
        let text = "A child made by `_Fork`, `clone` or `syscall` was not recorded until it ran another \
                    program. `ringtrace record` would have recorded it.";
        control::note(false, text);
    }
}

/// Whether `clone` with these flags gives the child a copy of the caller's memory and of its thread.
pub(super) fn is_fork(flags: u64) -> bool {
    flags & (libc::CLONE_VM | libc::CLONE_SETTLS) as u64 == 0
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn _Fork() -> pid_t {
    // SAFETY: that is the function's type, and the caller answers for what the child does.
    unsafe {
        match std::mem::transmute::<usize, Option<unsafe extern "C" fn() -> pid_t>>(FORK.address()) {
            Some(fork) => with_handlers(|| fork()),
            // Before glibc 2.34 there is none, yet a program that looks for it finds this one.
            None => libc::fork(),
        }
    }
}

type Function = unsafe extern "C" fn(*mut c_void) -> c_int;

/// The last three arguments are optional. If they were not given, the flags keep them from being used.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn clone(
    function: Option<Function>,
    stack: usize,
    flags: c_int,
    argument: *mut c_void,
    parent_id: usize,
    thread_storage: usize,
    child_id: usize,
) -> c_int {
    type Clone = unsafe extern "C" fn(Option<Function>, usize, c_int, *mut c_void, ...) -> c_int;
    unsafe extern "C" fn begin_child(routine: *mut c_void) -> c_int {
        // SAFETY: the child has a copy of the box, and the program gave the function that argument.
        unsafe {
            let (function, argument) = *Box::from_raw(routine.cast::<(Function, *mut c_void)>());
            after(true);
            function(argument)
        }
    }
    // SAFETY: that is the function's type, and the arguments are the caller's or stand for them.
    let next = |function, argument| unsafe {
        let next = std::mem::transmute::<usize, Clone>(CLONE.address());
        next(function, stack, flags, argument, parent_id, thread_storage, child_id)
    };
    let Some(own) = function.filter(|_| is_fork(flags as u64)) else { return next(function, argument) };
    // It is not in this frame, since some programs put the child's stack just below their own.
    let mut routine = Box::new((own, argument));
    before();
    let pid = next(Some(begin_child), (&raw mut *routine).cast());
    after(false);
    pid
}
