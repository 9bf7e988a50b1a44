//! Native stacks by the system's own unwinder, for the portable back end. `unwind::Unwinder` has the same methods.

use crate::arch::Registers;

/// A deeper stack loses its outermost frames.
const MAX_FRAMES: usize = 1 << 16;

pub(crate) struct Unwinder {
    /// Outermost first.
    frames: Vec<usize>,
    /// The same for the walk in progress, innermost first.
    fresh: Vec<usize>,
}

impl Unwinder {
    pub fn new() -> Self {
        Self { frames: Vec::new(), fresh: Vec::new() }
    }

    pub fn frames_from(&self, depth: usize) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
        self.frames[depth..].iter().copied()
    }

    /// Walks the stack from the function that `start` describes, and says how many outer frames are as before.
    #[cfg_attr(ringtrace_unsupported, allow(unused_variables))]
    pub fn unwind(&mut self, start: Registers) -> usize {
        self.fresh.clear();
        // SAFETY: on these 64-bit systems a walk uses no shared state. The lock of `trace` could be held by a
        // thread that waits for this one.
        #[cfg(not(ringtrace_unsupported))]
        unsafe {
            let mut is_below = true;
            backtrace::trace_unsynchronized(|frame| {
                // Of the frames below `start`, only the last is wanted.
                is_below &= frame.sp().addr() <= start.sp;
                if is_below {
                    self.fresh.clear();
                }
                let has_room = self.fresh.len() < MAX_FRAMES && self.fresh.try_reserve(1).is_ok();
                self.fresh.extend(frame.ip().addr().checked_sub(1).filter(|_| has_room));
                has_room
            });
        }
        self.fresh.reverse();
        std::mem::swap(&mut self.frames, &mut self.fresh);
        self.frames.iter().zip(&self.fresh).take_while(|(new, old)| new == old).count()
    }

    pub fn take_new_code(&mut self) -> bool {
        false
    }
}
