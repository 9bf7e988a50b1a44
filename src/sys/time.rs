//! The system's clocks.

use std::time::SystemTime;

pub use clocks::*;

pub(crate) fn unix_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64
}

// `Instant` reads the same clocks, but turning one into a number takes a call and a subtraction.
#[cfg(unix)]
mod clocks {
    /// On macOS, `CLOCK_MONOTONIC` counts only whole microseconds.
    #[cfg(target_os = "macos")]
    const MONOTONIC: libc::clockid_t = libc::CLOCK_UPTIME_RAW;
    #[cfg(not(target_os = "macos"))]
    const MONOTONIC: libc::clockid_t = libc::CLOCK_MONOTONIC;

    #[inline]
    fn read(clock: libc::clockid_t) -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place for the result.
        unsafe { libc::clock_gettime(clock, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }

    /// The monotonic clock, which is the clock of every trace.
    #[inline]
    pub fn now_ns() -> u64 {
        read(MONOTONIC)
    }

    /// The processor time of this thread. Unlike the other clocks, it takes a system call.
    #[cfg(not(ringtrace_portable))]
    pub fn thread_time_ns() -> u64 {
        read(libc::CLOCK_THREAD_CPUTIME_ID)
    }
}

#[cfg(not(unix))]
mod clocks {
    use std::sync::LazyLock;
    use std::time::Instant;

    /// The monotonic clock. It begins at one second, since a time of 0 stands for none.
    #[inline]
    pub fn now_ns() -> u64 {
        static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
        let elapsed = FIRST.elapsed();
        (elapsed.as_secs() + 1) * 1_000_000_000 + u64::from(elapsed.subsec_nanos())
    }
}
