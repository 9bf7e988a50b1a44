//! Sets of code addresses, at one bit for each byte of code.

use std::ops::Range;

/// Addresses outside the range that it was made for are never in the set.
pub struct Bits {
    base: u32,
    words: Vec<u64>,
}

impl Bits {
    pub fn new(range: &Range<u32>) -> Self {
        Self { base: range.start, words: vec![0; range.len().div_ceil(64)] }
    }

    #[inline]
    fn place(&self, address: u32) -> (usize, u64) {
        let offset = address.wrapping_sub(self.base);
        (offset as usize / 64, 1 << (offset % 64))
    }

    #[inline]
    pub fn has(&self, address: u32) -> bool {
        let (index, bit) = self.place(address);
        self.words.get(index).is_some_and(|word| word & bit != 0)
    }

    #[inline]
    pub fn add(&mut self, address: u32) {
        let (index, bit) = self.place(address);
        if let Some(word) = self.words.get_mut(index) {
            *word |= bit;
        }
    }

    pub fn remove(&mut self, address: u32) {
        let (index, bit) = self.place(address);
        if let Some(word) = self.words.get_mut(index) {
            *word &= !bit;
        }
    }
}

/// A set that knows each member's place in order, in constant time.
pub struct Ranked {
    bits: Bits,
    before: Vec<u32>,
}

impl Ranked {
    pub fn new(range: &Range<u32>, members: impl Iterator<Item = u32>) -> Self {
        let mut bits = Bits::new(range);
        members.for_each(|address| bits.add(address));
        let count = |sum: &mut u32, word: &u64| Some(std::mem::replace(sum, *sum + word.count_ones()));
        Self { before: bits.words.iter().scan(0, count).collect(), bits }
    }

    #[inline]
    pub fn index_of(&self, address: u32) -> Option<usize> {
        let (index, bit) = self.bits.place(address);
        let word = self.bits.words.get(index).filter(|word| *word & bit != 0)?;
        Some((self.before[index] + (word & (bit - 1)).count_ones()) as usize)
    }
}
