//! Single words that carry more than their value from one thread to another.

use crate::sync::{AtomicU64, Ordering};

/// A word that names something, such as a definition, which must be visible to whoever reads the word.
#[derive(Debug)]
pub(crate) struct Published(pub(crate) AtomicU64);

impl Published {
    #[inline(always)]
    pub(crate) fn get(&self) -> u64 {
        // Pairs with the store in `set`.
        self.0.load(Ordering::Acquire)
    }

    pub(crate) fn set(&self, word: u64) {
        // Pairs with the load in `get`: what it names is written.
        self.0.store(word, Ordering::Release);
    }
}

/// Something that one thread at a time may borrow, and that nobody waits for. 0 while it is out.
#[derive(Debug)]
pub(crate) struct Lendable(pub(crate) AtomicU64);

impl Lendable {
    pub(crate) fn borrow(&self) -> Option<u64> {
        // Pairs with the store in `put`: the last borrower's work is done.
        Some(self.0.swap(0, Ordering::Acquire)).filter(|&item| item != 0)
    }

    /// Only a hint to all but the one who may put it back, so it is relaxed.
    pub(crate) fn is_out(&self) -> bool {
        self.0.load(Ordering::Relaxed) == 0
    }

    /// Offers `item`, or gives it back.
    pub(crate) fn put(&self, item: u64) {
        // Pairs with the swap in `borrow`.
        self.0.store(item, Ordering::Release);
    }
}
