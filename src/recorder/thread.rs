//! Each thread's recorder: its ring, its shadow stack, and what it is doing.

use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use ringtrace_trace::ThreadId;
use ringtrace_trace::model::Table;

use super::counts::Counts;
use super::gap::Gap;
use super::meter::Meter;
use crate::current::ids;
use crate::current::switches::Timing;
use crate::shared::arena::Arena;
use crate::shared::ring::{Producer, Ring};
use crate::shared::slots::Slot;
use crate::shared::word::Key;
use crate::sys::MappedVec;

/// What a thread is doing, as far as its hooks are concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Activity {
    /// The program's own work.
    Program = 0,
    /// Recording. A call that comes now comes from a signal handler, and is counted as dropped.
    Hook,
    /// The tracer's own work, which is not the program's and so not lost.
    Untraced,
    /// As `Hook`, in a probe's quick path, which calls nothing.
    #[allow(dead_code, reason = "only assembly sets it")]
    Probe,
}

impl Activity {
    /// Whether an event is half written.
    pub(super) fn is_recording(self) -> bool {
        matches!(self, Self::Hook | Self::Probe)
    }
}

/// As a ceiling, it is below every stack, and yet not 0.
pub(super) const UNKNOWN_CEILING: usize = 1;

/// A call that is open.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Frame {
    /// Its method.
    pub key: Key,
    /// Where its stack was, if the hook knows.
    pub stack_pointer: usize,
    /// For a probe's call, the thread's ceiling before it; otherwise 0.
    pub(super) outer_ceiling: usize,
    /// Only with `Timing::Adaptive`: the meter that watches it, and the clock at its enter.
    pub(super) meter: MaybeUninit<&'static Meter>,
    pub(super) start: MaybeUninit<u64>,
    /// How its enter was recorded, and so how its leave must be.
    pub(super) timing: Timing,
    /// Whether it has been part of an event's stack.
    pub(super) is_sent: bool,
}

impl Frame {
    /// `timing` is not `Adaptive`, unless the meter and the start are filled in next.
    #[inline(always)]
    pub(super) fn new(key: Key, stack_pointer: usize, timing: Timing) -> Self {
        let (meter, start) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        Self { key, stack_pointer, outer_ceiling: 0, meter, start, timing, is_sent: false }
    }
}

/// What the drain has been told of the stack that a thread's events refer to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct SentStack {
    pub(super) depth: u32,
    pub(super) epoch: u32,
    pub(super) is_shadow: bool,
}

/// A thread's recording state. All zeros is how it starts, and it has no destructor, so it can be
/// used before `main` and after the thread's other destructors.
pub(crate) struct Recorder {
    pub(crate) producer: Producer,
    pub(crate) activity: Cell<Activity>,
    pub(super) has_exit_hook: Cell<bool>,
    pub(crate) is_exiting: Cell<bool>,
    pub(super) is_on_own_stack: Cell<bool>,
    /// Set once a larger ring was not to be had.
    pub(super) keeps_ring: Cell<bool>,
    pub(super) id: Cell<u32>,
    /// The kernel's id for the thread, as of its first slot. A `vfork` child may be the one to claim the next.
    pub(super) os_id: Cell<u32>,
    /// The kernel's name for the thread, as of its first ring. A forked child need not ask again.
    pub(super) name: Cell<[u8; crate::sys::NAME_BYTES]>,
    /// Used only while the activity is not `Program`, as is `gap`.
    pub(super) frames: UnsafeCell<MappedVec<Frame>>,
    /// See [`probes`](super::probes).
    pub(super) ceiling: Cell<usize>,
    pub(crate) counts: Counts,
    pub(super) arena: Cell<Option<&'static Arena>>,
    pub(crate) slot: Cell<Option<&'static Slot>>,
    pub(super) ring: Cell<Option<Ring<'static>>>,
    /// The epoch in which the size of the ring was last checked.
    pub(super) epoch: Cell<u32>,
    pub(super) sent_stack: Cell<SentStack>,
    gap: Cell<Gap>,
    pub(super) scratch: [Cell<usize>; 4],
}

// Zeros are valid for every field, and the cells keep it from being `Sync`.
crate::arch::zeroed_thread_local!(unsafe Recorder, "ringtrace_recorder");

impl Recorder {
    /// Changes the activity where a signal handler on this thread will see it in program order.
    #[inline(always)]
    pub(super) fn set_activity(&self, activity: Activity) {
        // The fences pair with the handler's reading of the activity; they emit no instruction.
        compiler_fence(Ordering::SeqCst);
        self.activity.set(activity);
        compiler_fence(Ordering::SeqCst);
    }

    pub(crate) fn id(&self) -> ThreadId {
        if self.id.get() == 0 {
            self.id.set(ids::next_id(Table::Thread));
        }
        ThreadId(self.id.get())
    }

    /// Lends the gap to `work`. It is out of its cell meanwhile, so nothing else can reach it.
    pub(super) fn with_gap<T>(&self, work: impl FnOnce(&mut Gap) -> T) -> T {
        let mut gap = self.gap.take();
        let result = work(&mut gap);
        self.gap.set(gap);
        result
    }
}

/// Whether this thread is inside a hook or is one of the tracer's own.
pub fn is_inside_tracer() -> bool {
    Recorder::current().activity.get() != Activity::Program
}

/// Makes this thread's next event check its ring against the settings.
pub(crate) fn review_ring() {
    Recorder::current().producer.pause();
}
