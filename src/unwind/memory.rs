//! Reads from a stack that cannot fault, even when unwind tables are wrong.
//!
//! The C library cannot be asked for a thread's stack: that allocates and locks, and coroutines and signal
//! handlers run elsewhere. So the kernel is asked about each page. The thread's own stack stays mapped, so
//! the answer for it is kept. Any other page may be unmapped later, and is asked about again in each walk.

use crate::{arch, sys};

const PAGE: usize = 4096;
/// An address further below the top than this is not tried as a part of the thread's own stack.
const MAX_OWN_STACK: usize = 64 << 20;

/// What one thread knows to be readable.
pub(super) struct Memory {
    /// The part of the thread's own stack that was found readable, from its top down without a hole.
    own_start: usize,
    own_length: usize,
    /// The own stack is not looked for below this: its guard page is there.
    floor: usize,
    /// Other pages that the present walk has found readable.
    others: [usize; 4],
}

impl Memory {
    /// For a single walk, in a signal handler.
    pub const fn for_one_walk() -> Self {
        Self { own_start: 0, own_length: 0, floor: 0, others: [usize::MAX; _] }
    }

    /// For many walks, all on this thread.
    pub fn of_this_thread() -> Self {
        let top = sys::top_of_stack().next_multiple_of(PAGE);
        Self { own_start: top, floor: top.saturating_sub(MAX_OWN_STACK), ..Self::for_one_walk() }
    }

    #[inline]
    pub fn begin_walk(&mut self) {
        self.others = [usize::MAX; _];
    }

    #[inline]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        let is_own = address.wrapping_sub(self.own_start) < self.own_length;
        let is_safe =
            address.is_multiple_of(size_of::<usize>()) && (is_own || self.probe(address / PAGE * PAGE));
        // SAFETY: the word is aligned, so it lies within one page. That page is of this thread's stack,
        // which lasts as long as the thread, or the kernel has found it readable during this walk.
        is_safe.then(|| unsafe { arch::load(address) })
    }

    #[inline(never)]
    fn probe(&mut self, page: usize) -> bool {
        while (self.floor..self.own_start).contains(&page) {
            if !sys::is_readable(self.own_start - PAGE) {
                self.floor = self.own_start;
                break;
            }
            (self.own_start, self.own_length) = (self.own_start - PAGE, self.own_length + PAGE);
        }
        let known = &mut self.others[page / PAGE % 4];
        if *known != page && sys::is_readable(page) {
            *known = page;
        }
        *known == page
    }
}
