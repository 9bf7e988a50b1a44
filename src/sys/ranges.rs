//! A list of address ranges that a signal handler or a forked child can search: it takes no lock.

use std::ops::Range;

use crate::sync::{AtomicU64, AtomicUsize, Ordering};

const PAGE: u64 = 4096;
/// An entry is a range's first page above its number of pages.
const LENGTH_BITS: u32 = 28;

pub(crate) struct Ranges<const CAPACITY: usize> {
    pub(crate) entries: [AtomicU64; CAPACITY],
    pub(crate) count: AtomicUsize,
}

impl<const CAPACITY: usize> Ranges<CAPACITY> {
    /// Replaces the list, leaving out what does not fit. There is one writer at a time.
    ///
    /// A search meanwhile misses no range that stays, as long as none moves to a later place: this
    /// goes upwards, and the search downwards.
    pub(crate) fn replace(&self, ranges: impl Iterator<Item = Range<u64>>) {
        let pack = |range: Range<u64>| {
            let first = range.start / PAGE;
            let length = range.end.div_ceil(PAGE).checked_sub(first)?;
            (length >> LENGTH_BITS == 0).then_some(first.checked_mul(1 << LENGTH_BITS)? | length)
        };
        let mut count = 0;
        for (entry, packed) in self.entries.iter().zip(ranges.filter_map(pack)) {
            // Pairs with `find`: the range that was here has been moved down.
            entry.store(packed, Ordering::Release);
            count += 1;
        }
        // Pairs with `find`: so have those past the new end.
        self.count.store(count, Ordering::Release);
    }

    /// The pages of the range that touches the page of `address`.
    pub(crate) fn find(&self, address: u64) -> Option<Range<u64>> {
        // Both loads pair with `replace`.
        self.entries[..self.count.load(Ordering::Acquire)].iter().rev().find_map(|entry| {
            let packed = entry.load(Ordering::Acquire);
            let (first, length) = (packed >> LENGTH_BITS, packed % (1 << LENGTH_BITS));
            ((address / PAGE).wrapping_sub(first) < length).then(|| first * PAGE..(first + length) * PAGE)
        })
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        self.find(address).is_some()
    }
}
