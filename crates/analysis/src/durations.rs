//! Percentiles of any number of durations, in a few kilobytes.

/// Up to this many durations are kept as they are.
const EXACT: usize = 32;
/// Each doubling has 2^this buckets, so the middle of one is within 1/32 of all that it holds.
const PRECISION: u32 = 4;

#[derive(Clone, Debug, Default)]
pub(crate) struct Durations {
    /// Counts for the range of buckets that has been needed, which starts at `first_bucket`.
    buckets: Vec<u64>,
    first_bucket: usize,
    max: u64,
    exact: Vec<u64>,
}

#[inline(always)]
fn bucket_of(duration: u64) -> usize {
    let shift = (duration | 1 << PRECISION).ilog2() - PRECISION;
    ((shift as usize) << PRECISION) + (duration >> shift) as usize
}

fn middle_of(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    let low = ((bucket - (shift << PRECISION)) as u64) << shift;
    low + (1 << shift) / 2
}

impl Durations {
    #[inline(always)]
    pub(crate) fn add(&mut self, duration: u64) {
        self.max = self.max.max(duration);
        match self.buckets.get_mut(bucket_of(duration).wrapping_sub(self.first_bucket)) {
            Some(count) => *count += 1,
            None => self.add_outside(duration),
        }
    }

    #[cold]
    fn add_outside(&mut self, duration: u64) {
        let bucket = bucket_of(duration);
        if self.buckets.is_empty() {
            if self.exact.len() < EXACT {
                return self.exact.push(duration);
            }
            (self.first_bucket, self.buckets) = (bucket, vec![1]);
            return std::mem::take(&mut self.exact).into_iter().for_each(|kept| self.add(kept));
        }
        let first = self.first_bucket.min(bucket);
        let end = (self.first_bucket + self.buckets.len()).max(bucket + 1);
        let mut wider = vec![0; end - first];
        wider[self.first_bucket - first..][..self.buckets.len()].copy_from_slice(&self.buckets);
        wider[bucket - first] = 1;
        (self.first_bucket, self.buckets) = (first, wider);
    }

    pub(crate) fn max(&self) -> u64 {
        self.max
    }

    pub(crate) fn count(&self) -> u64 {
        self.exact.len() as u64 + self.buckets.iter().sum::<u64>()
    }

    /// The least duration that `percent` of them do not exceed; 0 if there are none.
    pub(crate) fn percentile(&self, percent: u8) -> u64 {
        let count = self.count();
        let rank = (u128::from(count) * u128::from(percent)).div_ceil(100).max(1) as u64;
        if rank >= count {
            return self.max;
        }
        if self.buckets.is_empty() {
            return *self.exact.clone().select_nth_unstable(rank as usize - 1).1;
        }
        let mut seen = 0;
        let found = self.buckets.iter().position(|&count| {
            seen += count;
            seen >= rank
        });
        found.map_or(self.max, |offset| middle_of(self.first_bucket + offset).min(self.max))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn percentiles_are_close_to_those_of_the_sorted_list(
            values in prop::collection::vec((any::<u64>(), 0..64u32).prop_map(|(v, s)| v >> s), 1..300),
        ) {
            let mut durations = Durations::default();
            values.iter().for_each(|&value| durations.add(value));
            let mut sorted = values.clone();
            sorted.sort();
            prop_assert_eq!(durations.count(), sorted.len() as u64);
            for percent in [50, 99, 100] {
                let right = sorted[(sorted.len() * usize::from(percent)).div_ceil(100) - 1];
                let allowed = if sorted.len() <= EXACT || percent == 100 { 0 } else { right / 32 };
                prop_assert!(durations.percentile(percent).abs_diff(right) <= allowed);
            }
        }
    }
}
