//! The async calls that are waiting, found by their tasks. The collector moves those, so each has a weak handle.
//!
//! Mono is never called under the lock: a collection could stop its holder there, and then wait for ever for
//! a thread that wants the lock.

use std::ffi::c_int;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use ringtrace::unstable::hook::untraced;
use ringtrace_trace::{Awaited, MethodId};
use rustc_hash::FxHashMap;

use crate::mono::api::*;

mono_api! {
    pub(super) fn load;
    safe fn mono_object_hash(object: MonoObject) -> c_int;
    safe fn mono_gchandle_new_weakref(object: MonoObject, through_resurrection: c_int) -> u32;
    safe fn mono_gchandle_get_target(handle: u32) -> Option<MonoObject>;
    safe fn mono_gchandle_free(handle: u32);
}

/// More calls than this are not followed at once.
pub(super) const MAX_IN_FLIGHT: usize = 100_000;

/// One call of an async method.
#[derive(Debug, Default)]
pub(super) struct Call {
    pub method: MethodId,
    pub parent: MethodId,
    pub start_ns: u64,
    pub busy_ns: u64,
    pub awaited: Awaited,
    /// What it is waiting for, and since when.
    pub awaiting: Option<(MethodId, u64)>,
    pub arguments: String,
    pub has_ended: bool,
}

impl Call {
    pub fn resume(&mut self, now: u64) {
        if let Some((awaited, since_ns)) = self.awaiting.take() {
            self.awaited.add(awaited, now.saturating_sub(since_ns));
        }
    }
}

pub(super) type Shared = Arc<Mutex<Call>>;

#[derive(Default)]
struct Table {
    /// By the hash of the task, each with its handle.
    calls: FxHashMap<c_int, Vec<(u32, Shared)>>,
    count: usize,
    /// Additions that were tried since the last search for dead tasks.
    tried: usize,
}

static TABLE: LazyLock<Mutex<Table>> = LazyLock::new(Mutex::default);

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn find_with_handle(task: MonoObject) -> Option<(c_int, u32, Shared)> {
    let hash = mono_object_hash(task);
    let candidates = lock(&TABLE).calls.get(&hash)?.clone();
    let (handle, call) =
        candidates.into_iter().find(|&(handle, _)| mono_gchandle_get_target(handle) == Some(task))?;
    Some((hash, handle, call))
}

pub(super) fn find(task: MonoObject) -> Option<Shared> {
    find_with_handle(task).map(|(.., call)| call)
}

/// False if there is no room.
pub(super) fn add(task: MonoObject, call: Shared) -> bool {
    let (is_full, is_sweep_due) = {
        let table = &mut *lock(&TABLE);
        table.tried += 1;
        let is_due = table.count >= MAX_IN_FLIGHT / 2 && table.tried >= MAX_IN_FLIGHT / 2;
        table.tried = if is_due { 0 } else { table.tried };
        (table.count >= MAX_IN_FLIGHT, is_due)
    };
    if is_sweep_due {
        remove_dead();
    }
    if !is_full {
        // The handle is ours, and no event of the program's.
        let (hash, handle) = (mono_object_hash(task), untraced(|| mono_gchandle_new_weakref(task, 0)));
        let table = &mut *lock(&TABLE);
        table.calls.entry(hash).or_default().push((handle, call));
        table.count += 1;
    }
    !is_full
}

pub(super) fn remove(task: MonoObject) {
    find_with_handle(task).inspect(|(hash, _, call)| remove_call(*hash, call));
}

fn remove_call(hash: c_int, call: &Shared) {
    let take = |table: &mut Table| {
        let calls = table.calls.get_mut(&hash)?;
        let (handle, _) = calls.swap_remove(calls.iter().position(|(_, known)| Arc::ptr_eq(known, call))?);
        if calls.is_empty() {
            table.calls.remove(&hash);
        }
        table.count -= 1;
        Some(handle)
    };
    let handle = take(&mut lock(&TABLE));
    handle.inspect(|&handle| untraced(|| mono_gchandle_free(handle)));
}

/// Forgets the calls that will never go on, since their tasks have been collected.
fn remove_dead() {
    let all = lock(&TABLE).calls.clone();
    for (hash, calls) in all {
        let dead = calls.iter().filter(|&&(handle, _)| mono_gchandle_get_target(handle).is_none());
        dead.for_each(|(_, call)| remove_call(hash, call));
    }
}
