//! The rules found so far, shared by all threads and their signal handlers.
//!
//! An entry is one word that holds both an address and its rule. It publishes nothing else, so its
//! accesses are relaxed, and a lost race only costs another look at the tables.

use crate::sync::{AtomicU64, Ordering};

/// With 2^15 sets and a 32-bit tag, it covers the 47 bits of a user address.
pub(crate) struct Cache<const SETS: usize> {
    pub(crate) sets: [[AtomicU64; 2]; SETS],
    /// Chooses which entry of a full set goes. Relaxed: any choice will do.
    pub(crate) evictions: AtomicU64,
    /// Counts the times that rules were forgotten.
    pub(crate) epoch: AtomicU64,
    /// The loader's count of unloads when they last were.
    pub(crate) unloads: AtomicU64,
}

impl<const SETS: usize> Cache<SETS> {
    #[inline]
    fn place(&self, address: usize) -> (&[AtomicU64; 2], u64) {
        let tag = address / SETS;
        (&self.sets[(address ^ tag) % SETS], tag as u64)
    }

    #[inline]
    pub(crate) fn get(&self, address: usize) -> Option<u64> {
        let (ways, tag) = self.place(address);
        let entry = ways.iter().map(|way| way.load(Ordering::Relaxed)).find(|entry| entry >> 32 == tag)?;
        Some(entry & u64::from(u32::MAX))
    }

    /// Keeps `rule` if it fits. No entry is ever moved: a copy could outlive its forgetting.
    pub(crate) fn insert(&self, address: usize, rule: u64) {
        let (ways, tag) = self.place(address);
        if (tag | rule) >> 32 == 0 {
            let free = ways.iter().find(|way| way.load(Ordering::Relaxed) == 0);
            let evict = || &ways[self.evictions.fetch_add(1, Ordering::Relaxed) as usize % ways.len()];
            free.unwrap_or_else(evict).store(tag << 32 | rule, Ordering::Relaxed);
        }
    }

    /// Rules that were read in an earlier epoch may be those of code that is gone.
    #[inline]
    pub(crate) fn epoch(&self) -> u64 {
        // Pairs with `forget`: what it cleared is not read after this.
        self.epoch.load(Ordering::Acquire)
    }

    /// Clears the entries that `stays` refuses, and begins an epoch.
    pub(crate) fn forget(&self, stays: impl Fn(u64) -> bool) {
        for way in self.sets.as_flattened() {
            let entry = way.load(Ordering::Relaxed);
            if entry != 0 && !stays(entry & u64::from(u32::MAX)) {
                way.store(0, Ordering::Relaxed);
            }
        }
        // Pairs with `epoch`.
        self.epoch.fetch_add(1, Ordering::Release);
    }

    /// Forgets, unless some thread has done so for this count of unloads.
    pub(crate) fn notice(&self, unloads: u64, stays: impl Fn(u64) -> bool) {
        // Pairs with the store below: a thread that is spared the work sees the epoch that it began.
        if self.unloads.load(Ordering::Acquire) != unloads {
            self.forget(stays);
            self.unloads.store(unloads, Ordering::Release);
        }
    }
}
