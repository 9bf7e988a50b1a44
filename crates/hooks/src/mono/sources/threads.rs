//! Threads as the runtime knows them, and their names.

use std::sync::LazyLock;

use dashmap::DashMap;
use ringtrace::unstable::control::name_thread;
use ringtrace::unstable::hook::guard;
use ringtrace_trace::{ManagedEvent, ThreadId};
use rustc_hash::FxBuildHasher;

use super::signal_local::SignalLocal;
use crate::mono::api::*;
use crate::mono::common::events::Events;
use crate::mono::common::runtime::PROFILER;

/// By `pthread_t`, since one thread can name another.
static RUNNING: LazyLock<DashMap<usize, ThreadId, FxBuildHasher>> = LazyLock::new(DashMap::default);

pub fn install() {
    PROFILER.thread_started(|thread| {
        if let Some(id) = guard().map(|guard| guard.thread_id()) {
            SignalLocal::current().thread.set(id.index());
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
