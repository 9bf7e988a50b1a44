//! The definition table: an append-only list of byte strings that any thread adds to without a lock.
//!
//! An entry is written in full and only then linked in, so the drain never meets half of one, even
//! if its writer is frozen or killed. An entry is the position of the entry before it, its length in
//! bytes, and the bytes. Positions count from 1; 0 ends the list.

use super::store::Store;
use crate::sync::{AtomicU64, Ordering};

const HEADER_WORDS: usize = 2;
/// More than any table holds. It ends the reading of one that a program has overwritten with a cycle.
const MAX_ENTRIES: usize = 1 << 26;

/// The shared counters of a [`DefinitionTable`].
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Ends {
    /// Words handed out. It only hands out numbers, so it is relaxed.
    used: AtomicU64,
    /// The position of the entry that was linked in last.
    newest: AtomicU64,
}

/// A view of the table. Its words are relaxed: `newest` orders them.
#[derive(Clone, Copy)]
pub(crate) struct DefinitionTable<'a> {
    pub(crate) ends: &'a Ends,
    pub(crate) words: &'a dyn Store<AtomicU64>,
}

impl DefinitionTable<'_> {
    /// Appends an entry. False if there is no room.
    pub(crate) fn push(&self, bytes: &[u8]) -> bool {
        let count = HEADER_WORDS + bytes.len().div_ceil(8);
        let (start, entry) = loop {
            let start = self.ends.used.fetch_add(count as u64, Ordering::Relaxed) as usize;
            let Some(rest) = self.words.from(start, true) else { return false };
            // An entry lies within one piece, so the end of a piece may stay unused.
            if let Some(entry) = rest.get(..count) {
                break (start, entry);
            }
        };
        entry[1].store(bytes.len() as u64, Ordering::Relaxed);
        for (word, piece) in entry[HEADER_WORDS..].iter().zip(bytes.chunks(8)) {
            let mut padded = [0; 8];
            padded[..piece.len()].copy_from_slice(piece);
            word.store(u64::from_le_bytes(padded), Ordering::Relaxed);
        }
        let link = |previous| {
            entry[0].store(previous, Ordering::Relaxed);
            Some(start as u64 + 1)
        };
        // Pairs with the load in `newest`. Later exchanges continue the release sequence, so whoever
        // sees an entry sees all before it.
        self.ends.newest.fetch_update(Ordering::Release, Ordering::Relaxed, link).is_ok()
    }

    /// The position of the latest entry. Read it after the rings' heads, and it covers every id
    /// that the events before those heads use.
    pub(crate) fn newest(&self) -> u64 {
        // Pairs with the exchange in `push`.
        self.ends.newest.load(Ordering::Acquire)
    }

    /// The positions of the entries after `seen`, up to `newest`, oldest first.
    pub(crate) fn between(&self, seen: u64, newest: u64) -> Vec<u64> {
        let previous = |&position: &u64| Some(self.at(position)?.first()?.load(Ordering::Relaxed));
        let chain = std::iter::successors(Some(newest), previous);
        let most = MAX_ENTRIES;
        let mut positions: Vec<u64> = chain.take_while(|&at| at != seen && at != 0).take(most).collect();
        positions.reverse();
        positions
    }

    /// The bytes of the entry at `position`.
    pub(crate) fn read(&self, position: u64) -> Option<Vec<u8>> {
        let [_, length, rest @ ..] = self.at(position)? else { return None };
        let length = length.load(Ordering::Relaxed) as usize;
        let words = rest.get(..length.div_ceil(8))?;
        let mut bytes: Vec<u8> =
            words.iter().flat_map(|word| word.load(Ordering::Relaxed).to_le_bytes()).collect();
        bytes.truncate(length);
        Some(bytes)
    }

    /// The words from the entry at `position` on.
    fn at(&self, position: u64) -> Option<&[AtomicU64]> {
        self.words.from((position as usize).checked_sub(1)?, false)
    }
}
