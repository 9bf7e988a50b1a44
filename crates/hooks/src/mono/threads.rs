//! Threads as the runtime knows them, and their names.

use std::cell::Cell;
use std::sync::LazyLock;

use dashmap::DashMap;
use ringtrace::ThreadId;
use ringtrace::internal::{ManagedEvent, guard, name_thread};
use rustc_hash::FxBuildHasher;

use super::api::*;
use super::events::Events;
use super::recording::PROFILER;

/// By `pthread_t`, since one thread can name another.
static RUNNING: LazyLock<DashMap<usize, ThreadId, FxBuildHasher>> = LazyLock::new(DashMap::default);

thread_local! {
    static CURRENT: Cell<ThreadId> = const { Cell::new(ThreadId::NONE) };
}

/// This thread, once the runtime has announced it. Safe in a signal handler.
pub(super) fn current() -> ThreadId {
    CURRENT.get()
}

pub(super) fn install() {
    PROFILER.thread_started(|thread| {
        if let Some(id) = guard().map(|guard| guard.thread_id()) {
            CURRENT.set(id);
            RUNNING.insert(thread, id);
        }
        Events::METADATA.emit(ManagedEvent::Thread { is_end: false, runtime_id: thread as u64 });
    });
    PROFILER.thread_exited(|thread| {
        RUNNING.remove(&thread);
        Events::METADATA.emit(ManagedEvent::Thread { is_end: true, runtime_id: thread as u64 });
    });
    // A name that is given before the thread has started is raised again when it does.
    PROFILER.thread_name(|thread, name| {
        if let Some(id) = RUNNING.get(&thread).map(|id| *id) {
            // SAFETY: Mono passes null or a string.
            name_thread(id, &unsafe { text(name) });
        }
    });
}
