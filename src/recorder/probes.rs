//! For the probes of patched code. Their quick paths are assembly, which works on the recorder directly.
//!
//! A probe is told no method when a call ends, only the stack pointer. So each thread has a *ceiling*: an
//! event below it cannot end a probe's call. Too low a ceiling is safe, and only costs a slow path.

use std::mem::{ManuallyDrop, offset_of};

use super::counts::Counts;
use super::guard::Guard;
use super::meter::Meter;
use super::thread::{Activity, Frame, Recorder, UNKNOWN_CEILING};
use crate::current::switches::{self, Timing};
use crate::shared::ring::Producer;
use crate::shared::word;
use crate::sys::MappedVec;

/// Where assembly finds things, in bytes, and the values that it writes.
#[allow(missing_docs)]
pub mod layout {
    use super::*;

    // In the recorder.
    pub const ACTIVITY: usize = offset_of!(Recorder, activity);
    pub const CEILING: usize = offset_of!(Recorder, ceiling);
    pub const COUNTS: usize = offset_of!(Recorder, counts) + offset_of!(Counts, table);
    pub const COUNTS_LIMIT: usize = offset_of!(Recorder, counts) + offset_of!(Counts, limit);
    pub const FRAMES: [usize; 3] =
        within(offset_of!(Recorder, frames), MappedVec::<Frame>::ITEMS_LEN_CAPACITY);
    pub const RING: [usize; 4] = within(offset_of!(Recorder, producer), Producer::POSITION_LIMIT_ORIGIN_HEAD);

    // In a frame.
    pub const FRAME_BYTES: usize = size_of::<Frame>();
    pub const FRAME_KEY: usize = offset_of!(Frame, key);
    pub const FRAME_STACK_POINTER: usize = offset_of!(Frame, stack_pointer);
    pub const FRAME_OUTER_CEILING: usize = offset_of!(Frame, outer_ceiling);
    pub const FRAME_METER: usize = offset_of!(Frame, meter);
    pub const FRAME_START: usize = offset_of!(Frame, start);
    /// A store of two bytes there clears `is_sent` too.
    pub const FRAME_TIMING: usize = offset_of!(Frame, timing);
    const _: () = assert!(offset_of!(Frame, is_sent) == FRAME_TIMING + 1);

    // In a meter.
    pub const METER_SHORTCUT: usize = offset_of!(Meter, shortcut);
    pub const METER_KEY: usize = offset_of!(Meter, key);
    pub const METER_TICKS: usize = offset_of!(Meter, ticks);
    pub const METER_CALLS_LEFT: usize = offset_of!(Meter, calls_left);
    pub const METER_TAG: usize = offset_of!(Meter, tag);

    pub const IN_HOOK: u8 = Activity::Hook as u8;
    pub const IN_PROBE: u8 = Activity::Probe as u8;
    pub const UNTRACED: u8 = Activity::Untraced as u8;
    pub const TIMED: u8 = Timing::Counter as u8;
    pub const UNTIMED: u8 = Timing::Untimed as u8;
    pub const ADAPTIVE: u8 = Timing::Adaptive as u8;
    pub const TIMED_ENTER: u64 = word::TIMED_ENTER;
    pub const UNTIMED_ENTER: u64 = word::UNTIMED_ENTER;
    pub const UNTIMED_LEAVE: u64 = word::UNTIMED_LEAVE;

    const fn within<const N: usize>(start: usize, mut offsets: [usize; N]) -> [usize; N] {
        let mut index = 0;
        while index < N {
            offsets[index] += start;
            index += 1;
        }
        offsets
    }
}

/// The address of this thread's recorder.
pub fn recorder_address() -> usize {
    std::ptr::from_ref(Recorder::current()).addr()
}

/// How a probe is to record an enter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// Not at all.
    Off,
    /// With the cycle counter.
    Timed,
    /// With no time.
    Untimed,
    /// With the cycle counter, and a meter watching.
    Adaptive,
    /// With a clock that assembly cannot read.
    Slowly,
}

impl Manner {
    /// As the switches now stand. It obeys no command.
    pub fn current() -> Self {
        match switches::last_timing() {
            Timing::Off => Self::Off,
            Timing::Counter => Self::Timed,
            Timing::Untimed => Self::Untimed,
            Timing::Adaptive if switches::plain_timing() == Timing::Counter => Self::Adaptive,
            Timing::Adaptive | Timing::Monotonic => Self::Slowly,
        }
    }
}

/// Counts a call that a signal handler makes while the tracer is in the middle of an event.
pub fn count_interrupting_call(meter: &Meter) {
    if switches::last_timing() != Timing::Off {
        let _unseen = super::unseen::Unseen::new();
        Recorder::current().count_slowly(meter, false);
    }
}

impl Frame {
    /// Whether a probe opened it, so that its stack pointer is that of the function's entry.
    pub fn is_probed(&self) -> bool {
        self.outer_ceiling != 0
    }
}

impl Guard {
    /// The guard of a probe's slow path, whose assembly sets the thread's activity and restores it.
    ///
    /// # Safety
    /// It has set it to `Hook`, from `Program`, and this is asked for once.
    pub unsafe fn of_probe() -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self { recorder: Recorder::current() })
    }

    /// Whether calls are on, once new commands have been obeyed. Ask before anything is recorded.
    pub fn wants_calls(&mut self) -> bool {
        if switches::is_steered() {
            // A command is not obeyed inside a hook.
            self.set_aside(switches::timing);
        }
        switches::last_timing() != Timing::Off
    }

    /// Runs `work` as if outside a hook, so that it can take a guard of its own.
    pub fn set_aside<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.recorder.set_activity(Activity::Program);
        let result = work();
        self.recorder.set_activity(Activity::Hook);
        result
    }

    /// Whether a call of this method must be counted, and not put on the stack. A thread that is exiting
    /// has given its stack back.
    pub fn must_count(&self, meter: &Meter) -> bool {
        meter.is_counting() || self.recorder.is_exiting.get()
    }

    /// Counts a call of the meter's method.
    pub fn count_call(&self, meter: &Meter) {
        self.recorder.count_slowly(meter, true);
    }

    /// Sets the ceiling: the stack pointer of the innermost probed call, or less.
    pub fn set_ceiling(&self, ceiling: usize) {
        self.recorder.ceiling.set(ceiling.max(UNKNOWN_CEILING));
    }

    /// Begins a probed call, under the ceiling that has been set.
    pub fn open_probed(&self, meter: &'static Meter, stack_pointer: usize) {
        let outer_ceiling = self.recorder.ceiling.replace(stack_pointer).max(UNKNOWN_CEILING);
        let frame = Frame::new(meter.key(), stack_pointer, switches::last_timing());
        self.open_metered(Frame { outer_ceiling, ..frame }, meter);
    }
}
