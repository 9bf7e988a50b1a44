//! What the recording does when the process forks.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{MutexGuard, Once, RwLockWriteGuard};

use super::link;
use super::state::{self, State};
use crate::current::{self, switches};
use crate::interner;
use crate::recorder::{self, Unseen, untraced};
use crate::shared::notice::News;
use crate::sys::signals::Blocked;
use crate::sys::{KeepErrno, lifetime, process};

/// The locks that are held across a fork. With `patch` the thread is unseen meanwhile, since the child runs
/// code of the C library before it has left its parent's ring. Signals wait, so that no handler goes unseen too.
type Held = (MutexGuard<'static, State>, RwLockWriteGuard<'static, ()>, Option<(Unseen, Blocked)>);

thread_local! {
    static HELD: RefCell<ManuallyDrop<Option<Held>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

/// It only hands out numbers, so it is relaxed.
static FORKS: AtomicU64 = AtomicU64::new(0);

pub(super) fn watch() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| untraced(|| lifetime::at_fork(before_fork, after_fork_in_parent, after_fork_in_child)));
}

/// Takes the runtime's locks, so that the child finds them in order.
pub extern "C" fn before_fork() {
    FORKS.fetch_add(1, Relaxed);
    // The portable back end has locks that a child could not use, so there it goes unrecorded.
    if cfg!(ringtrace_portable) || state::would_deadlock() {
        return;
    }
    let _errno = KeepErrno::new();
    let (state, interner) = untraced(|| (state::lock(), interner::keep_out()));
    let unseen = (!state.settings.options.patch.is_empty()).then(|| {
        let blocked = Blocked::all();
        (Unseen::new(), blocked)
    });
    untraced(|| HELD.with_borrow_mut(|held| **held = Some((state, interner, unseen))));
}

/// Lets go of the locks, whether or not the fork succeeded.
pub extern "C" fn after_fork_in_parent() {
    let _errno = KeepErrno::new();
    HELD.with_borrow_mut(|held| held.take());
}

/// Leaves the parent's recording. The child's own starts at its first event.
pub extern "C" fn after_fork_in_child() {
    let _errno = KeepErrno::new();
    let held = HELD.with_borrow_mut(|held| held.take());
    let held =
        held.map(|(state, interner, patched)| (state, interner, patched.map(|(_unseen, blocked)| blocked)));
    recorder::leave_parents_ring();
    recorder::forget_spare_rings();
    interner::inherit_images();
    // A parent has no id in a pid namespace that it is not in.
    if process::parent_pid() == 0 {
        process::set_apart(FORKS.load(Relaxed));
        link::get().inspect(|link| link.become_foreign());
    }
    let Some((mut state, interner, blocked)) = held else {
        current::set_arena(None);
        link::get().inspect(|link| _ = link.post(News::Failed, 0, b"it was forked from inside the tracer"));
        return switches::switch_off();
    };
    let is_clean = !recorder::is_inside_tracer();
    untraced(|| state.become_child(is_clean));
    let wants_samples = state.settings.options.sample_hz.is_some();
    drop((state, interner));
    // Samples cannot start a recording, as other events do. Nor can the calls of a handler that interrupted a probe.
    if wants_samples || blocked.is_some() && !is_clean {
        current::arena_for_events();
    }
}
