//! The cycle counter where it can be trusted, and the monotonic clock elsewhere.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use super::time::now_ns;
#[cfg(not(ringtrace_portable))]
pub use super::time::thread_time_ns;
pub(crate) use super::time::unix_ns;
use crate::arch::{COUNTER_SOURCE, counter, counter_is_steady, fenced_counter};

/// Set once, before any event is switched on; the switch orders it.
static USES_COUNTER: AtomicBool = AtomicBool::new(false);

/// Readings must leave room for the tag of a ring word.
const MAX_TICKS: u64 = 1 << 61;
const CALIBRATION: Duration = Duration::from_millis(2);

/// Picks the clock, once, and says whether it is the cycle counter.
pub fn choose() -> bool {
    static CHOICE: OnceLock<bool> = OnceLock::new();
    *CHOICE.get_or_init(|| {
        let trusted = std::env::var_os("RINGTRACE_CLOCK").is_none_or(|clock| clock != "monotonic")
            && COUNTER_SOURCE.map_or_else(counter_is_steady, is_sound)
            && counter() < MAX_TICKS;
        if trusted {
            first_anchor();
        }
        USES_COUNTER.store(trusted, Ordering::Relaxed);
        trusted
    })
}

/// The kernel offers the counter as a clock source only while all cores agree on it. A virtual machine may prefer
/// the hypervisor's clock, which follows changes of rate. Then the processor must promise that there are none.
fn is_sound(counter: &str) -> bool {
    let is_among = |file| {
        let sources = std::fs::read_to_string(format!("/sys/devices/system/clocksource/clocksource0/{file}"));
        sources.is_ok_and(|sources| sources.split_whitespace().any(|source| source == counter))
    };
    is_among("current_clocksource") || is_among("available_clocksource") && counter_is_steady()
}

/// Whether glibc says that the process has never had a second thread. It tells from 2.32 on.
#[inline(always)]
fn is_only_thread() -> bool {
    // SAFETY: it is null or the address of a byte, which is written only while there is one thread.
    unsafe { (crate::arch::single_threaded_flag() as *const u8).as_ref() }.is_some_and(|&flag| flag != 0)
}

/// A reading of the chosen clock. A fence orders it with those of other threads.
#[inline(always)]
pub(crate) fn ticks(fenced: bool) -> u64 {
    match (USES_COUNTER.load(Ordering::Relaxed), fenced && !is_only_thread()) {
        (true, false) => counter(),
        (true, true) => fenced_counter(),
        (false, _) => now_ns(),
    }
}

/// Whether the chosen clock is the cycle counter.
#[inline(always)]
pub fn uses_counter() -> bool {
    USES_COUNTER.load(Ordering::Relaxed)
}

/// About how far the chosen clock moves in `ns`. Safe in a signal handler.
pub(crate) fn ticks_in(ns: u64) -> u64 {
    if !uses_counter() {
        return ns;
    }
    let (first_ticks, first_ns) = first_anchor();
    let (ticks, elapsed) = (counter().wrapping_sub(first_ticks), now_ns().saturating_sub(first_ns).max(1));
    (u128::from(ns) * u128::from(ticks) / u128::from(elapsed)) as u64
}

/// What one reading of the cycle counter, or else of the monotonic clock, takes in picoseconds.
pub(crate) fn reading_cost_ps(of_counter: bool) -> u64 {
    const READINGS: u64 = 100;
    static COSTS: [OnceLock<u64>; 2] = [const { OnceLock::new() }; 2];
    let measure = |_| {
        let start = now_ns();
        (0..READINGS).for_each(|_| _ = std::hint::black_box(if of_counter { counter() } else { now_ns() }));
        (now_ns() - start) * 1000 / READINGS
    };
    *COSTS[usize::from(of_counter)].get_or_init(|| (0..5).map(measure).min().unwrap_or(0))
}

/// The counter and the monotonic clock at one moment: the tightest of several brackets.
fn anchor() -> (u64, u64) {
    let bracket = |_| {
        let (before, ns, after) = (fenced_counter(), now_ns(), fenced_counter());
        (after.wrapping_sub(before), before.midpoint(after), ns)
    };
    let (_, ticks, ns) = (0..32).map(bracket).min().unwrap_or_default();
    (ticks, ns)
}

fn first_anchor() -> (u64, u64) {
    static FIRST: OnceLock<(u64, u64)> = OnceLock::new();
    *FIRST.get_or_init(anchor)
}

/// Turns readings into nanoseconds. One rate serves a whole recording, so that the order of two
/// readings on different threads is the order of their times.
#[derive(Clone, Copy, Debug)]
pub struct Timebase {
    uses_counter: bool,
    ticks: u64,
    ns: u64,
    /// Nanoseconds a tick, times 2^32.
    rate: i64,
}

impl Timebase {
    /// For readings that are nanoseconds already.
    pub(crate) const IDENTITY: Self = Self { uses_counter: false, ticks: 0, ns: 0, rate: 1 << 32 };

    /// Measures the rate over all the time since the clock was chosen. If that is too short this
    /// sleeps, which holds up the drain but no traced thread.
    pub fn calibrate() -> Self {
        let mut first = first_anchor();
        // A machine that was suspended since then has moved one clock without the other.
        if now_ns().saturating_sub(first.1) > 1_000_000_000 {
            first = anchor();
        }
        std::thread::sleep(
            CALIBRATION.saturating_sub(Duration::from_nanos(now_ns().saturating_sub(first.1))),
        );
        let (ticks, ns) = anchor();
        let rate =
            (u128::from(ns.saturating_sub(first.1)) << 32) / u128::from(ticks.saturating_sub(first.0).max(1));
        Self { uses_counter: true, ticks, ns, rate: rate as i64 }
    }

    /// The time of a thread's next event. A clock that steps back, even to before its zero, gives
    /// calls no duration rather than a negative one.
    #[inline(always)]
    pub(crate) fn advance(self, time: u64, ticks: u64) -> u64 {
        time.cast_signed().max(self.to_ns(ticks).cast_signed()).cast_unsigned()
    }

    #[inline(always)]
    fn to_ns(self, ticks: u64) -> u64 {
        let elapsed = i128::from(ticks.wrapping_sub(self.ticks).cast_signed()) * i128::from(self.rate);
        self.ns.wrapping_add((elapsed >> 32) as u64)
    }

    /// What to add to the monotonic clock to get this scale. It drifts, since the rate was measured once.
    pub(crate) fn lead_ns(self) -> i64 {
        let bracket = |_| {
            let (before, ns, after) = (self.now(), now_ns(), self.now());
            (after.wrapping_sub(before), before.midpoint(after).wrapping_sub(ns).cast_signed())
        };
        if self.uses_counter { (0..3).map(bracket).min().unwrap_or_default().1 } else { 0 }
    }

    /// The present, on the same scale as converted readings.
    pub(crate) fn now(self) -> u64 {
        if !self.uses_counter {
            return now_ns();
        }
        let ticks = fenced_counter();
        // A second fence, so that nothing after this call is read before the clock is.
        fenced_counter();
        self.to_ns(ticks)
    }
}

#[cfg(test)]
mod tests {
    use super::Timebase;

    /// A counter of 4 GHz that read 1,000,000 at 5,000 ns.
    const BASE: Timebase = Timebase { uses_counter: true, ticks: 1_000_000, ns: 5000, rate: 1 << 30 };

    #[test]
    fn a_gap_of_days_does_not_wrap() {
        let days = 400 * 86_400 * 1_000_000_000;
        assert_eq!(BASE.advance(5000, 1_000_000 + 4 * days), 5000 + days);
    }

    #[test]
    fn a_step_back_holds_the_time_still() {
        assert_eq!(BASE.advance(1000, 996_000), 4000);
        assert_eq!([996_000, 0].map(|ticks| BASE.advance(6000, ticks)), [6000, 6000]);
    }
}
