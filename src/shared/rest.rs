//! How a drain rests, and how producers call it back. These are only hints: every rest has a timeout.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::arena::Arena;
use crate::sys;

const CALLED: u32 = 0;
/// A thread sleeps on the arena's word.
const ASLEEP: u32 = 1;
/// No thread attends to the arena, so a call goes to the hub.
const PARKED: u32 = 2;

impl Arena {
    /// Cuts the drain's rest short. A missed wake only costs the remainder of it.
    pub fn wake_drain(&self) {
        let rest = &self.header().rest;
        match (rest.swap(CALLED, Relaxed), self.hub()) {
            (CALLED, _) => {}
            (PARKED, Some(hub)) => hub.wake(),
            _ => sys::futex_wake(rest),
        }
    }

    /// Call before looking for work.
    pub(crate) fn prepare_to_sleep(&self) {
        // A full barrier, so that the look for work comes after it.
        self.header().rest.swap(ASLEEP, SeqCst);
    }

    /// Sleeps, as the drain, unless someone has called since it last looked for work.
    pub fn sleep(&self, timeout: Duration) {
        sys::futex_wait(&self.header().rest, ASLEEP, timeout);
    }

    /// Says that no thread attends to the arena now, unless someone has called meanwhile.
    pub fn park(&self) {
        let _ = self.header().rest.compare_exchange(ASLEEP, PARKED, SeqCst, Relaxed);
    }

    /// Whether someone has called for a drain that was parked.
    pub fn is_called(&self) -> bool {
        self.header().rest.load(SeqCst) != PARKED
    }

    /// A number that changes whenever there is something new for the drain.
    pub fn activity(&self) -> u64 {
        let rings = self.directory().used().map(|(_, slot)| slot.activity());
        rings.chain([self.table().newest(), self.header().dropped.load(Relaxed)]).fold(0, u64::wrapping_add)
    }

    /// Lets producers write, and wait for room.
    pub fn accept(&self) {
        self.directory().set_accepting(true);
    }

    /// Ends every wait for the drain, and with that the recording.
    pub fn abandon(&self) {
        self.directory().set_accepting(false);
    }

    /// When the process called `exit`, if it has.
    pub fn exit_ns(&self) -> Option<u64> {
        Some(self.header().exit_ns.load(Relaxed)).filter(|&time| time != 0)
    }

    /// The status that the process gave to `exit`, if it has called that.
    pub fn exit_status(&self) -> Option<u8> {
        self.header().exit_status.load(Relaxed).checked_sub(1).map(|status| status as u8)
    }
}
