//! Runs and times a child in a process group of its own, so that all of it can be stopped.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// How often a running child's watchdog looks for a signal.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// The signal that asked us to stop, or 0. It guards no other data, so its accesses are relaxed.
static STOP_SIGNAL: AtomicI32 = AtomicI32::new(0);

pub enum Ended {
    Exited(ExitStatus, Duration),
    TimedOut,
    /// We were sent this signal, and the child is gone.
    Interrupted(i32),
}

/// Makes Ctrl-C and its like stop the child too, which the terminal no longer reaches.
pub fn forward_signals() {
    extern "C" fn note(signal: i32) {
        STOP_SIGNAL.store(signal, Ordering::Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic. A signal that was ignored stays ignored.
        unsafe {
            if libc::signal(signal, note as *const () as libc::sighandler_t) == libc::SIG_IGN {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

/// Ends this process as `signal` would have, so that a calling shell stops too.
pub fn die_of(signal: i32) -> ! {
    // SAFETY: restoring the default action and raising a signal touch no memory of ours.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}

fn stop_signal() -> Option<i32> {
    Some(STOP_SIGNAL.load(Ordering::Relaxed)).filter(|&signal| signal != 0)
}

pub fn run(command: &mut Command, timeout: Duration) -> io::Result<Ended> {
    if let Some(signal) = stop_signal() {
        return Ok(Ended::Interrupted(signal));
    }
    let start = Instant::now();
    let mut child = command.process_group(0).spawn()?;
    let group = child.id() as i32;
    let (finished, watched) = mpsc::channel::<()>();
    let watchdog = std::thread::spawn(move || {
        while watched.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if stop_signal().is_some() || start.elapsed() > timeout {
                // SAFETY: a plain system call, aimed at the group of our own child.
                unsafe { libc::kill(-group, libc::SIGKILL) };
                return true;
            }
        }
        false
    });
    let status = child.wait()?;
    let time = start.elapsed();
    drop(finished);
    let was_killed = watchdog.join().expect("the watchdog does not panic");
    Ok(match stop_signal() {
        Some(signal) => Ended::Interrupted(signal),
        None if was_killed => Ended::TimedOut,
        None => Ended::Exited(status, time),
    })
}
