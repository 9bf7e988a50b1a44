//! The parts that need assembly, or know how glibc saves registers. What differs between processors is in `x86_64` and
//! `aarch64`.

#[cfg(target_arch = "aarch64")]
pub(super) mod aarch64;
mod coroutines;
mod exceptions;
mod imports;
mod jumps;
mod mappings;
mod pages;
mod pins;
mod reaping;
mod sampler;
mod signal_stacks;
mod system_calls;
mod throws;
mod timers;
mod waits;
#[cfg(target_arch = "x86_64")]
pub(super) mod x86_64;

#[cfg(target_arch = "aarch64")]
pub(super) use aarch64 as processor;
use processor::patch;
use ringtrace::unstable::hook::{Frame, Guard};
use ringtrace_trace::Exit;
#[cfg(target_arch = "x86_64")]
pub(super) use x86_64 as processor;

pub(super) use sampler::update as update_sampling;
pub(super) use waits::introduce_thread;

pub(super) fn start() {
    exceptions::start();
    throws::start();
    jumps::start();
    signal_stacks::start();
    system_calls::start();
    timers::look_up();
    reaping::start();
    patch::start();
    waits::start();
    mappings::start();
    sampler::start();
}

/// The object that holds `caller` has been loaded, and has not yet run.
pub(super) fn before_constructors(caller: usize) {
    waits::before_constructors(caller);
    mappings::before_constructors(caller);
    patch::before_constructors(caller);
}

/// How many frames without a stack pointer are searched past, so that a jump costs little in a
/// runtime that reports a deep stack of its own.
const MAX_FOREIGN_FRAMES: usize = 256;

/// A call on the shadow stack, as far as a jump is concerned.
trait OnStack {
    /// 0 for a call that a runtime reported through the C API.
    fn stack_pointer(&self) -> usize;
}

impl OnStack for Frame {
    fn stack_pointer(&self) -> usize {
        self.stack_pointer
    }
}

/// How many of `frames` are left once execution moves from the stack pointer `from` to `to`.
fn surviving_depth(frames: &[impl OnStack], from: usize, to: usize) -> usize {
    let mut depth = frames.len();
    // A stack grows downwards, so only a move off a signal stack can go that way.
    let mut on_signal_stack = from > to;
    let mut callee = from;
    for (index, frame) in frames.iter().enumerate().rev() {
        if frame.stack_pointer() == 0 {
            if depth - index > MAX_FOREIGN_FRAMES {
                break;
            }
            continue;
        }
        on_signal_stack &= frame.stack_pointer() >= callee;
        if !on_signal_stack && frame.stack_pointer() >= to {
            return depth;
        }
        (depth, callee) = (index, frame.stack_pointer());
    }
    // With no frame below the signal stack, this was a switch between stacks that are not known.
    if on_signal_stack { frames.len() } else { depth }
}

/// The depth just above the innermost frame that has a stack frame of its own. Functions inlined
/// into it share its stack pointer.
fn depth_without_inlined(frames: &[impl OnStack], stack_pointer: usize) -> usize {
    let sharing = frames.iter().rev().take_while(|frame| frame.stack_pointer() == stack_pointer).count();
    frames.len() - sharing.saturating_sub(1)
}

/// Closes the calls that a move from `from` to `to` abandons, and says whether there were any.
fn unwind(guard: &mut Guard, from: usize, to: usize, exit: Exit) -> bool {
    let floor = coroutines::floor().min(guard.frames().len());
    let depth = floor + surviving_depth(&guard.frames()[floor..], from, to);
    let any = depth < guard.frames().len();
    guard.close_above(depth, exit);
    any
}

#[cfg(test)]
mod tests {
    use super::*;

    impl OnStack for usize {
        fn stack_pointer(&self) -> usize {
            *self
        }
    }

    #[test]
    fn a_jump_ends_the_calls_below_its_target() {
        let frames = [900, 800, 700, 600];
        for (to, depth) in [(590, 4), (600, 4), (700, 3), (750, 2), (900, 1), (950, 0)] {
            assert_eq!(surviving_depth(&frames, 580, to), depth, "to {to}");
        }
    }

    #[test]
    fn a_jump_off_a_signal_stack_ends_the_handler_wherever_that_stack_lies() {
        assert_eq!(surviving_depth(&[900, 800, 700, 5000, 4900], 4800, 800), 2);
        assert_eq!(surviving_depth(&[900, 800, 700, 200, 100], 50, 800), 2);
    }

    #[test]
    fn a_switch_down_to_an_unknown_stack_ends_nothing() {
        assert_eq!(surviving_depth(&[900, 800], 750, 100), 2);
    }

    #[test]
    fn a_runtimes_calls_end_only_with_a_native_call_under_them() {
        assert_eq!(surviving_depth(&[900, 0, 700, 0, 0], 600, 900), 2);
        assert_eq!(surviving_depth(&[900, 0, 700, 0, 0], 600, 700), 5);
        let deep = [&[900, 700][..], &[0; MAX_FOREIGN_FRAMES + 1]].concat();
        assert_eq!(surviving_depth(&deep, 600, 900), deep.len());
    }

    #[test]
    fn inlined_calls_are_those_that_share_a_stack_pointer() {
        let frames = [900, 800, 800, 800];
        assert_eq!([800, 700, 900].map(|pointer| depth_without_inlined(&frames, pointer)), [2, 4, 4]);
        assert_eq!(depth_without_inlined(&frames[..0], 800), 0);
    }
}
