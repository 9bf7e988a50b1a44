//! Reads from a stack that cannot fault, even when unwind tables are wrong.
//!
//! The C library cannot be asked for a thread's stack: that allocates and locks, and coroutines and signal
//! handlers run elsewhere. So the kernel is asked about each page. The thread's own stack stays mapped, so
//! the answer for it is kept. Any other page may be unmapped later, and is asked about again in each walk.

use std::cell::Cell;

use super::rule::Words;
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

/// What this thread's single walks have found out about its stack. One may interrupt another, so each word
/// holds by itself, and is 0 until it is known.
struct Remembered {
    top: Cell<usize>,
    own_start: Cell<usize>,
    floor: Cell<usize>,
}

arch::zeroed_thread_local!(unsafe Remembered, "ringtrace_own_stack");

impl Words for Memory {
    #[inline]
    fn read(&mut self, address: usize) -> Option<usize> {
        Self::read(self, address)
    }
}

impl Memory {
    /// For many walks, all on this thread.
    pub fn of_this_thread() -> Self {
        Self::below(sys::top_of_stack().next_multiple_of(PAGE))
    }

    fn below(top: usize) -> Self {
        Self {
            own_start: top,
            own_length: 0,
            floor: top.saturating_sub(MAX_OWN_STACK),
            others: [usize::MAX; _],
        }
    }

    /// For a single walk, which may be in a signal handler.
    pub fn recall() -> Self {
        let known = Remembered::current();
        if known.top.get() == 0 {
            known.top.set(Self::of_this_thread().own_start);
        }
        let (top, fresh) = (known.top.get(), Self::below(known.top.get()));
        let own_start = if known.own_start.get() == 0 { top } else { known.own_start.get() };
        Self { own_start, own_length: top - own_start, floor: fresh.floor.max(known.floor.get()), ..fresh }
    }

    /// Ends such a walk.
    pub fn remember(&self) {
        Remembered::current().own_start.set(self.own_start);
        Remembered::current().floor.set(self.floor);
    }

    #[inline]
    pub fn begin_walk(&mut self) {
        self.others = [usize::MAX; _];
    }

    /// Whether the address is that of a word which can be read for as long as the thread lives.
    #[inline]
    pub fn is_own_word(&self, address: usize) -> bool {
        address.is_multiple_of(size_of::<usize>()) && address.wrapping_sub(self.own_start) < self.own_length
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
