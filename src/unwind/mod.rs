//! Native stacks without frame pointers.
//!
//! A row of `.eh_frame` is boiled down to one word (`rule`, `tables`) and kept (`known`, `cache`), so a step
//! is a lookup and two loads. [`Unwinder`] avoids most steps too, by reusing the previous stack.
//! Only x86-64 is understood; elsewhere stacks are empty.

mod cache;
mod known;
mod loader;
mod memory;
mod reuse;
mod rule;
mod tables;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;

pub use known::notice_unloads;
pub(crate) use loader::image_range;
use memory::Memory;
pub(crate) use reuse::Unwinder;

/// The registers that unwinding starts from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    /// The next instruction.
    pub ip: usize,
    /// The stack pointer.
    pub sp: usize,
    /// The register that holds the frame pointer, in code that has one.
    pub bp: usize,
}

impl Registers {
    /// Those of the calling function. They can be unwound until it returns.
    #[inline(always)]
    pub fn here() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            let (ip, sp, bp);
            // SAFETY: it only copies registers. Fixed outputs keep `rbp` from being one of them.
            unsafe {
                std::arch::asm!(
                    "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                    out("rax") ip, out("rcx") sp, out("rdx") bp,
                    options(nomem, preserves_flags),
                );
            }
            Self { ip, sp, bp }
        }
        #[cfg(not(target_arch = "x86_64"))]
        Self::default()
    }
}

/// Fills `frames`, innermost first, and says how many there are. The first is `start.ip`; the
/// others are return addresses less one. The walk ends at code without unwind tables.
///
/// It is async-signal-safe, and takes a few KiB of stack. Before glibc 2.35 the loader cannot be
/// asked in a signal handler, so there it ends at the first frame whose rule is not yet known.
pub fn unwind_from(start: Registers, frames: &mut [usize]) -> usize {
    let mut memory = Memory::<4>::new();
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
