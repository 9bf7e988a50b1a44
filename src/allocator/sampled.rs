//! The addresses of the sampled blocks that are live, so that no other free is recorded.
//!
//! Every access is relaxed. Only the owner of a block adds or removes its address, and whatever
//! hands the block or its address to another thread orders those. Threads otherwise meet only in
//! single read-modify-writes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

const SLOTS: usize = 8;
/// Marks a bucket that once had no room. Any address there may be a sampled one.
const OVERFLOWED: u8 = 0x80;

pub(super) struct SampledBlocks<const BUCKETS: usize> {
    /// How many addresses each bucket holds. Most frees read only this.
    counts: [AtomicU8; BUCKETS],
    buckets: [[AtomicUsize; SLOTS]; BUCKETS],
}

impl<const BUCKETS: usize> SampledBlocks<BUCKETS> {
    pub const fn new() -> Self {
        Self {
            counts: [const { AtomicU8::new(0) }; BUCKETS],
            buckets: [const { [const { AtomicUsize::new(0) }; SLOTS] }; BUCKETS],
        }
    }

    #[inline(always)]
    fn index(address: usize) -> usize {
        (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % BUCKETS
    }

    fn replace(&self, index: usize, old: usize, new: usize) -> bool {
        let swap = |slot: &AtomicUsize| {
            slot.load(Relaxed) == old && slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
        };
        self.buckets[index].iter().any(swap)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_find_their_own_blocks_and_no_others() {
        let blocks = SampledBlocks::<1>::new();
        std::thread::scope(|scope| {
            for address in [16, 32, 48] {
                let blocks = &blocks;
                scope.spawn(move || {
                    for _ in 0..100_000 {
                        blocks.insert(address);
                        assert!(blocks.may_contain(address) && blocks.remove(address));
                        assert!(!blocks.remove(address));
                    }
                });
            }
        });
        assert!(!blocks.may_contain(16));
    }

    #[test]
    fn a_full_table_loses_no_free() {
        let blocks = SampledBlocks::<4>::new();
        let addresses = (16..16_000).step_by(16);
        addresses.clone().for_each(|address| blocks.insert(address));
        assert!(addresses.into_iter().all(|address| blocks.may_contain(address) && blocks.remove(address)));
    }
}
