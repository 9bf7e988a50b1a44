//! Enter and leave for hooks that are only told an address: a shadow stack keeps them paired.

use ringtrace_trace::Exit;

use super::guard::{Guard, guard};
use super::thread::{Activity, Frame, Recorder};
use crate::arch;
use crate::current::switches::{self, Timing};
use crate::shared::ring::put;
use crate::shared::word::{self, Key};
use crate::sys::MappedVec;

/// Notes that a call begins, and records it if calls are on.
#[inline(always)]
pub fn hook_enter(key: Key, stack_pointer: usize) {
    // Before the guard, since a command is not obeyed inside a hook.
    let timing = switches::timing();
    let Some(guard) = guard() else { return count_interruption() };
    let recorder = guard.recorder;
    // SAFETY: the guard is ours alone, so nothing borrows the frames.
    let frames = unsafe { guard.frames_mut() };
    let is_done = !frames.is_full()
        && (timing == Timing::Off
            || timing == Timing::Counter
                && recorder.producer.write(2, |words| {
                    put(&words[0], word::TIMED_ENTER | key.0);
                    put(&words[1], arch::counter());
                }));
    if is_done {
        frames.push(Frame { key, stack_pointer, timing, is_sent: false });
    } else {
        enter_slowly(guard, key, stack_pointer, timing);
    }
}

/// Takes the frame's parts, since a frame built on the stack for this call stalls the fast path.
#[inline(never)]
fn enter_slowly(guard: Guard, key: Key, stack_pointer: usize, timing: Timing) {
    guard.open(Frame { key, stack_pointer, timing, is_sent: false }, 0);
}

/// Notes that a call ends. It is ignored unless its enter was seen; calls above it end unseen.
#[inline(always)]
pub fn hook_leave(key: Key, exit: Exit) {
    let Some(guard) = guard() else { return count_interruption() };
    // SAFETY: the guard is ours alone, so nothing borrows the frames.
    let frames = unsafe { guard.frames_mut() };
    let is_done = frames.last().is_some_and(|top| {
        top.key == key
            && (top.timing == Timing::Off
                || top.timing == Timing::Counter
                    && exit == Exit::Return
                    && guard.recorder.producer.write(1, |words| put(&words[0], arch::counter())))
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
    if recorder.activity.get() == Activity::Hook && switches::calls_on() {
        recorder.count_dropped(1);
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
            self.recorder.leave(frame.timing, exit);
        }
    }

    /// Puts a suspended call back on the stack.
    pub fn resume(&self, frame: Frame) {
        self.open(Frame { timing: switches::timing(), is_sent: false, ..frame }, word::RESUMED);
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
