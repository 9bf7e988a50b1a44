//! What the recording does when the process forks.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::{MutexGuard, Once, RwLockWriteGuard};

use super::state::{self, State};
use crate::current::{self, switches};
use crate::interner;
use crate::recorder::{self, untraced};
use crate::sys::{KeepErrno, lifetime};

/// The locks that are held across a fork, and the newest definition at that moment.
type Held = (MutexGuard<'static, State>, RwLockWriteGuard<'static, ()>, u64);

thread_local! {
    static HELD: RefCell<ManuallyDrop<Option<Held>>> = const { RefCell::new(ManuallyDrop::new(None)) };
}

pub(super) fn watch() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| untraced(|| lifetime::at_fork(before_fork, after_fork_in_parent, after_fork_in_child)));
}

/// Runs `fork`, which gives 0 in the child, for a way to fork that skips the C library's handlers.
pub fn around_fork<T: Default + PartialEq>(fork: impl FnOnce() -> T) -> T {
    before_fork();
    let pid = fork();
    if pid == T::default() {
        after_fork_in_child();
    } else {
        after_fork_in_parent();
    }
    pid
}

/// Takes the runtime's locks, so that the child finds them in order.
pub extern "C" fn before_fork() {
    if state::would_deadlock() {
        return;
    }
    let _errno = KeepErrno::new();
    untraced(|| {
        let (state, interner) = (state::lock(), interner::lock_for_fork());
        let newest = current::arena().map_or(0, |arena| arena.table().newest());
        HELD.with_borrow_mut(|held| **held = Some((state, interner, newest)));
    });
}

/// Lets go of the locks, whether or not the fork succeeded.
pub extern "C" fn after_fork_in_parent() {
    let _errno = KeepErrno::new();
    HELD.with_borrow_mut(|held| held.take());
}

/// Leaves the parent's recording. The child's own starts at its first event.
pub extern "C" fn after_fork_in_child() {
    let _errno = KeepErrno::new();
    recorder::leave_parents_ring();
    recorder::forget_spare_rings();
    interner::inherit_images();
    let Some((mut state, interner, newest)) = HELD.with_borrow_mut(|held| held.take()) else {
        current::set_arena(None);
        return switches::switch_off();
    };
    untraced(|| state.become_child(newest));
    let wants_samples = state.settings.options.sample_hz.is_some();
    drop((state, interner));
    // Samples cannot start a recording, as other events do.
    if wants_samples {
        current::arena_for_events();
    }
}
