//! Timers that signal a thread for the processor time that it uses, and so never while it sleeps.
//! Unlike `setitimer`'s, they pass through neither `fork` nor `exec`.

use std::ffi::c_int;
use std::io;

use libc::{pid_t, siginfo_t};

pub(super) const NANOSECONDS_A_SECOND: u64 = 1_000_000_000;

/// Dropping it stops it.
pub(crate) struct CpuTimer(c_int);

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

impl CpuTimer {
    /// Has `thread` sent `signal` once it has run for `first_ns`, and then for every `period_ns`.
    pub(super) fn start(thread: pid_t, signal: c_int, first_ns: u64, period_ns: u64) -> io::Result<Self> {
        // The kernel's encoding of another thread's CPU clock, as `pthread_getcpuclockid` gives it.
        let clock = !thread << 3 | 6;
        // SAFETY: zeros are a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { std::mem::zeroed() };
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
        event.sigev_notify_thread_id = thread;
        let mut id: c_int = 0;
        // SAFETY: both pointers are valid.
        if unsafe { libc::syscall(libc::SYS_timer_create, clock, &raw const event, &raw mut id) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let timer = Self(id);
        let time = |ns: u64| libc::timespec {
            tv_sec: (ns / NANOSECONDS_A_SECOND) as _,
            tv_nsec: (ns % NANOSECONDS_A_SECOND) as _,
        };
        let setting = libc::itimerspec { it_interval: time(period_ns), it_value: time(first_ns) };
        // SAFETY: the setting is valid, and the old one is not asked for.
        match unsafe { libc::syscall(libc::SYS_timer_settime, id, 0, &raw const setting, 0usize) } {
            0 => Ok(timer),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// How many periods a signal stands for, or `None` if it is not from a timer. The kernel checks timers
/// once a tick, so there may be several.
pub(super) fn periods(signal: &siginfo_t) -> Option<usize> {
    /// The start of a timer's `siginfo_t`.
    #[repr(C)]
    struct FromTimer {
        header: [c_int; 3],
        /// What follows is a union, which is aligned as a pointer is.
        padding: [usize; 0],
        timer: c_int,
        overruns: c_int,
    }
    // SAFETY: a `siginfo_t` is larger, as aligned, and all integers.
    let overruns = unsafe { &*std::ptr::from_ref(signal).cast::<FromTimer>() }.overruns;
    (signal.si_code == libc::SI_TIMER).then(|| 1 + overruns.max(0) as usize)
}

fn nanoseconds(read: unsafe extern "C" fn(c_int, *mut libc::timespec) -> c_int, clock: c_int) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both functions that come here only write the time.
    unsafe { read(clock, &mut time) };
    time.tv_sec as u64 * NANOSECONDS_A_SECOND + time.tv_nsec as u64
}

/// How often the kernel looks at the timers.
pub(super) fn tick_ns() -> u64 {
    nanoseconds(libc::clock_getres, libc::CLOCK_MONOTONIC_COARSE)
}

/// How long this thread has run.
pub(super) fn thread_time_ns() -> u64 {
    nanoseconds(libc::clock_gettime, libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The part of that for which ticks found the thread in the kernel.
pub(super) fn system_time_ns() -> u64 {
    // The kernel's encodings of this thread's clocks of user time, and of user and system time.
    let [user, both] = [!0 << 3 | 5, !0 << 3 | 4].map(|clock| nanoseconds(libc::clock_gettime, clock));
    both.saturating_sub(user)
}

pub(crate) fn this_thread() -> pid_t {
    // SAFETY: `gettid` has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) as pid_t }
}
