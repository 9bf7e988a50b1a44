//! Keeps a sample from tripping an assertion in Mono.
//!
//! Mono sets a flag of the thread, `is_async_context`, while it walks a stack without locks. It does
//! that for a sample, but also to abort a thread, as at exit or when a domain is unloaded. If the
//! sampling signal arrives during such a walk, Mono finds the flag set already and ends the process.
//! The walk itself is made to be interrupted, so it is enough to clear the flag around Mono's handler.
//!
//! No function gives the flag, and its place in `MonoThreadInfo` differs between builds. So it is found
//! by experiment: it is the one word there that is 1 inside Mono's handler, and 0 before and after.

use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use crate::mono::api::profiler::Profiler;
use crate::mono::api::*;

mono_api! {
    pub(super) fn load;
    safe fn mono_thread_info_current_unchecked() -> *mut u32;
}

/// The smallest size of a page.
const PAGE: usize = 4096;
/// Other threads may change the memory after the structure, but hardly in step this many times.
const TRIALS: usize = 4;

/// In words from the start of the structure.
static OFFSET: OnceLock<usize> = OnceLock::new();
/// Set while the signal is raised. Relaxed: only a handler on the same thread uses what it points to.
static EXPERIMENT: AtomicPtr<Experiment> = AtomicPtr::new(null_mut());
/// The structure of the thread that runs the experiment. Relaxed: another thread only finds it not its own.
static SUBJECT: AtomicPtr<u32> = AtomicPtr::new(null_mut());

struct Experiment {
    /// The words that may still be the flag.
    candidates: Vec<*mut u32>,
    /// How often the handler has looked at them.
    trials: usize,
}

impl Experiment {
    fn keep_those_that_hold(&mut self, value: u32) {
        // SAFETY: each is aligned, and in a page that holds part of the structure; see `locate`.
        self.candidates.retain(|word| unsafe { word.read_volatile() } == value);
    }
}

/// Only during init, and only once.
pub(super) fn prepare() {
    Profiler::new().sample_hit(|_, _| {
        if SUBJECT.load(Relaxed) == mono_thread_info_current_unchecked()
            // SAFETY: on the subject's thread it is null, or lent by `locate` until the handler returns.
            && let Some(experiment) = unsafe { EXPERIMENT.load(Relaxed).as_mut() }
        {
            experiment.keep_those_that_hold(1);
            experiment.trials += 1;
        }
    });
}

/// Finds the flag, and gives whether it did. `raise` runs Mono's handler on this thread.
pub(super) fn locate(raise: impl Fn()) -> bool {
    let info = mono_thread_info_current_unchecked();
    if info.is_null() {
        return false;
    }
    SUBJECT.store(info, Relaxed);
    // The structure is about half a page long. Its second page is read only if the flag is not in the
    // first, and then the structure does reach that far.
    let in_first_page = (PAGE - info.addr() % PAGE) / size_of::<u32>();
    for offsets in [0..in_first_page, in_first_page..PAGE / size_of::<u32>()] {
        let candidates = offsets.map(|offset| info.wrapping_add(offset)).collect();
        let mut experiment = Experiment { candidates, trials: 0 };
        for _ in 0..TRIALS {
            experiment.keep_those_that_hold(0);
            EXPERIMENT.store(&raw mut experiment, Relaxed);
            raise();
            EXPERIMENT.store(null_mut(), Relaxed);
            experiment.keep_those_that_hold(0);
        }
        match experiment.candidates[..] {
            _ if experiment.trials != TRIALS => break,
            [] => {}
            [flag] => return OFFSET.set((flag.addr() - info.addr()) / size_of::<u32>()).is_ok(),
            _ => break,
        }
    }
    false
}

/// Runs `handler` with this thread's flag cleared, and then puts it back. Safe in a signal handler.
pub(super) fn while_cleared(handler: impl FnOnce()) {
    let info = mono_thread_info_current_unchecked();
    let Some(&offset) = OFFSET.get().filter(|_| !info.is_null()) else { return handler() };
    // SAFETY: every thread's structure has the flag at this offset, and only the thread itself uses it.
    unsafe {
        let flag = info.add(offset);
        let before = flag.read_volatile();
        flag.write_volatile(0);
        handler();
        flag.write_volatile(before);
    }
}
