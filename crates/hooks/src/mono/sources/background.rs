//! The module's own thread, which names samples and reads counters.
//!
//! The drain must stay out of Mono. This thread is attached just enough to ask for names: the GC
//! neither stops it nor waits for it, and it is not sampled.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::{counters, samples};
use crate::mono::api::blocking::while_collectable;
use crate::mono::api::profiler::shield;
use crate::mono::api::*;
use crate::mono::common::events::Events;
use crate::mono::common::feature::Feature;
use crate::mono::common::runtime;

mono_api! {
    fn load;
    safe fn mono_thread_info_attach() -> *mut c_void;
    safe fn mono_thread_info_detach();
    safe fn mono_thread_info_set_flags(flags: c_int);
}

pub static THREAD: Feature = Feature::new("Samples and counters", &[load]);

const NOT_STOPPED_NOR_SAMPLED: c_int = 1 | 2;
/// A sample bears the time at which it is named, so this is how late that can be.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(5);
const COUNTER_INTERVAL: Duration = Duration::from_secs(1);
/// How long the end of the program waits for the thread, which may be stuck on a lock of Mono's.
const PATIENCE: Duration = Duration::from_secs(2);

struct Running {
    /// A forked child has no such thread.
    pid: u32,
    thread: Thread,
    /// The thread hangs up when it is done.
    done: Mutex<Receiver<()>>,
}

static RUNNING: OnceLock<Option<Running>> = OnceLock::new();
/// Relaxed: `unpark` orders it for the thread.
static IS_STOPPING: AtomicBool = AtomicBool::new(false);

/// Starts the thread if there is work for it and the runtime is ready.
pub fn start() {
    if runtime::is_ready() && (Events::COUNTERS.is_on() || samples::is_on()) {
        RUNNING.get_or_init(spawn);
    }
}

fn spawn() -> Option<Running> {
    let (finished, done) = channel();
    let thread = thread::Builder::new().name("ringtrace-mono".into()).spawn(move || {
        mono_thread_info_attach();
        mono_thread_info_set_flags(NOT_STOPPED_NOR_SAMPLED);
        shield(work);
        mono_thread_info_detach();
        drop(finished);
    });
    let thread =
        thread.inspect_err(|error| THREAD.report(&format!("their thread did not start: {error}"))).ok()?;
    Some(Running { pid: std::process::id(), thread: thread.thread().clone(), done: done.into() })
}

/// Has waiting samples named soon. It is an atomic swap and at most a futex call, so a signal handler may do it.
pub fn wake() {
    if let Some(Some(running)) = RUNNING.get() {
        running.thread.unpark();
    }
}

fn work() {
    let mut counted = Instant::now();
    loop {
        thread::park_timeout(COUNTER_INTERVAL.saturating_sub(counted.elapsed()));
        let is_last = IS_STOPPING.load(Ordering::Relaxed);
        samples::resolve();
        if is_last {
            return;
        }
        if counted.elapsed() >= COUNTER_INTERVAL {
            counted = Instant::now();
            counters::sample();
        }
        // The samples that come meanwhile are named together.
        thread::sleep(SAMPLE_INTERVAL);
    }
}

/// Lets the thread finish its work, from a thread that Mono knows.
pub fn stop() {
    while_collectable(stop_without_mono);
}

/// No thread starts after this.
pub fn stop_without_mono() {
    if let Some(running) =
        RUNNING.get_or_init(|| None).as_ref().filter(|running| running.pid == std::process::id())
        && !IS_STOPPING.swap(true, Ordering::Relaxed)
    {
        running.thread.unpark();
        let _ = running.done.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(PATIENCE);
    }
}
