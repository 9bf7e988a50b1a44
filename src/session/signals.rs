//! The signals that make the flight recorder write.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ringtrace_trace::options::Options;

use crate::current;
use crate::sys::{self, KeepErrno, signals};

/// How long a dying program waits for its flight recording to be written, in milliseconds.
const LAST_WORDS_MS: u32 = 5000;

/// Takes the snapshot signal, and for a flight recorder that dies with the process, its death.
pub(super) fn watch(options: &Options, drains_here: bool) {
    if options.flight.is_some() && drains_here {
        signals::handle_death(write_and_die);
    }
    if let Some(signal) = options.snapshot_signal {
        signals::handle(signal, take_snapshot);
    }
}

extern "C" fn take_snapshot(_: c_int) {
    let _errno = KeepErrno::new();
    if let Some(arena) = current::arena() {
        arena.header().snapshot.ask();
        arena.wake_drain();
    }
}

extern "C" fn write_and_die(signal: c_int) {
    if let Some(arena) = current::arena().filter(|arena| arena.directory().is_accepting()) {
        // The drain clears it when it is done; the file itself is what counts, so it is relaxed.
        let flag = &arena.header().fatal_signal;
        flag.store(signal as u32 + 1, Relaxed);
        arena.wake_drain();
        for _ in (0..LAST_WORDS_MS).take_while(|_| flag.load(Relaxed) != 0) {
            sys::futex_wait(flag, signal as u32 + 1, Duration::from_millis(1));
        }
    }
    signals::die_of(signal);
}
