//! The durations of each method. Counting one is mostly waiting for memory, so they are counted many at a time.

use crate::durations::Durations;
use crate::slot;

const LOT: usize = 1 << 11;

#[derive(Debug, Default)]
pub(super) struct Tally {
    /// Method numbers, each with a duration.
    lot: Vec<(u32, u64)>,
    by_method: Vec<Durations>,
}

impl Tally {
    #[inline(always)]
    pub fn add(&mut self, method: u32, duration: u64) {
        self.lot.push((method, duration));
        if self.lot.len() == LOT {
            self.count();
        }
    }

    #[cold]
    fn count(&mut self) {
        self.lot
            .drain(..)
            .for_each(|(method, duration)| slot(&mut self.by_method, method as usize).add(duration));
    }

    pub fn absorb(&mut self, method: u32, durations: Durations) {
        slot(&mut self.by_method, method as usize).absorb(durations);
    }

    /// The durations of each of at least so many methods, by number.
    pub fn finish(&mut self, methods: usize) -> Vec<Durations> {
        self.count();
        self.by_method.resize_with(methods.max(self.by_method.len()), Durations::default);
        std::mem::take(&mut self.by_method)
    }
}
