//! Methods that wait to be named.
//!
//! Each compilation pushes the code and tables of naming out of the processor's caches, so naming
//! many methods at once costs a fraction of naming each as it comes.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use ringtrace::unstable::os::warn;
use ringtrace_trace::ManagedEvent;

use crate::mono::api::blocking::while_collectable;
use crate::mono::api::profiler::Profiler;
use crate::mono::api::*;
use crate::mono::common::events::{self, Events};
use crate::mono::common::names;
use crate::mono::common::shutdown::{self, Ending};

const BATCH: usize = 256;
/// How long the end of the program waits for a thread that is naming a batch.
const PATIENCE: Duration = Duration::from_secs(2);

/// In order of use. Never held across a call into Mono.
static WAITING: Mutex<Vec<MonoMethod>> = Mutex::new(Vec::new());
/// Held while a batch is named, which keeps batches in order and lets an unload wait for one.
static NAMING: Mutex<()> = Mutex::new(());
/// A forked child must not call a runtime whose threads it lacks.
static OWNER: OnceLock<u32> = OnceLock::new();

/// Only during init, and only if nothing but the end of the program can ask for the profile.
pub(super) fn install() {
    OWNER.get_or_init(std::process::id);
    let profiler = Profiler::new();
    profiler.jit_done(|method, _| add(method));
    profiler.domain_unloading(|_| {
        // The waiting methods may be about to go.
        if !shutdown::has_ended()
            && let Some(turn) = wait_for_turn(Duration::MAX)
        {
            name_waiting(turn);
        }
    });
    shutdown::before_finish(finish);
}

fn waiting() -> MutexGuard<'static, Vec<MonoMethod>> {
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn add(method: MonoMethod) {
    // Another recording announces every method anyway, and no profile lists one without a token.
    if Events::JIT.is_on() || mono_method_get_token(method) == 0 {
        return;
    }
    let mut waiting = waiting();
    waiting.push(method);
    let is_full = waiting.len() >= BATCH;
    drop(waiting);
    // This thread may hold a lock of Mono's that the one which is naming needs, so it does not wait.
    if is_full && let Some(turn) = try_turn() {
        name_waiting(turn);
    }
}

fn try_turn() -> Option<MutexGuard<'static, ()>> {
    NAMING.clear_poison();
    NAMING.try_lock().ok()
}

fn wait_for_turn(patience: Duration) -> Option<MutexGuard<'static, ()>> {
    let start = Instant::now();
    loop {
        match try_turn() {
            None if start.elapsed() < patience => {
                while_collectable(|| std::thread::sleep(Duration::from_millis(1)))
            }
            turn => return turn,
        }
    }
}

fn name_waiting(_turn: MutexGuard<'static, ()>) {
    let methods = std::mem::take(&mut *waiting());
    for method in methods.into_iter().map(names::method_id) {
        events::emit(ManagedEvent::Jit {
            method,
            code_address: 0,
            code_size: 0,
            duration_ns: 0,
            precompiled: false,
        });
    }
}

fn finish(ending: Ending) {
    if OWNER.get() != Some(&std::process::id()) || Events::JIT.is_on() {
        return;
    }
    let name_the_rest = || wait_for_turn(PATIENCE).map(name_waiting).is_some();
    // At an abrupt end the runtime is still running, and takes its own locks.
    let is_whole = match ending {
        Ending::Orderly => name_the_rest(),
        Ending::Abrupt => attached::in_runtime(name_the_rest).unwrap_or(false),
    };
    if !is_whole {
        warn("aot: the last methods that were used may be missing, since they could not be named");
    }
}
