//! The settings that producers read, one word each. The session writes them under its lock.
//!
//! They are relaxed: each stands alone, a producer that reads an old value records or skips one
//! more event, and whatever a first event needs it fetches under the session's lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

use ringtrace_trace::options::{OnFull, Options};

use super::services;
use crate::shared::word;
use crate::sys::clock;

/// How calls are recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Timing {
    /// They are not.
    #[default]
    Off = 0,
    /// With the cycle counter: the tuned path.
    Counter = 1,
    /// With the monotonic clock.
    Monotonic = 2,
    /// With no times.
    Untimed = 3,
    /// With the chosen clock, while the method's meter says so.
    Adaptive = 4,
}

impl Timing {
    /// The tag of an enter word.
    #[inline(always)]
    pub(crate) fn enter_tag(self) -> u64 {
        if self == Self::Untimed { word::UNTIMED_ENTER } else { word::TIMED_ENTER }
    }
}

/// Added to a switch while `record` takes commands. It sends hooks off their quickest path, to look for one.
const STEERED: u8 = 8;

static TIMING: AtomicU8 = AtomicU8::new(0);
static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static ALLOCATIONS: AtomicU8 = AtomicU8::new(0);
static ALLOC_SAMPLE: AtomicU64 = AtomicU64::new(0);
static DROPS_WHEN_FULL: AtomicBool = AtomicBool::new(false);
static RING_WORDS: AtomicU64 = AtomicU64::new(0);
static EPOCH: AtomicU32 = AtomicU32::new(0);

/// Takes the settings of a recording, with calls and allocations on or off.
pub(crate) fn apply(options: &Options, calls: bool, allocations: bool, is_steered: bool) {
    let timing = match (calls, options.counts, clock::choose()) {
        (false, ..) => Timing::Off,
        (true, true, _) => Timing::Untimed,
        (true, false, _) if options.adaptive => Timing::Adaptive,
        (true, false, true) => Timing::Counter,
        (true, false, false) => Timing::Monotonic,
    };
    DROPS_WHEN_FULL.store(options.on_full == Some(OnFull::Drop), Relaxed);
    RING_WORDS.store(options.ring_bytes() / 8, Relaxed);
    ALLOC_SAMPLE.store(options.alloc_sample.unwrap_or(0), Relaxed);
    IS_RECORDING.store(true, Relaxed);
    let steered = if is_steered { STEERED } else { 0 };
    ALLOCATIONS.store(u8::from(allocations) | steered, Relaxed);
    TIMING.store(timing as u8 | steered, Relaxed);
}

pub(crate) fn switch_off() {
    TIMING.store(Timing::Off as u8, Relaxed);
    ALLOCATIONS.store(0, Relaxed);
    IS_RECORDING.store(false, Relaxed);
}

/// Switches calls off, and has each span look for a command. Safe in a signal handler.
pub(crate) fn steer_calls() {
    TIMING.store(STEERED, Relaxed);
}

/// Says that a new drain is reading, which knows nothing of what threads told the last.
pub(crate) fn begin_epoch() {
    EPOCH.fetch_add(1, Relaxed);
}

#[inline(always)]
pub(crate) fn epoch() -> u32 {
    EPOCH.load(Relaxed)
}

#[inline(always)]
fn read(switch: &AtomicU8) -> u8 {
    #[cold]
    #[inline(never)]
    fn read_steered(switch: &AtomicU8) -> u8 {
        (services::get().obey_commands)();
        switch.load(Relaxed) & !STEERED
    }
    match switch.load(Relaxed) {
        STEERED.. => read_steered(switch),
        value => value,
    }
}

/// Whether `record` may change the switches at any moment.
pub(crate) fn is_steered() -> bool {
    TIMING.load(Relaxed) >= STEERED
}

#[inline(always)]
pub(crate) fn timing() -> Timing {
    timing_of(read(&TIMING))
}

/// The same, without looking for commands.
#[inline(always)]
pub(crate) fn last_timing() -> Timing {
    timing_of(TIMING.load(Relaxed) & !STEERED)
}

/// For a call that is timed under `adaptive`, with no meter watching.
#[inline(always)]
pub(crate) fn plain_timing() -> Timing {
    if clock::uses_counter() { Timing::Counter } else { Timing::Monotonic }
}

#[inline(always)]
fn timing_of(switch: u8) -> Timing {
    match switch {
        1 => Timing::Counter,
        2 => Timing::Monotonic,
        3 => Timing::Untimed,
        4 => Timing::Adaptive,
        _ => Timing::Off,
    }
}

/// Whether a recording is running, or starts at the first event.
#[inline(always)]
pub(crate) fn is_recording() -> bool {
    !cfg!(ringtrace_off) && IS_RECORDING.load(Relaxed)
}

/// Whether calls are being recorded.
#[inline(always)]
pub fn calls_on() -> bool {
    !cfg!(ringtrace_off) && timing() != Timing::Off
}

/// Whether allocations are being recorded.
#[inline(always)]
pub fn allocations_on() -> bool {
    !cfg!(ringtrace_off) && read(&ALLOCATIONS) != 0
}

/// The mean number of bytes between recorded allocations; 0 for all.
#[inline(always)]
pub fn alloc_sample() -> u64 {
    ALLOC_SAMPLE.load(Relaxed)
}

pub(crate) fn drops_when_full() -> bool {
    DROPS_WHEN_FULL.load(Relaxed)
}

pub(crate) fn ring_words() -> u64 {
    RING_WORDS.load(Relaxed)
}
