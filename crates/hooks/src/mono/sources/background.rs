//! A thread of the module's own, which names samples and reads counters.
//!
//! The drain must stay out of Mono. This thread is attached just enough to ask for names: the
//! GC neither stops it nor waits for it, and it is not sampled.

use std::ffi::{c_int, c_void};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ringtrace::unstable::control::note;
use ringtrace::unstable::os::warn;

use super::{counters, samples};
use crate::mono::api::blocking::while_collectable;
use crate::mono::api::profiler::shield;
use crate::mono::api::*;
use crate::mono::common::events::Events;
use crate::mono::common::runtime;

mono_api! {
    pub fn load;
    safe fn mono_thread_info_attach() -> *mut c_void;
    safe fn mono_thread_info_detach();
    safe fn mono_thread_info_set_flags(flags: c_int);
}

const NOT_STOPPED_NOR_SAMPLED: c_int = 1 | 2;
/// A sample bears the time at which it is named, so this is how late that can be.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(5);
const COUNTER_INTERVAL: Duration = Duration::from_secs(1);
/// How long the end of the program waits for the thread, which may be stuck on a lock of Mono's.
const PATIENCE: Duration = Duration::from_secs(2);

enum State {
    Unstarted,
    /// Sending wakes the thread and hanging up stops it. It hangs up in turn when it is done.
    Running {
        wake: Sender<()>,
        done: Receiver<()>,
    },
    Stopped,
}

static STATE: Mutex<State> = Mutex::new(State::Unstarted);

/// Starts the thread if there is work for it and the runtime is ready.
pub fn start() {
    if !runtime::is_ready() || !(Events::COUNTERS.is_on() || samples::is_on()) {
        return;
    }
    let mut state = STATE.lock().unwrap_or_else(PoisonError::into_inner);
    match &*state {
        State::Unstarted => {}
        State::Running { wake, .. } => return wake.send(()).unwrap_or_default(),
        State::Stopped => return,
    }
    let ((wake, woken), (finished, done)) = (channel(), channel::<()>());
    let thread = std::thread::Builder::new().name("ringtrace-mono".into()).spawn(move || {
        mono_thread_info_attach();
        mono_thread_info_set_flags(NOT_STOPPED_NOR_SAMPLED);
        shield(|| work(&woken));
        mono_thread_info_detach();
        drop(finished);
    });
    match thread {
        Ok(_) => *state = State::Running { wake, done },
        Err(error) => {
            let text = format!("Samples and counters are missing: their thread did not start: {error}.");
            warn(&text);
            note(true, &text);
        }
    }
}

fn work(woken: &Receiver<()>) {
    let mut counted = Instant::now();
    loop {
        let pause = if samples::is_on() { SAMPLE_INTERVAL } else { COUNTER_INTERVAL };
        let is_last = woken.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected);
        samples::resolve();
        if is_last {
            return;
        }
        if counted.elapsed() >= COUNTER_INTERVAL {
            counted = Instant::now();
            counters::sample();
        }
    }
}

/// Lets the thread finish its work, from a thread that Mono knows.
pub fn stop() {
    while_collectable(stop_without_mono);
}

pub fn stop_without_mono() {
    let state = std::mem::replace(&mut *STATE.lock().unwrap_or_else(PoisonError::into_inner), State::Stopped);
    if let State::Running { wake, done } = state {
        drop(wake);
        let _ = done.recv_timeout(PATIENCE);
    }
}
