//! Percentiles of any number of durations, in a few kilobytes.

use crate::Band;

/// Up to this many durations are kept as they are.
const EXACT: usize = 32;
/// Each doubling has 2^this buckets, so the middle of one is within 1/32 of all that it holds.
const PRECISION: u32 = 4;
/// The buckets in a band.
const BAND: usize = 1 << (PRECISION - 1);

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

/// The least duration of a bucket, and how many it holds.
fn extent_of(bucket: usize) -> (u64, u64) {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    (((bucket - (shift << PRECISION)) as u64) << shift, 1 << shift)
}

fn middle_of(bucket: usize) -> u64 {
    let (low, width) = extent_of(bucket);
    low + width / 2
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
        if self.buckets.is_empty() && self.exact.len() < EXACT {
            return self.exact.push(duration);
        }
        self.add_to_bucket(bucket_of(duration), 1);
    }

    fn add_to_bucket(&mut self, bucket: usize, count: u64) {
        if self.buckets.is_empty() {
            (self.first_bucket, self.buckets) = (bucket, vec![count]);
            return std::mem::take(&mut self.exact).into_iter().for_each(|kept| self.add(kept));
        }
        let first = self.first_bucket.min(bucket);
        let end = (self.first_bucket + self.buckets.len()).max(bucket + 1);
        if end - first > self.buckets.len() {
            let mut wider = vec![0; end - first];
            wider[self.first_bucket - first..][..self.buckets.len()].copy_from_slice(&self.buckets);
            (self.first_bucket, self.buckets) = (first, wider);
        }
        self.buckets[bucket - first] += count;
    }

    /// Adds the durations of `other`, with the same result as if they had come one by one.
    pub(crate) fn absorb(&mut self, mut other: Self) {
        if other.buckets.len() > self.buckets.len() {
            std::mem::swap(self, &mut other);
        }
        self.max = self.max.max(other.max);
        other.exact.into_iter().for_each(|duration| self.add(duration));
        let counts = (other.first_bucket..).zip(other.buckets);
        counts.for_each(|(bucket, count)| self.add_to_bucket(bucket, count));
    }

    /// How many there are in each half of a doubling that has any, shortest first.
    pub(crate) fn spread(&self) -> Vec<Band> {
        let counts = (self.first_bucket..).zip(self.buckets.iter().copied()).filter(|(_, count)| *count > 0);
        let mut counts: Vec<_> = counts.chain(self.exact.iter().map(|&it| (bucket_of(it), 1))).collect();
        counts.sort_unstable();
        let band = |counts: &[(usize, u64)]| {
            let (from_ns, width) = extent_of(counts[0].0 / BAND * BAND);
            let calls = counts.iter().map(|(_, count)| count).sum();
            Band { from_ns, to_ns: from_ns + (width * BAND as u64 - 1), calls }
        };
        counts.chunk_by(|a, b| a.0 / BAND == b.0 / BAND).map(band).collect()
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
            for part in values.chunks(1 + values[0] as usize % 50) {
                let mut apart = Durations::default();
                part.iter().for_each(|&value| apart.add(value));
                durations.absorb(apart);
            }
            for band in durations.spread() {
                let inside = values.iter().filter(|value| (band.from_ns..=band.to_ns).contains(value));
                prop_assert_eq!(band.calls, inside.count() as u64);
            }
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
