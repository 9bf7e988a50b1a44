//! How the pool's memory is handed out, in pieces whose sizes are powers of two.
//!
//! Any process takes pieces, without a lock. Only `record` gives them back, zeroed, once their process is
//! gone. It offers a few of each size at a time, and keeps the rest in lists of its own.

use super::handoff::Lendable;
use crate::sync::{AtomicU64, Ordering};

#[derive(Debug)]
#[repr(C)]
pub(crate) struct Stock<const SIZES: usize, const OFFERS: usize> {
    /// The end of what has ever been handed out. It only hands out numbers, so it is relaxed.
    pub(crate) used: AtomicU64,
    /// By the logarithm of their size: the places of pieces that are free again.
    pub(crate) offers: [[Lendable; OFFERS]; SIZES],
}

impl<const SIZES: usize, const OFFERS: usize> Stock<SIZES, OFFERS> {
    /// The place of a zeroed piece that ends before `limit`, and is now the caller's alone.
    pub(crate) fn take(&self, size: u64, limit: u64) -> Option<u64> {
        self.offers.get(size.ilog2() as usize)?.iter().find_map(Lendable::borrow).or_else(|| {
            let next = |used: u64| used.checked_add(size).filter(|&end| end <= limit);
            self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, next).ok()
        })
    }

    /// Offers as many of the `free` places as there is room for. For `record` only.
    pub(crate) fn offer(&self, size: u64, free: &mut Vec<u64>) {
        for offer in self.offers.get(size.ilog2() as usize).into_iter().flatten().filter(|it| it.is_out()) {
            free.pop().inspect(|&place| offer.put(place));
        }
    }
}

/// Where one piece of a growing array is; 0 until somebody needs it. The piece is all zeros then, so
/// the word publishes nothing else and is relaxed.
#[derive(Debug, Default)]
#[repr(transparent)]
pub(crate) struct Place(AtomicU64);

impl Place {
    pub(crate) fn get(&self) -> Option<u64> {
        Some(self.0.load(Ordering::Relaxed)).filter(|&place| place != 0)
    }

    /// The place that all will use. If two threads both `take` one, the loser's piece stays untouched.
    pub(crate) fn get_or_take(&self, take: impl FnOnce() -> Option<u64>) -> Option<u64> {
        self.get().or_else(|| {
            let new = take()?;
            Some(self.0.compare_exchange(0, new, Ordering::Relaxed, Ordering::Relaxed).err().unwrap_or(new))
        })
    }
}
