//! The choice between timing a method's calls and only counting them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

use crate::current::services;
use crate::shared::counts::MAX_CELLS;
use crate::shared::handoff::Published;
use crate::shared::word::Key;
use crate::sys::clock;

/// A method is judged after each run of so many timed calls.
const WINDOW: i32 = 2000;
/// Calls that take less on average are not worth timing.
const SHORT_NS: u64 = 2000;
/// As a shortcut, it lies beyond every table.
const NO_CELL: u64 = u64::MAX;

/// It only hands out numbers, so it is relaxed.
static CELLS: AtomicU32 = AtomicU32::new(0);

/// Watches one method, for all threads. The figures of its window are relaxed, and threads may overwrite
/// each other's: that only moves the moment of a verdict.
#[derive(Debug)]
#[repr(C)]
pub struct Meter {
    /// While the method is only counted, the offset of its cell in a table; otherwise `NO_CELL`.
    pub(super) shortcut: Published,
    pub(super) key: AtomicU64,
    /// The time in the window's calls so far, and how many more it takes.
    pub(super) ticks: AtomicU64,
    pub(super) calls_left: AtomicI32,
    /// For its maker to use.
    pub(super) tag: u32,
    /// When the last window ended.
    judged_at: AtomicU64,
    /// The offset of its cell, once it has one.
    cell: Published,
}

impl Meter {
    /// For a method that starts timed.
    pub const fn new(key: Key, tag: u32) -> Self {
        Self {
            shortcut: Published(AtomicU64::new(NO_CELL)),
            key: AtomicU64::new(key.0),
            ticks: AtomicU64::new(0),
            calls_left: AtomicI32::new(WINDOW),
            tag,
            judged_at: AtomicU64::new(0),
            cell: Published(AtomicU64::new(NO_CELL)),
        }
    }

    /// What it was made with.
    pub fn tag(&self) -> u32 {
        self.tag
    }

    /// Its method.
    #[inline(always)]
    pub fn key(&self) -> Key {
        Key(self.key.load(Relaxed))
    }

    /// Whether calls are only counted now.
    #[inline(always)]
    pub fn is_counting(&self) -> bool {
        self.shortcut.get() != NO_CELL
    }

    /// Has calls timed again, until a new verdict.
    pub fn restart(&self) {
        self.shortcut.set(NO_CELL);
        self.ticks.store(0, Relaxed);
        self.calls_left.store(WINDOW, Relaxed);
    }

    /// Makes it the meter of another method.
    pub(crate) fn reassign(&self, key: Key) {
        self.key.store(key.0, Relaxed);
        self.cell.set(NO_CELL);
        self.restart();
    }

    /// Has calls only counted from now on, unless there is no cell left. A drain must be reading.
    pub fn start_counting(&self) {
        self.cell().inspect(|&offset| self.shortcut.set(offset));
    }

    pub(super) fn known_cell(&self) -> Option<u64> {
        Some(self.cell.get()).filter(|&offset| offset != NO_CELL)
    }

    /// The offset of its cell, which is taken now if need be. It takes no lock and allocates nothing.
    pub(super) fn cell(&self) -> Option<u64> {
        if self.cell.get() == NO_CELL {
            let next = |cell| (cell < MAX_CELLS).then_some(cell + 1);
            let cell = CELLS.fetch_update(Relaxed, Relaxed, next).ok()?;
            // If two threads get here, the method has two cells, and both are read.
            (services::get().define_cell)(cell, self.key()).then_some(())?;
            self.cell.set(u64::from(cell) * 8);
        }
        self.known_cell()
    }

    /// Takes a timed call that has ended. At the end of a window, says whether its calls were short.
    #[inline]
    pub(super) fn add_call(&self, start: u64, end: u64, is_recursive: impl FnOnce() -> bool) -> bool {
        let (ticks, left) = (self.ticks.load(Relaxed), self.calls_left.load(Relaxed) - 1);
        let ticks = ticks.saturating_add(end.saturating_sub(start));
        self.ticks.store(if left > 0 { ticks } else { 0 }, Relaxed);
        self.calls_left.store(if left > 0 { left } else { WINDOW }, Relaxed);
        left <= 0 && {
            let (short, elapsed) = (
                clock::ticks_in(SHORT_NS * WINDOW as u64),
                end.wrapping_sub(self.judged_at.swap(end, Relaxed)),
            );
            // The durations of a deep recursion overlap, and add up to far more than the time that passed.
            ticks < short || elapsed < short && is_recursive()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdicts of three windows of calls that take `duration_ns` and end `every_ns` apart.
    fn verdicts(duration_ns: impl Fn(u64) -> u64, every_ns: u64, is_recursive: bool) -> Vec<u64> {
        let (meter, tick) = (Meter::new(Key::default(), 0), clock::ticks_in(1 << 20));
        let ticks = |ns: u64| (1 << 40) + ((ns * tick) >> 20);
        let is_short = |&call: &u64| {
            let end = (1 << 30) + call * every_ns;
            meter.add_call(ticks(end - duration_ns(call)), ticks(end), || is_recursive)
        };
        (1..=3 * WINDOW as u64).filter(is_short).collect()
    }

    #[test]
    fn short_calls_are_counted_after_one_window() {
        assert_eq!(verdicts(|_| 100, 1_000_000, false), [2000, 4000, 6000]);
    }

    #[test]
    fn long_calls_stay_timed_though_many_threads_make_them() {
        assert_eq!(verdicts(|_| 50_000, 100, false), []);
    }

    #[test]
    fn one_slow_call_spoils_only_its_window() {
        assert_eq!(verdicts(|call| if call == 7 { 100_000_000 } else { 100 }, 200, false), [4000, 6000]);
    }

    #[test]
    fn a_deep_recursion_is_judged_by_the_time_that_passed() {
        assert_eq!(verdicts(|_| 50_000, 100, true), [4000, 6000]);
        assert_eq!(verdicts(|_| 50_000, 10_000, true), []);
    }
}
