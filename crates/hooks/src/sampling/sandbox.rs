//! Whether a perf event may be asked for. A seccomp filter can kill the program for that.

use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::{fmt, io};

use ringtrace::unstable::collect::{Address, seccomp_filters};
use ringtrace::unstable::launches::variable_for_children;
use ringtrace::unstable::os::now_ns;

/// Why there is no perf event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    Filter,
    ShortQueue,
    Error(c_int),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Filter => f.write_str("a seccomp filter might kill the program for `perf_event_open`"),
            Self::ShortQueue => f.write_str("`ulimit -i` leaves too little room for a perf event's signals"),
            Self::Error(error) => {
                write!(f, "no perf event is to be had: {}", io::Error::from_raw_os_error(error))
            }
        }
    }
}

/// How many threads are opening an event, and `ENTERED`. One word, so that a thread that enters a sandbox
/// and one that opens an event cannot both miss the other.
static OPENING: AtomicU32 = AtomicU32::new(0);
const ENTERED: u32 = 1 << 31;
/// A forked child has the count of threads that it lacks, so the wait for them ends.
const PATIENCE_NS: u64 = 100_000_000;
/// How many filters are known to let events through. Relaxed: a stale value only refuses.
static TRUSTED_FILTERS: AtomicU32 = AtomicU32::new(0);

/// For a program that is about to add a filter, which may be for all its threads. From here on, samples
/// need no system call but those that timers need.
pub(crate) fn before_entering() {
    if OPENING.fetch_or(ENTERED, SeqCst) & !ENTERED != 0 {
        let deadline = now_ns() + PATIENCE_NS;
        while OPENING.load(SeqCst) != ENTERED && now_ns() < deadline {
            std::hint::spin_loop();
        }
    }
}

pub(crate) fn is_entered() -> bool {
    OPENING.load(Relaxed) & ENTERED != 0
}

/// Runs `open`, and holds up a thread that would add a filter meanwhile.
pub(super) fn unless_entered<T>(open: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    let result = if OPENING.fetch_add(1, SeqCst) & ENTERED == 0 { open() } else { Err(Refusal::Filter) };
    OPENING.fetch_sub(1, SeqCst);
    result
}

pub(super) fn trusted_filters() -> u32 {
    TRUSTED_FILTERS.load(Relaxed)
}

/// Trusts the filters that the process started with if `record` has them too, and they pass `trial`. Those
/// are a container's or a service's. Any others might forbid even the trial.
pub(super) fn examine(trial: impl FnOnce() -> Result<(), Refusal>) -> Result<(), Refusal> {
    let filters = if is_entered() { 0 } else { seccomp_filters() };
    if filters == 0 {
        return Ok(());
    }
    let record = variable_for_children().and_then(|(_, value)| Address::parse(str::from_utf8(value).ok()?));
    record.filter(|record| record.filters == filters).ok_or(Refusal::Filter)?;
    trial()?;
    TRUSTED_FILTERS.store(filters, Relaxed);
    Ok(())
}
