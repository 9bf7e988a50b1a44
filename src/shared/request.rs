//! Asking the drain for something, and waiting for it.

use std::time::Duration;

use crate::sync::{AtomicU32, Ordering};
use crate::sys;

/// A count of requests, and of how many the drain has answered.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Request {
    asked: AtomicU32,
    /// A futex.
    answered: AtomicU32,
}

impl Request {
    /// Makes a request, and gives its number.
    pub(crate) fn ask(&self) -> u32 {
        // Pairs with the load in `pending`: what the asker recorded before is in the rings.
        self.asked.fetch_add(1, Ordering::Release).wrapping_add(1)
    }

    /// The latest request, if it has no answer. Read it before the rings.
    pub(crate) fn pending(&self) -> Option<u32> {
        // Pairs with the addition in `ask`. Only the drain writes `answered`, and this is the drain.
        Some(self.asked.load(Ordering::Acquire))
            .filter(|&asked| asked != self.answered.load(Ordering::Relaxed))
    }

    pub(crate) fn answer(&self, number: u32) {
        // Pairs with the load in `wait`: the reply is written.
        self.answered.store(number, Ordering::Release);
        sys::futex_wake(&self.answered);
    }

    /// Waits up to `timeout`, and says whether request `number` has its answer.
    pub(crate) fn wait(&self, number: u32, timeout: Duration) -> bool {
        // Pairs with the store in `answer`.
        let answered = || self.answered.load(Ordering::Acquire);
        let covers = |answered: u32| answered.wrapping_sub(number).cast_signed() >= 0;
        let seen = answered();
        covers(seen) || {
            sys::futex_wait(&self.answered, seen, timeout);
            covers(answered())
        }
    }
}
