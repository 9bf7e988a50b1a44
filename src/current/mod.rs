//! What every hook needs to know of the process's recording, without taking its lock. The session writes
//! all of it.

pub(crate) mod ids;
pub(crate) mod library;
pub(crate) mod services;
pub(crate) mod switches;

use std::sync::atomic::{AtomicPtr, Ordering};

use crate::shared::arena::Arena;
use crate::shared::entry::Entry;

/// Null until a recording starts, and again in a forked child. An arena stays mapped in the process that
/// made it, since a thread may write to its ring at any time after a session has ended.
static ARENA: AtomicPtr<Arena> = AtomicPtr::new(std::ptr::null_mut());

pub(crate) fn arena() -> Option<&'static Arena> {
    // SAFETY: the pointer is null or from a leaked box. The load pairs with the store in `set_arena`.
    unsafe { ARENA.load(Ordering::Acquire).as_ref() }
}

pub(crate) fn set_arena(arena: Option<&'static Arena>) {
    let pointer = arena.map_or(std::ptr::null_mut(), |arena| std::ptr::from_ref(arena).cast_mut());
    // Pairs with the load in `arena`.
    ARENA.store(pointer, Ordering::Release);
}

/// The arena, if a drain is reading it. Starts an armed recording.
pub(crate) fn arena_for_events() -> Option<&'static Arena> {
    let accepting = || arena().filter(|arena| arena.directory().is_accepting());
    accepting().or_else(|| {
        switches::is_recording().then(services::get().start_if_armed);
        accepting()
    })
}

/// Tells the drain, if there is one.
pub(crate) fn push_entry(entry: &Entry) {
    arena().inspect(|arena| arena.push(&entry.encode()));
}
