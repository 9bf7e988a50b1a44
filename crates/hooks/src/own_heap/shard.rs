//! How threads share one of the library's heaps without ever waiting for each other.
//!
//! `tests/loom` compiles this file too, with loom's atomics in its parent module.

use super::{AtomicU8, AtomicUsize, Ordering};

/// The right to use a heap, and the blocks that were freed while somebody else had that right.
#[derive(Debug)]
pub(crate) struct Shard {
    pub(crate) is_taken: AtomicU8,
    /// The first block of a list in which each holds the address of the next, or 0.
    pub(crate) left: AtomicUsize,
}

impl Shard {
    /// Takes the right to use the heap, unless somebody has it.
    #[inline]
    pub(crate) fn try_take(&self) -> bool {
        // Pairs with `give_back`: the last user's changes to the heap are done.
        self.is_taken.compare_exchange(0, 1, Ordering::Acquire, Ordering::Relaxed).is_ok()
    }

    #[inline]
    pub(crate) fn give_back(&self) {
        // Pairs with `try_take`.
        self.is_taken.store(0, Ordering::Release);
    }

    /// Leaves `block` for the heap's next user to free. `link` writes an address into the block.
    pub(crate) fn leave(&self, block: usize, link: impl Fn(usize)) {
        let push = |next| {
            link(next);
            Some(block)
        };
        // Pairs with `take_left`: the link is written, and the block's owner is done with it.
        _ = self.left.fetch_update(Ordering::Release, Ordering::Relaxed, push);
    }

    /// Takes the whole list of blocks that were left.
    #[inline]
    pub(crate) fn take_left(&self) -> usize {
        // Pairs with `leave`. A block that the first look misses is found next time.
        if self.left.load(Ordering::Relaxed) == 0 { 0 } else { self.left.swap(0, Ordering::Acquire) }
    }
}
