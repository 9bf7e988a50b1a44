//! What the recording does when the process starts, forks, exits or is signalled.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{MutexGuard, Once, RwLockWriteGuard};
use std::time::Duration;

use ringtrace_trace::options::Options;
use ringtrace_trace::{Ending, ErrorKind};

use super::lifecycle;
use super::state::{self, State};
use crate::interner;
use crate::recorder::{self, switches, untraced};
use crate::sys::{self, KeepErrno};

/// How long a dying program waits for its flight recording to be written, in milliseconds.
const LAST_WORDS_MS: u32 = 5000;

/// Lets a Rust program under `record` be traced without a `Session`.
#[cfg(not(feature = "off"))]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn at_start() {
        // SAFETY: the name is a C string, and no other thread runs yet.
        if !cfg!(ringtrace_library) && !unsafe { libc::getenv(c"RINGTRACE_RECORD".as_ptr()) }.is_null() {
            super::ambient::arm();
        }
    }
    at_start
};

pub(super) fn watch_exit() {
    #[cfg(target_env = "gnu")]
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut libc::c_void), argument: *mut libc::c_void) -> c_int;
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        #[cfg(target_env = "gnu")]
        {
            extern "C" fn handler(status: c_int, _: *mut libc::c_void) {
                at_exit(Some(status as u8));
            }
            // SAFETY: the handler is never unloaded.
            unsafe { on_exit(handler, std::ptr::null_mut()) };
        }
        #[cfg(not(target_env = "gnu"))]
        {
            extern "C" fn handler() {
                at_exit(None);
            }
            // SAFETY: the handler is never unloaded.
            unsafe { libc::atexit(handler) };
        }
    });
}

fn at_exit(status: Option<u8>) {
    if let Some((arena, status)) = state::current_arena().zip(status) {
        // `record` reads it once the process is dead.
        arena.header().exit_status.store(u32::from(status) + 1, Relaxed);
    }
    // `exit` from a signal handler may have interrupted this very thread while it held the lock.
    if recorder::is_inside_tracer() && !state::lock_comes_free() {
        return;
    }
    let stopped = std::panic::catch_unwind(|| lifecycle::stop(status.map_or(Ending::Gone, Ending::Exited)));
    // A sink's failure was printed when it happened.
    if let Ok(Some(Err(error))) = stopped
        && error.kind() != ErrorKind::Io
    {
        untraced(|| sys::warn(error));
    }
}

/// The locks that are held across a fork, and the newest definition at that moment.
type Held = (MutexGuard<'static, State>, RwLockWriteGuard<'static, ()>, u64);

thread_local! {
    static HELD: RefCell<ManuallyDrop<Option<Held>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

/// Runs `fork`, which gives 0 in the child, for a way to fork that skips the C library's handlers.
pub fn around_fork<T: Default + PartialEq>(fork: impl FnOnce() -> T) -> T {
    before_fork();
    let pid = fork();
    if pid == T::default() {
        after_fork_in_child()
    } else {
        after_fork_in_parent()
    }
    pid
}

/// Takes the runtime's locks, so that the child finds them in order.
pub extern "C" fn before_fork() {
    if recorder::is_inside_tracer() && !state::lock_comes_free() {
        return;
    }
    let _errno = KeepErrno::new();
    untraced(|| {
        let (state, interner) = (state::lock(), interner::lock_for_fork());
        let newest = state::current_arena().map_or(0, |arena| arena.table().newest());
        HELD.with_borrow_mut(|held| **held = Some((state, interner, newest)));
    });
}

/// Lets go of the locks, whether or not the fork succeeded.
pub extern "C" fn after_fork_in_parent() {
    let _errno = KeepErrno::new();
    HELD.with_borrow_mut(|held| held.take());
}

/// Leaves the parent's recording. The child's own starts at its first event.
pub extern "C" fn after_fork_in_child() {
    let _errno = KeepErrno::new();
    recorder::leave_parents_ring();
    recorder::forget_spare_rings();
    interner::inherit_images();
    let Some((mut state, interner, newest)) = HELD.with_borrow_mut(|held| held.take()) else {
        state::set_arena(None);
        return switches::switch_off();
    };
    untraced(|| state.become_child(newest));
    let wants_samples = state.options.sample_hz.is_some();
    drop((state, interner));
    // Samples cannot start a recording, as other events do.
    if wants_samples {
        lifecycle::start_if_armed();
    }
}

pub(super) fn watch_forks() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handlers are never unloaded.
        untraced(|| unsafe {
            libc::pthread_atfork(Some(before_fork), Some(after_fork_in_parent), Some(after_fork_in_child))
        });
    });
}

/// Installs `handler`, unless the program has its own plan for the signal and `overrides` is false.
fn handle(signal: c_int, handler: extern "C" fn(c_int), flags: c_int, overrides: bool) {
    // SAFETY: zeros are a valid action, and the handlers are safe in a signal and never unloaded.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        if libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && (overrides || action.sa_sigaction == libc::SIG_DFL)
        {
            action.sa_sigaction = handler as usize;
            action.sa_flags = flags | libc::SA_RESTART | libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// Takes the snapshot signal, and for a flight recorder that dies with the process, its death.
pub(super) fn watch_signals(options: &Options, drains_here: bool) {
    extern "C" fn take_snapshot(_: c_int) {
        let _errno = KeepErrno::new();
        if let Some(arena) = state::current_arena() {
            arena.header().snapshot.ask();
            arena.wake_drain();
        }
    }
    extern "C" fn write_and_die(signal: c_int) {
        if let Some(arena) = state::current_arena().filter(|arena| arena.directory().is_accepting()) {
            // The drain clears it when it is done; the file itself is what counts, so it is relaxed.
            let flag = &arena.header().fatal_signal;
            flag.store(signal as u32 + 1, Relaxed);
            arena.wake_drain();
            for _ in (0..LAST_WORDS_MS).take_while(|_| flag.load(Relaxed) != 0) {
                sys::futex_wait(flag, signal as u32 + 1, Duration::from_millis(1));
            }
        }
        // SAFETY: `SA_RESETHAND` has put the default action back, which runs when this returns.
        unsafe { libc::raise(signal) };
    }
    if options.flight.is_some() && drains_here {
        let fatal = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGTERM];
        fatal.into_iter().for_each(|signal| handle(signal, write_and_die, libc::SA_RESETHAND, false));
    }
    if let Some(signal) = options.snapshot_signal {
        handle(signal, take_snapshot, 0, true);
    }
}
