//! What every hook needs to know of the process's recording, without taking its lock.
//!
//! The session writes all of it. Where a hook needs the session's help, as when the first event starts an
//! armed recording, it goes through the functions that the session has left in [`Services`].

pub(crate) mod ids;
pub(crate) mod library;
pub(crate) mod switches;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::shared::arena::Arena;
use crate::shared::entry::Entry;

/// What the session does for the layers below it.
pub(crate) struct Services {
    /// Starts the recording, if it is armed.
    pub(crate) start_if_armed: fn(),
    /// Makes the arena, so that there is a table to define things in.
    pub(crate) make_arena: fn(),
    /// Stops every wait for `record`, if that has been killed.
    pub(crate) check_on_record: fn(&Arena),
}

static SERVICES: OnceLock<Services> = OnceLock::new();

/// Null until something needs it, and again in a forked child. An arena is never unmapped, since a
/// thread may write to its ring at any time after a session has ended.
static ARENA: AtomicPtr<Arena> = AtomicPtr::new(std::ptr::null_mut());

pub(crate) fn provide(services: Services) {
    SERVICES.get_or_init(|| services);
}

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
        SERVICES.get().filter(|_| switches::is_recording()).inspect(|services| (services.start_if_armed)());
        accepting()
    })
}

/// Makes sure that there is a table to define things in.
pub(crate) fn prepare_table() {
    if let Some(services) = SERVICES.get().filter(|_| arena().is_none()) {
        (services.start_if_armed)();
        (services.make_arena)();
    }
}

pub(crate) fn push_entry(entry: &Entry) {
    if let Some(arena) = arena() {
        arena.push(entry);
    }
}

pub(crate) fn check_on_record(arena: &Arena) {
    SERVICES.get().inspect(|services| (services.check_on_record)(arena));
}
