//! What happens to a thread's recorder when the thread exits, forks, or jumps out of a hook.

use std::ffi::c_void;
use std::sync::OnceLock;

use super::guard::{Guard, guard};
use super::thread::{Activity, Recorder};
use crate::current::switches::Timing;
use crate::shared::text;
use crate::sys;
use crate::sys::lifetime::ThreadExit;

static EXIT: ThreadExit = ThreadExit::new(at_thread_exit);
static EXIT_HOOKS: [OnceLock<fn(&Guard)>; 8] = [const { OnceLock::new() }; 8];

/// Has `hook` run as each thread that recorded or used its scratch words exits, perhaps more than once.
pub fn on_thread_exit(hook: fn(&Guard)) {
    let is_placed = |place: &OnceLock<fn(&Guard)>| std::ptr::fn_addr_eq(*place.get_or_init(|| hook), hook);
    let placed = EXIT_HOOKS.iter().any(is_placed);
    debug_assert!(placed, "too many exit hooks");
}

/// Does now what a thread's first hook would otherwise ask of the C library.
pub(crate) fn prepare_for_threads() {
    EXIT.prepare();
}

impl Recorder {
    /// Makes sure that `at_thread_exit` runs. Each use after it has run arranges for it again.
    #[inline]
    pub(super) fn watch_exit(&self) {
        if !self.has_exit_hook.replace(true) {
            EXIT.request();
        }
    }
}

/// Frees a thread's stacks. Its ring stays until it is dead, for the destructors that run later.
extern "C" fn at_thread_exit(_: *mut c_void) {
    let recorder = Recorder::current();
    // A thread can be cancelled, or call `pthread_exit` from a signal handler, inside a hook.
    recorder.set_activity(Activity::Program);
    recorder.counts.follow(false);
    let Some(guard) = guard() else { return };
    EXIT_HOOKS.iter().filter_map(OnceLock::get).for_each(|hook| hook(&guard));
    // SAFETY: the guard is ours alone, so nothing borrows the frames.
    unsafe { guard.frames_mut() }.free();
    recorder.with_gap(|gap| gap.opened.free());
    recorder.sent_stack.take();
    recorder.has_exit_hook.set(false);
    recorder.is_exiting.set(true);
    for slot in recorder.slot.get().into_iter().chain(recorder.counts.slots()) {
        let (name, length) = sys::thread_name();
        if !text::load(&slot.name).take(length).eq(name[..length].iter().copied()) {
            text::store(&slot.name, &name[..length]);
        }
        slot.announce_end();
    }
}

/// In a forked child: the ring is the parent's. The calls that are open go on in a new one.
pub(crate) fn leave_parents_ring() {
    let recorder = Recorder::current();
    recorder.producer.pause();
    recorder.slot.set(None);
    recorder.ring.set(None);
    recorder.arena.set(None);
    recorder.id.set(0);
    recorder.os_id.set(0);
    recorder.counts.forget();
    super::own_threads::forget_starting_threads();
    restate_stack();
}

/// For a signal handler that jumps out of a hook, which will then never finish.
///
/// # Safety
/// The hook's guard is never used again.
pub unsafe fn abandon_hook() {
    let recorder = Recorder::current();
    if recorder.activity.get().is_recording() {
        recorder.drop_events(1);
        recorder.ceiling.set(0);
        recorder.set_activity(Activity::Program);
        restate_stack();
    }
}

/// Has the next event tell the drain to end every call that it knows, and resume the shadow stack's.
fn restate_stack() {
    let Some(mut guard) = guard() else { return };
    let recorder = guard.recorder;
    recorder.sent_stack.take();
    recorder.with_gap(|gap| {
        gap.clear();
        (gap.is_open, gap.closed) = (true, u32::MAX.into());
        for frame in guard.frames().iter().filter(|frame| frame.timing != Timing::Off) {
            gap.open_call(frame.timing.enter_tag() | frame.key.0);
        }
    });
}
