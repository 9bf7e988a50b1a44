//! The definition table: an append-only list of byte strings that any thread adds to without a lock.
//!
//! An entry is written in full and only then linked in, so the drain never meets half of one, even
//! if its writer is frozen or killed. An entry is the position of the entry before it, its length in
//! bytes, and the bytes. Positions count from 1; 0 ends the list.

use crate::sync::{AtomicU64, Ordering};

const HEADER_WORDS: usize = 2;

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
#[derive(Clone, Copy, Debug)]
pub(crate) struct DefinitionTable<'a> {
    pub(crate) ends: &'a Ends,
    pub(crate) words: &'a [AtomicU64],
}

impl DefinitionTable<'_> {
    /// Appends an entry, after `prepare` has made the words before a given index usable.
    /// False if there is no room.
    pub(crate) fn push(&self, bytes: &[u8], prepare: impl FnOnce(usize) -> bool) -> bool {
        let count = HEADER_WORDS + bytes.len().div_ceil(8);
        let start = self.ends.used.fetch_add(count as u64, Ordering::Relaxed) as usize;
        let Some(entry) = self.words.get(start..start + count).filter(|_| prepare(start + count)) else {
            return false;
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
        let previous = |&position: &u64| Some(self.word(position, 0)?.load(Ordering::Relaxed));
        let chain = std::iter::successors(Some(newest), previous);
        let most = self.words.len() / HEADER_WORDS;
        let mut positions: Vec<u64> = chain.take_while(|&at| at != seen && at != 0).take(most).collect();
        positions.reverse();
        positions
    }

    /// The bytes of the entry at `position`.
    pub(crate) fn read(&self, position: u64) -> Option<Vec<u8>> {
        let length = self.word(position, 1)?.load(Ordering::Relaxed) as usize;
        let words = self.words.get(position as usize - 1 + HEADER_WORDS..)?.get(..length.div_ceil(8))?;
        let mut bytes: Vec<u8> =
            words.iter().flat_map(|word| word.load(Ordering::Relaxed).to_le_bytes()).collect();
        bytes.truncate(length);
        Some(bytes)
    }

    fn word(&self, position: u64, index: usize) -> Option<&AtomicU64> {
        self.words.get((position as usize).checked_sub(1)?..)?.get(index)
    }
}
