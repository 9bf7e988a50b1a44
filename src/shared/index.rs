//! An index from keys to the items that bear them. It takes no lock, and nothing is ever taken out.

use crate::sync::{AtomicU32, Ordering};

/// How many places are tried from a key's own on.
const REACH: usize = 32;

/// A view of the places, of which there is a power of two. Each is 0, or one more than an item's number.
#[derive(Clone, Copy)]
pub(crate) struct Index<'a>(pub(crate) &'a [AtomicU32]);

impl<'a> Index<'a> {
    #[inline(always)]
    fn places(self, hash: usize) -> impl Iterator<Item = &'a AtomicU32> {
        (0..REACH).map(move |step| &self.0[hash.wrapping_add(step) & (self.0.len() - 1)])
    }

    /// The first item under `hash` that `accept` gives something for.
    #[inline(always)]
    pub(crate) fn find<T>(self, hash: usize, accept: impl FnMut(u32) -> Option<T>) -> Option<T> {
        // Pairs with the exchange in `insert`: the item is filled in.
        self.places(hash).map_while(|place| place.load(Ordering::Acquire).checked_sub(1)).find_map(accept)
    }

    /// Adds an item. Of two with one key, `find` gives all threads the same. False if there is no room.
    pub(crate) fn insert(self, hash: usize, item: u32) -> bool {
        // Pairs with the load in `find`.
        let take =
            |place: &AtomicU32| place.compare_exchange(0, item + 1, Ordering::Release, Ordering::Relaxed);
        self.places(hash).any(|place| take(place).is_ok())
    }
}
