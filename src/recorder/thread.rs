//! Each thread's state, and what happens to it at thread exit and at a fork.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{Ordering, compiler_fence};

use ringtrace_trace::ThreadId;
use ringtrace_trace::model::Table;

use super::Guard;
use super::hooks::Frame;
use super::switches::Timing;
use crate::interner;
use crate::shared::arena::Arena;
use crate::shared::ring::Producer;
use crate::shared::slots::Slot;
use crate::shared::text;
use crate::sys::{self, MappedVec};

/// What a thread is doing, as far as its hooks are concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Activity {
    /// The program's own work.
    Program = 0,
    /// Recording. A call that comes now comes from a signal handler, and is counted as dropped.
    Hook,
    /// The tracer's own work, which is not the program's and so not lost.
    Untraced,
}

/// The calls that began and ended while a thread's events were being dropped.
#[derive(Debug)]
pub(super) struct Gap {
    pub(super) is_open: bool,
    /// Calls whose enter was recorded, and whose leave was not.
    pub(super) closed: u64,
    /// The enter words of calls that began in the gap and have not ended.
    pub(super) opened: MappedVec<u64>,
    /// Calls above those, for which there was no memory.
    pub(super) unnamed: u64,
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
#[derive(Debug)]
pub(super) struct Recorder {
    pub(super) producer: Producer,
    pub(super) activity: Cell<Activity>,
    has_exit_hook: Cell<bool>,
    pub(super) is_exiting: Cell<bool>,
    id: Cell<u32>,
    /// Used only while the activity is not `Program`, as is `gap`.
    pub(super) frames: UnsafeCell<MappedVec<Frame>>,
    pub(super) arena: Cell<Option<&'static Arena>>,
    pub(super) slot: Cell<Option<&'static Slot>>,
    /// The epoch in which the size of the ring was last checked.
    pub(super) epoch: Cell<u32>,
    pub(super) sent_stack: Cell<SentStack>,
    pub(super) gap: UnsafeCell<Gap>,
    pub(super) scratch: [Cell<usize>; 4],
}

// In a shared library, Rust reaches thread-local storage through a call that costs as much as the
// rest of a hook and may allocate. The initial-exec model needs none, but only assembly can ask for it.
#[cfg(all(ringtrace_library, target_arch = "x86_64"))]
std::arch::global_asm!(
    ".pushsection .tbss.ringtrace_recorder,\"awT\",@nobits",
    ".balign {align}",
    ".globl ringtrace_recorder",
    ".hidden ringtrace_recorder",
    ".type ringtrace_recorder,@object",
    "ringtrace_recorder:",
    ".zero {size}",
    ".popsection",
    align = const align_of::<Recorder>(),
    size = const size_of::<Recorder>(),
);

impl Recorder {
    /// This thread's. The reference cannot leave the thread, since the type is not `Sync`.
    #[cfg(all(ringtrace_library, target_arch = "x86_64"))]
    #[inline(always)]
    pub(super) fn current() -> &'static Self {
        let recorder: *const Self;
        // SAFETY: this is the ELF sequence for the address of an initial-exec variable. The storage
        // starts as zeros, which are a valid `Recorder`, and lasts as long as the thread.
        unsafe {
            std::arch::asm!(
                "mov {0}, qword ptr fs:[0]",
                "add {0}, qword ptr [rip + ringtrace_recorder@GOTTPOFF]",
                out(reg) recorder,
                options(pure, nomem, nostack),
            );
            &*recorder
        }
    }

    /// This thread's. The reference cannot leave the thread, since the type is not `Sync`.
    #[cfg(not(all(ringtrace_library, target_arch = "x86_64")))]
    #[inline(always)]
    pub(super) fn current() -> &'static Self {
        thread_local! {
            // SAFETY: zeros are a valid `Recorder`.
            static RECORDER: Recorder = const { unsafe { std::mem::zeroed() } };
        }
        // SAFETY: the storage has no destructor, so it lasts as long as the thread.
        RECORDER.with(|recorder| unsafe { &*std::ptr::from_ref(recorder) })
    }

    /// Changes the activity where a signal handler on this thread will see it in program order.
    #[inline(always)]
    pub(super) fn set_activity(&self, activity: Activity) {
        // The fences pair with the handler's reading of the activity; they emit no instruction.
        compiler_fence(Ordering::SeqCst);
        self.activity.set(activity);
        compiler_fence(Ordering::SeqCst);
    }

    pub(super) fn id(&self) -> ThreadId {
        if self.id.get() == 0 {
            self.id.set(interner::next_id(Table::Thread));
        }
        ThreadId(self.id.get())
    }

    /// Makes sure that `at_thread_exit` runs. Each use after it has run arranges for it again.
    #[inline]
    pub(super) fn watch_exit(&self) {
        #[cold]
        fn set_key() {
            static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
            let _errno = sys::KeepErrno::new();
            let create = || {
                let mut key = 0;
                // SAFETY: `key` is a valid place for the result.
                (unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } == 0).then_some(key)
            };
            if let Some(key) = *KEY.get_or_init(create) {
                // SAFETY: the key exists, and the value is only compared with null.
                unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
            }
        }
        if !self.has_exit_hook.replace(true) {
            set_key();
        }
    }
}

static EXIT_HOOKS: [OnceLock<fn(&Guard)>; 8] = [const { OnceLock::new() }; 8];

/// Has `hook` run as each thread that used its scratch words exits, perhaps more than once.
pub fn on_thread_exit(hook: fn(&Guard)) {
    let is_placed = |place: &OnceLock<fn(&Guard)>| std::ptr::fn_addr_eq(*place.get_or_init(|| hook), hook);
    let placed = EXIT_HOOKS.iter().any(is_placed);
    debug_assert!(placed, "too many exit hooks");
}

/// Frees a thread's stacks. Its ring stays until it is dead, for the destructors that run later.
extern "C" fn at_thread_exit(_: *mut c_void) {
    let recorder = Recorder::current();
    // A thread can be cancelled, or call `pthread_exit` from a signal handler, inside a hook.
    recorder.set_activity(Activity::Program);
    let Some(guard) = super::guard() else { return };
    EXIT_HOOKS.iter().filter_map(OnceLock::get).for_each(|hook| hook(&guard));
    // SAFETY: the guard excludes other uses on this thread.
    let (frames, gap) = unsafe { (&mut *recorder.frames.get(), &mut *recorder.gap.get()) };
    frames.free();
    gap.opened.free();
    recorder.sent_stack.take();
    recorder.has_exit_hook.set(false);
    recorder.is_exiting.set(true);
    if let Some(slot) = recorder.slot.get() {
        let (name, length) = sys::thread_name();
        if !text::load(&slot.name).take(length).eq(name[..length].iter().copied()) {
            text::store(&slot.name, &name[..length]);
        }
        slot.announce_end();
    }
}

/// Whether this thread is inside a hook or is one of the tracer's own.
pub(crate) fn is_inside_tracer() -> bool {
    Recorder::current().activity.get() != Activity::Program
}

/// Makes this thread's next event check its ring against the settings.
pub(crate) fn review_ring() {
    Recorder::current().producer.pause();
}

/// In a forked child: the ring is the parent's. The calls that are open go on in a new one.
pub(crate) fn leave_parents_ring() {
    let recorder = Recorder::current();
    recorder.producer.pause();
    recorder.slot.set(None);
    recorder.arena.set(None);
    recorder.id.set(0);
    restate_stack();
}

/// For a signal handler that jumps out of a hook, which will then never finish.
///
/// # Safety
/// The hook's guard is never used again.
pub unsafe fn abandon_hook() {
    let recorder = Recorder::current();
    if recorder.activity.get() == Activity::Hook {
        recorder.drop_events(1);
        recorder.set_activity(Activity::Program);
        restate_stack();
    }
}

/// Has the next event tell the drain to end every call that it knows, and resume the shadow stack's.
fn restate_stack() {
    let Some(mut guard) = super::guard() else { return };
    guard.recorder.sent_stack.take();
    // SAFETY: the guard excludes other uses on this thread.
    let gap = unsafe { &mut *guard.recorder.gap.get() };
    gap.opened.clear();
    (gap.is_open, gap.closed, gap.unnamed) = (true, u32::MAX.into(), 0);
    for frame in guard.frames().iter().filter(|frame| frame.timing != Timing::Off) {
        gap.open_call(frame.timing.enter_tag() | frame.key.0);
    }
}

impl Gap {
    pub(super) fn open_call(&mut self, enter: u64) {
        if self.unnamed > 0 || !self.opened.push(enter) {
            self.unnamed += 1;
        }
    }

    pub(super) fn close_call(&mut self) {
        if self.unnamed > 0 {
            self.unnamed -= 1;
        } else if self.opened.pop().is_none() {
            self.closed += 1;
        }
    }
}
