//! Whose time a sample is: the program's or the tracer's.

use std::ops::Range;

use super::walk::StackFrame;
use crate::arch::Registers;

/// The code that decides it.
#[derive(Clone, Debug, Default)]
pub struct Owners {
    /// Ringtrace's shared library.
    pub library: Range<usize>,
    /// It calls back into the library, as `dl_iterate_phdr` does.
    pub c_library: Range<usize>,
}

/// What takes the program's frames of a sample.
pub trait Frames {
    /// Takes the next outer frame, and gives whether there is room for more.
    fn push(&mut self, frame: Registers) -> bool;
    /// The frames so far were called by the tracer.
    fn clear(&mut self);
    /// Whether the library calls this code only for itself.
    fn is_never_passed_on(_address: usize) -> bool {
        false
    }
}

impl Owners {
    /// Gives the program's part of `stack` to `frames`, and says whether the time is the tracer's.
    ///
    /// The library's frames are left out. What they have called is the tracer's work if the thread
    /// `was_in_tracer`. Otherwise they have passed on a call of the program's, such as `malloc`.
    pub fn divide<F: Frames>(
        &self,
        stack: impl Iterator<Item = StackFrame>,
        was_in_tracer: bool,
        frames: &mut F,
    ) -> bool {
        // Whether a frame of the tracer's would still own all that came before it.
        let (mut is_open, mut is_tracers) = (true, false);
        let mut callee = None;
        for StackFrame { registers, is_probe, is_signal } in stack {
            let is_ours = self.library.contains(&registers.ip);
            let callee = callee.replace(registers.ip);
            if is_open && (is_probe || is_ours && (was_in_tracer || callee.is_none_or(F::is_never_passed_on)))
            {
                is_tracers = true;
                frames.clear();
            }
            if !is_ours {
                let may_be_between = was_in_tracer && !is_probe && self.c_library.contains(&registers.ip);
                // A signal handler is the program's, whatever it has interrupted.
                is_open &= !is_signal && (!is_tracers || may_be_between);
                if !frames.push(registers) {
                    break;
                }
            }
        }
        is_tracers || is_open && was_in_tracer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Frames for String {
        fn push(&mut self, frame: Registers) -> bool {
            self.insert(0, frame.ip as u8 as char);
            true
        }

        fn clear(&mut self) {
            *self = Self::new();
        }
    }

    /// Outermost first: `o` is ours, `c` the C library's, `*` a probe, `!` a signal, and capitals the program's.
    fn divide(stack: &str, was_in_tracer: bool) -> (String, bool) {
        let only = |letter: u8| letter.into()..usize::from(letter) + 1;
        let known = Owners { library: only(b'o'), c_library: only(b'c') };
        let frame = |letter: u8| StackFrame {
            registers: Registers::new(letter.into(), 0, 0),
            is_probe: letter == b'*',
            is_signal: letter == b'!',
        };
        let mut kept = String::new();
        let is_tracers = known.divide(stack.bytes().rev().map(frame), was_in_tracer, &mut kept);
        (kept, is_tracers)
    }

    #[test]
    fn the_tracer_owns_what_it_calls_for_itself_and_nothing_else() {
        for (stack, was_in_tracer, kept, is_tracers) in [
            ("AB", false, "AB", false),
            ("ABoo", false, "AB", true),
            ("Aocc", false, "Acc", false),
            ("Aocc", true, "A", true),
            ("Aococ", true, "A", true),
            ("AocBo", true, "AcB", true),
            ("A*", false, "A*", true),
            ("A*oc", false, "A*", true),
            ("Aoc*oc", true, "Ac*", true),
            ("Ao!B", true, "A!B", false),
            ("A*!B", false, "A*!B", false),
            ("Ao!Bo", true, "A!B", true),
        ] {
            assert_eq!(divide(stack, was_in_tracer), (kept.into(), is_tracers), "{stack}");
        }
    }
}
