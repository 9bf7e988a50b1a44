//! The parts that know the registers of x86-64 and how glibc saves them.

mod coroutines;
mod exceptions;
mod jumps;
mod sampler;
mod timers;

use ringtrace::unstable::hook::{Frame, Guard};
use ringtrace_trace::Exit;

pub(super) use sampler::update as update_sampling;

pub(super) fn start() {
    exceptions::start();
    jumps::start();
    timers::look_up();
    sampler::start();
}

/// How many frames without a stack pointer are searched past, so that a jump costs little in a
/// runtime that reports a deep stack of its own.
const MAX_FOREIGN_FRAMES: usize = 256;

/// How many of `frames` are left once execution moves from the stack pointer `from` to `to`.
fn surviving_depth(frames: &[Frame], from: usize, to: usize) -> usize {
    let mut depth = frames.len();
    // A stack grows downwards, so only a move off a signal stack can go that way.
    let mut on_signal_stack = from > to;
    let mut callee = from;
    for (index, frame) in frames.iter().enumerate().rev() {
        if frame.stack_pointer == 0 {
            if depth - index > MAX_FOREIGN_FRAMES {
                break;
            }
            continue;
        }
        on_signal_stack &= frame.stack_pointer >= callee;
        if !on_signal_stack && frame.stack_pointer >= to {
            return depth;
        }
        (depth, callee) = (index, frame.stack_pointer);
    }
    // With no frame below the signal stack, this was a switch between stacks that are not known.
    if on_signal_stack { frames.len() } else { depth }
}

/// The depth just above the innermost frame that has a stack frame of its own. Functions inlined
/// into it share its stack pointer.
fn depth_without_inlined(frames: &[Frame], stack_pointer: usize) -> usize {
    let sharing = frames.iter().rev().take_while(|frame| frame.stack_pointer == stack_pointer).count();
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
