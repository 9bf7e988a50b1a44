//! Enter and leave for hooks that are only told an address: a shadow stack keeps them paired.

use ringtrace_trace::Exit;

use super::guard::{Guard, guard};
use super::meter::Meter;
use super::meters;
use super::own_stack::on_own_stack;
use super::thread::{Frame, Recorder, UNKNOWN_CEILING};
use crate::arch;
use crate::current::switches::{self, Timing};
use crate::shared::ring::put;
use crate::shared::word::{self, Key};
use crate::sys::{MappedVec, clock};

/// How many callers are searched for the same method, to tell a recursion.
const RECURSION_REACH: usize = 64;

/// Notes that a call begins, and records it if calls are on.
#[inline(always)]
pub fn hook_enter(key: Key, stack_pointer: usize) {
    // Before the guard, since a command is not obeyed inside a hook.
    let timing = switches::timing();
    let Some(guard) = guard() else { return count_interruption() };
    let recorder = guard.recorder;
    // SAFETY: the guard is ours alone, so nothing borrows the frames.
    let frames = unsafe { guard.frames_mut() };
    if !frames.is_full() {
        let producer = &recorder.producer;
        let written = if timing == Timing::Counter {
            let fill = |words: &[_]| {
                put(&words[0], word::TIMED_ENTER | key.0);
                put(&words[1], arch::counter());
            };
            producer.write(2, fill).then_some(timing)
        } else if timing == Timing::Untimed {
            producer.write(1, |words| put(&words[0], word::UNTIMED_ENTER | key.0)).then_some(timing)
        } else if timing == Timing::Adaptive {
            // A counted call is on the shadow stack too, for its leave to find and for the stacks of allocations.
            meters::counted_cell(key)
                .is_some_and(|cell| recorder.counts.try_count_at(cell))
                .then_some(Timing::Off)
        } else {
            (timing == Timing::Off).then_some(timing)
        };
        if let Some(timing) = written {
            frames.push(Frame::new(key, stack_pointer, timing));
            return;
        }
    }
    if timing == Timing::Adaptive {
        enter_metered(guard, key, stack_pointer);
    } else {
        enter_slowly(guard, key, stack_pointer, timing);
    }
}

#[inline(never)]
fn enter_metered(guard: Guard, key: Key, stack_pointer: usize) {
    match meters::find(key).or_else(|| meters::add(key)) {
        Some(meter) if meter.is_counting() => {
            if !guard.recorder.counts.try_count(meter) {
                guard.recorder.count_slowly(meter, true);
            }
            meters::remember_counted(meter);
            guard.open(Frame::new(key, stack_pointer, Timing::Off), 0);
        }
        Some(meter) => guard.open_metered(Frame::new(key, stack_pointer, Timing::Adaptive), meter),
        None => guard.open(Frame::new(key, stack_pointer, switches::plain_timing()), 0),
    }
}

/// Takes the frame's parts, since a frame built on the stack for this call stalls the fast path.
#[inline(never)]
fn enter_slowly(guard: Guard, key: Key, stack_pointer: usize, timing: Timing) {
    guard.open(Frame::new(key, stack_pointer, timing), 0);
}

/// Notes that a call ends. It is ignored unless its enter was seen; calls above it end unseen.
#[inline(always)]
pub fn hook_leave(key: Key, exit: Exit) {
    let Some(guard) = guard() else { return count_interruption() };
    // SAFETY: the guard is ours alone, so nothing borrows the frames.
    let frames = unsafe { guard.frames_mut() };
    let producer = &guard.recorder.producer;
    let is_done = frames.last().filter(|top| top.key == key).is_some_and(|top| {
        if top.timing == Timing::Counter {
            exit == Exit::Return && producer.write(1, |words| put(&words[0], arch::counter()))
        } else if top.timing == Timing::Untimed {
            producer.write(1, |words| put(&words[0], word::UNTIMED_LEAVE | exit as u64))
        } else {
            top.timing == Timing::Off
        }
    });
    if is_done {
        frames.pop();
    } else {
        leave_slowly(guard, key, exit);
    }
}

#[inline(never)]
fn leave_slowly(mut guard: Guard, key: Key, exit: Exit) {
    if let Some(depth) = guard.frames().iter().rposition(|frame| frame.key == key) {
        guard.close_above(depth + 1, Exit::Unseen);
        guard.close_above(depth, exit);
    }
}

#[cold]
#[inline(never)]
fn count_interruption() {
    let recorder = Recorder::current();
    if recorder.activity.get().is_recording() && switches::calls_on() {
        recorder.count_dropped(1);
    }
}

/// Ends the innermost call that `begin_metered_span` began. The thread's activity is not `Program`.
pub(crate) fn end_metered_span(exit: Exit) {
    let recorder = Recorder::current();
    // SAFETY: a span does not end in the middle of the tracer's own use of the frames.
    let frames = unsafe { &mut *recorder.frames.get() };
    if let Some(frame) = frames.pop().filter(|frame| frame.timing == Timing::Adaptive) {
        frame.leave_metered(recorder, exit, frames);
    }
}

impl Frame {
    /// Records the end of a call with `Timing::Adaptive`, and tells its meter.
    fn leave_metered(&self, recorder: &Recorder, exit: Exit, callers: &[Frame]) {
        let end = clock::ticks(false);
        if exit != Exit::Return || !recorder.producer.write(1, |words| put(&words[0], end)) {
            recorder.leave(self.timing, exit);
        }
        // SAFETY: both are written for that timing.
        let (meter, start) = unsafe { (self.meter.assume_init(), self.start.assume_init()) };
        let is_recursive = || callers.iter().rev().take(RECURSION_REACH).any(|caller| caller.key == self.key);
        if meter.add_call(start, end, is_recursive) && switches::last_timing() == Timing::Adaptive {
            on_own_stack(|| meter.start_counting());
        }
    }
}

impl Guard {
    /// The shadow stack, outermost first. Nothing can be recorded while it is in use:
    ///
    /// ```compile_fail,E0502
    /// let mut guard = ringtrace::unstable::hook::guard().unwrap();
    /// let frames = guard.frames();
    /// guard.close_above(0, ringtrace::Exit::Unseen);
    /// frames.last();
    /// ```
    #[inline]
    pub fn frames(&mut self) -> &[Frame] {
        // SAFETY: the frames change only through this guard, which the result keeps borrowed.
        unsafe { &*self.recorder.frames.get() }
    }

    /// # Safety
    /// No other result of it is in use. One of `frames` cannot be, since that borrows the guard uniquely.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub(super) unsafe fn frames_mut(&self) -> &mut MappedVec<Frame> {
        // SAFETY: there is one guard on a thread at a time, and the caller vouches for the rest.
        unsafe { &mut *self.recorder.frames.get() }
    }

    /// Ends every call but the outermost `depth`.
    #[inline]
    pub fn close_above(&self, depth: usize, exit: Exit) {
        // SAFETY: recording a leave does not use the frames.
        let frames = unsafe { self.frames_mut() };
        while frames.len() > depth
            && let Some(frame) = frames.pop()
        {
            if frame.is_probed() {
                self.recorder.ceiling.set(frame.outer_ceiling);
            }
            match frame.timing {
                Timing::Adaptive => frame.leave_metered(self.recorder, exit, frames),
                timing => self.recorder.leave(timing, exit),
            }
        }
    }

    /// Puts a suspended call back on the stack.
    pub fn resume(&self, frame: Frame) {
        let timing = match switches::timing() {
            Timing::Adaptive if frame.timing == Timing::Off => Timing::Off,
            Timing::Adaptive => switches::plain_timing(),
            timing => timing,
        };
        // It may now stand on other calls than before.
        self.recorder.ceiling.set(0);
        let outer_ceiling = frame.outer_ceiling.min(UNKNOWN_CEILING);
        self.open(Frame { timing, outer_ceiling, is_sent: false, ..frame }, word::RESUMED);
    }

    /// Begins a call, which `meter` watches if its timing is `Adaptive`.
    pub(super) fn open_metered(&self, mut frame: Frame, meter: &'static Meter) {
        frame.meter.write(meter);
        let start = *frame.start.write(clock::ticks(false));
        // SAFETY: the borrow ends with the push.
        let frames = unsafe { self.frames_mut() };
        let fill = |words: &[_]| {
            put(&words[0], word::TIMED_ENTER | frame.key.0);
            put(&words[1], start);
        };
        // One reading of the clock then serves both the ring and the meter.
        if frame.timing == Timing::Adaptive && !frames.is_full() && self.recorder.producer.write(2, fill) {
            frames.push(frame);
        } else {
            self.open(frame, 0);
        }
    }

    /// Begins a span's call under `adaptive`, which [`end_metered_span`] must end.
    pub(crate) fn begin_metered_span(&self, meter: &'static Meter) {
        self.open_metered(Frame::new(meter.key(), 0, Timing::Adaptive), meter);
    }

    #[inline(always)]
    fn open(&self, frame: Frame, flags: u64) {
        self.recorder.watch_exit();
        // SAFETY: the borrow ends with the push.
        let is_kept = unsafe { self.frames_mut() }.push(frame);
        match (frame.timing, is_kept) {
            (Timing::Off, _) => {}
            (timing, true) => self.recorder.enter(timing.enter_tag() | flags | frame.key.0),
            (_, false) => self.recorder.count_dropped(2),
        }
    }
}
