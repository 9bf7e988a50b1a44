//! Native stacks without frame pointers.
//!
//! A row of `.eh_frame` is boiled down to one word (`rule`, `tables`) and kept (`known`, `cache`), so a step
//! is a lookup and two loads. [`Unwinder`] avoids most steps too, by reusing the previous stack.
//! Only x86-64 is understood; elsewhere stacks are empty.

mod cache;
mod known;
mod memory;
mod reuse;
mod rule;
mod tables;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

pub use known::notice_unloads;
use memory::Memory;
pub(crate) use reuse::Unwinder;

use crate::arch::Registers;
use crate::sys::loader;

/// Fills `frames`, innermost first, and says how many there are. The first is `start.ip`; the
/// others are return addresses less one. The walk ends at code without unwind tables.
///
/// It is async-signal-safe, and takes a few KiB of stack. Before glibc 2.35 the loader cannot be
/// asked in a signal handler, so there it ends at the first frame whose rule is not yet known.
pub fn unwind_from(start: Registers, frames: &mut [usize]) -> usize {
    let mut memory = Memory::for_one_walk();
    let mut next = Some(start).filter(|start| start.ip != 0);
    let mut count = 0;
    while let (Some(frame), Some(slot)) = (next, frames.get_mut(count)) {
        *slot = frame.ip;
        count += 1;
        let rule = known::cached(frame.ip).unwrap_or_else(|| known::learn(frame.ip, loader::Context::Signal));
        next = rule.step(frame, &mut memory).map(|step| step.caller);
    }
    count
}
