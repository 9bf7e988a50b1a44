//! The rules found so far, shared by all threads and their signal handlers.
//!
//! An entry is one word that holds both an address and its rule. It publishes nothing else, so its
//! accesses are relaxed, and a lost race only costs another look at the tables.

use crate::sync::{AtomicU32, AtomicU64, Ordering};

const SETS_IN_GROUP: usize = 8;
/// The place of a group for which some thread is finding room.
const CLAIMED: u32 = u32::MAX;

/// With 2^15 sets and a 32-bit tag, it covers the 47 bits that tell one instruction from another.
///
/// Sets are stored in groups, in the order of their first use. A short program thus touches a few
/// pages, and not one for each rule.
pub(crate) struct Cache<const GROUPS: usize> {
    /// For each group, 1 plus its index in `groups`, or 0. Relaxed: a group starts as zeros.
    pub(crate) places: [AtomicU32; GROUPS],
    pub(crate) groups: [[[AtomicU64; 2]; SETS_IN_GROUP]; GROUPS],
    pub(crate) used_groups: AtomicU32,
    /// Chooses which entry of a full set goes. Relaxed: any choice will do.
    pub(crate) evictions: AtomicU64,
    /// Counts the times that rules were forgotten.
    pub(crate) epoch: AtomicU64,
    /// The loader's count of unloads when they last were.
    pub(crate) unloads: AtomicU64,
}

impl<const GROUPS: usize> Cache<GROUPS> {
    #[inline]
    fn set_and_tag(address: usize) -> (usize, u64) {
        let tag = address / (GROUPS * SETS_IN_GROUP);
        ((address ^ tag) % (GROUPS * SETS_IN_GROUP), tag as u64)
    }

    #[inline]
    fn ways(&self, set: usize) -> Option<&[AtomicU64; 2]> {
        let place = self.places[set / SETS_IN_GROUP].load(Ordering::Relaxed);
        Some(&self.groups.get(place.wrapping_sub(1) as usize)?[set % SETS_IN_GROUP])
    }

    #[inline]
    pub(crate) fn get(&self, address: usize) -> Option<u64> {
        let (set, tag) = Self::set_and_tag(address);
        let entry =
            self.ways(set)?.iter().map(|way| way.load(Ordering::Relaxed)).find(|entry| entry >> 32 == tag)?;
        Some(entry & u64::from(u32::MAX))
    }

    /// Keeps `rule` if it fits. No entry is ever moved: a copy could outlive its forgetting.
    pub(crate) fn insert(&self, address: usize, rule: u64) {
        let (set, tag) = Self::set_and_tag(address);
        let place = &self.places[set / SETS_IN_GROUP];
        if place.compare_exchange(0, CLAIMED, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
            place.store(self.used_groups.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
        }
        if let Some(ways) = self.ways(set).filter(|_| (tag | rule) >> 32 == 0) {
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
        for way in self.groups.as_flattened().as_flattened() {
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
