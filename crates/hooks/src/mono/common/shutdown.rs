//! Ends the recording once, however the runtime goes down.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, Once, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use ringtrace::unstable::control::ambient;
use ringtrace::unstable::os::warn;

use crate::mono::api::blocking::while_collectable;
use crate::mono::api::mono_domain_get;
use crate::mono::api::profiler::{Profiler, shield};

/// How the runtime ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It shut down, and its metadata can still be read.
    Orderly,
    /// The process exits under it, as after an unhandled exception. It is still running, and the
    /// thread may be one that it does not know.
    Abrupt,
}

/// The thread that ends the recording.
struct Ender {
    pid: u32,
    thread: libc::pid_t,
    ending: Ending,
}

/// Each handler puts another in its place, so this many threads can be just short of doing that.
const EXIT_HANDLERS: usize = 64;
/// How long a thread that exits waits for another to write the outputs.
const PATIENCE: Duration = Duration::from_secs(30);

static TASKS: Mutex<Vec<fn(Ending)>> = Mutex::new(Vec::new());
/// Notified once `ENDER` is set and the lock of `TASKS` has been taken since.
static ENDED: Condvar = Condvar::new();
static ENDER: OnceLock<Ender> = OnceLock::new();
/// The outputs are written, or nobody waits for that any longer.
static IS_OVER: AtomicBool = AtomicBool::new(false);

/// Has `task` run once, before the recording is finished. Only during init.
pub fn before_finish(task: fn(Ending)) {
    install();
    TASKS.lock().unwrap_or_else(PoisonError::into_inner).push(task);
}

/// Whether the runtime is gone, or going.
pub fn has_ended() -> bool {
    ENDER.get().is_some()
}

/// Sleeps until the runtime ends or `time` is up, and gives whether it has ended. A thread of ours
/// that slept on would keep alive a host whose main thread leaves by `pthread_exit`.
pub fn wait_for_end(time: Duration) -> bool {
    let tasks = TASKS.lock().unwrap_or_else(PoisonError::into_inner);
    drop(ENDED.wait_timeout_while(tasks, time, |_| !has_ended()));
    has_ended()
}

fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let profiler = Profiler::new();
        profiler.runtime_shutdown_end(|| end(Ending::Orderly));
        // Exit handlers run last to first, and the recording has registered its own by then.
        profiler.runtime_initialized(|| (0..EXIT_HANDLERS).for_each(|_| watch_exit()));
    });
}

fn watch_exit() {
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(at_exit) };
}

/// Threads may call `exit` at once, as when each has an unhandled exception. They share out the
/// handlers, and the first to find none left ends the process. So all are held here until the
/// outputs are whole.
extern "C" fn at_exit() {
    let (pid, thread) = this_thread();
    let is_ours_to_wait_for = |ender: &Ender| ender.pid == pid && ender.thread != thread;
    // Relaxed: what it stands for is in files.
    if IS_OVER.load(Ordering::Relaxed) || ENDER.get().is_some_and(|ender| !is_ours_to_wait_for(ender)) {
        return;
    }
    watch_exit();
    shield(|| {
        end(Ending::Abrupt);
        // Writing coverage can start a collection, which must not wait for this thread.
        let is_running =
            ENDER.get().is_some_and(|ender| is_ours_to_wait_for(ender) && ender.ending == Ending::Abrupt);
        if is_running && mono_domain_get().is_some() { while_collectable(wait) } else { wait() }
    });
    IS_OVER.store(true, Ordering::Relaxed);
}

fn wait() {
    let start = Instant::now();
    // Relaxed: see `at_exit`.
    while !IS_OVER.load(Ordering::Relaxed) {
        if start.elapsed() > PATIENCE {
            return warn("the program exits while another thread writes the outputs; they may be cut short");
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn this_thread() -> (u32, libc::pid_t) {
    (std::process::id(), crate::sampling::this_thread())
}

fn end(ending: Ending) {
    let (pid, thread) = this_thread();
    if ENDER.set(Ender { pid, thread, ending }).is_err() {
        return;
    }
    let tasks = std::mem::take(&mut *TASKS.lock().unwrap_or_else(PoisonError::into_inner));
    ENDED.notify_all();
    for task in tasks {
        shield(|| task(ending));
    }
    if let Some(Some(Err(error))) = shield(ambient::finish) {
        warn(error);
    }
    // Relaxed: see `at_exit`.
    IS_OVER.store(true, Ordering::Relaxed);
}
