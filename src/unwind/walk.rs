//! One walk of a stack, as a signal handler can make it.

use super::known;
use super::memory::Memory;
use super::stubs;
use crate::arch::Registers;
use crate::sys::loader::Context;

/// A frame of a native stack.
#[derive(Clone, Copy, Debug)]
pub struct StackFrame {
    /// Unless the frame was interrupted, `ip` is its return address less one. For a stub of patched code,
    /// it is the place that the stub stands for.
    pub registers: Registers,
    /// Whether it is at the tracer's work in such a stub.
    pub is_probe: bool,
    /// Whether it is what a signal handler returns to.
    pub is_signal: bool,
}

/// This thread's frames from `start` outwards. The walk ends at code without unwind tables.
///
/// It is async-signal-safe, and takes a few KiB of stack.
pub fn walk(start: Registers) -> impl Iterator<Item = StackFrame> {
    Walk { next: Some(start).filter(|start| start.ip != 0), memory: Memory::recall() }
}

struct Walk {
    next: Option<Registers>,
    memory: Memory,
}

impl Iterator for Walk {
    type Item = StackFrame;

    #[inline]
    fn next(&mut self) -> Option<StackFrame> {
        let (mut registers, mut is_probe) = (self.next?, false);
        let rule = known::cached(registers.ip).unwrap_or_else(|| {
            (registers.ip, is_probe) = stubs::origin(registers.ip);
            known::cached(registers.ip).unwrap_or_else(|| known::learn(registers.ip, Context::Signal))
        });
        self.next = rule.step(registers, &mut self.memory).map(|step| step.caller);
        Some(StackFrame { registers, is_probe, is_signal: rule.is_signal() })
    }
}

impl Drop for Walk {
    fn drop(&mut self) {
        self.memory.remember();
    }
}
