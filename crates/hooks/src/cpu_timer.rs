//! Timers that signal a thread for the processor time that it uses, and so never while it sleeps.
//! Unlike `setitimer`'s, they pass through neither `fork` nor `exec`.

use std::ffi::c_int;
use std::io;

use libc::{pid_t, siginfo_t};

const NANOSECONDS_A_SECOND: u64 = 1_000_000_000;
/// The kernel checks these timers once a tick, so one signal may stand for several periods.
const MAX_PERIODS_A_SIGNAL: c_int = 1000;

/// Dropping it stops it.
pub(crate) struct CpuTimer(c_int);

impl Drop for CpuTimer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

/// Starts timers with one signal and one rate.
pub(crate) struct Pace {
    signal: c_int,
    period_ns: u64,
    started: u64,
}

impl Pace {
    pub(crate) fn new(signal: c_int, rate: u32) -> Self {
        Self { signal, period_ns: NANOSECONDS_A_SECOND / u64::from(rate), started: 0 }
    }

    pub(crate) fn start(&mut self, thread: pid_t) -> io::Result<CpuTimer> {
        // The kernel's encoding of another thread's CPU clock, as `pthread_getcpuclockid` gives it.
        let clock = !thread << 3 | 6;
        // SAFETY: zeros are a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { std::mem::zeroed() };
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, self.signal);
        event.sigev_notify_thread_id = thread;
        let mut id: c_int = 0;
        // SAFETY: both pointers are valid.
        if unsafe { libc::syscall(libc::SYS_timer_create, clock, &raw const event, &raw mut id) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let timer = CpuTimer(id);
        // The first signals are spread over the period, so that threads shorter than it get their share.
        self.started += 1;
        let first_ns = 1 + (self.started.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16) % self.period_ns;
        let time = |ns: u64| libc::timespec {
            tv_sec: (ns / NANOSECONDS_A_SECOND) as _,
            tv_nsec: (ns % NANOSECONDS_A_SECOND) as _,
        };
        let setting = libc::itimerspec { it_interval: time(self.period_ns), it_value: time(first_ns) };
        // SAFETY: the setting is valid, and the old one is not asked for.
        match unsafe { libc::syscall(libc::SYS_timer_settime, id, 0, &raw const setting, 0usize) } {
            0 => Ok(timer),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// How many periods a signal stands for, or `None` if it is not from a timer.
pub(crate) fn periods(signal: &siginfo_t) -> Option<usize> {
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
    (signal.si_code == libc::SI_TIMER).then(|| 1 + overruns.clamp(0, MAX_PERIODS_A_SIGNAL) as usize)
}

pub(crate) fn this_thread() -> pid_t {
    // SAFETY: `gettid` has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) as pid_t }
}
