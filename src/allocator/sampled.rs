//! The addresses of the sampled blocks that are live, so that no other free is recorded.
//!
//! Every access is relaxed. Only the owner of a block adds or removes its address, and whatever
//! hands the block or its address to another thread orders those. Threads otherwise meet only in
//! single read-modify-writes.

use crate::sync::Ordering::Relaxed;
use crate::sync::{AtomicU8, AtomicUsize};

pub(crate) const SLOTS: usize = 8;
/// Marks a bucket that once had no room. Any address there may be a sampled one.
const OVERFLOWED: u8 = 0x80;

pub(crate) type Bucket = [AtomicUsize; SLOTS];

/// Memory for the buckets, which starts as zeros.
pub(crate) trait Buckets {
    /// `None` if there is no memory, which counts as an overflow.
    fn get(&self, index: usize) -> Option<&Bucket>;
}

pub(crate) struct SampledBlocks<const BUCKETS: usize, B> {
    /// How many addresses each bucket holds. Most frees read only this.
    pub(crate) counts: [AtomicU8; BUCKETS],
    pub(crate) buckets: B,
}

impl<const BUCKETS: usize, B: Buckets> SampledBlocks<BUCKETS, B> {
    #[inline(always)]
    fn index(address: usize) -> usize {
        ((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % BUCKETS
    }

    fn replace(&self, index: usize, old: usize, new: usize) -> bool {
        let swap = |slot: &AtomicUsize| {
            slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
        };
        self.buckets.get(index).is_some_and(|bucket| bucket.iter().any(swap))
    }

    pub fn insert(&self, address: usize) {
        let index = Self::index(address);
        if self.replace(index, 0, address) {
            self.counts[index].fetch_add(1, Relaxed);
        } else {
            self.counts[index].fetch_or(OVERFLOWED, Relaxed);
        }
    }

    /// A quick test that is never wrong when it says no.
    #[inline(always)]
    pub fn may_contain(&self, address: usize) -> bool {
        self.counts[Self::index(address)].load(Relaxed) != 0
    }

    /// Says whether the address was there, or may have been.
    pub fn remove(&self, address: usize) -> bool {
        let index = Self::index(address);
        let was_there = self.replace(index, address, 0);
        if was_there {
            self.counts[index].fetch_sub(1, Relaxed);
        }
        was_there || self.counts[index].load(Relaxed) & OVERFLOWED != 0
    }
}
