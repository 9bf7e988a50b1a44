//! Chooses allocations so that every byte has the same chance.

use std::sync::atomic::{AtomicU64, Ordering};

/// Marks bytes at exponentially distributed distances, and takes the allocations that hold a mark.
///
/// One of `size` bytes is thus taken with probability `1 - exp(-size / mean)`, whatever came before
/// it, and a reader divides by that. An empty one counts as one byte. Keep a sampler for each thread.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct ByteSampler {
    /// The number of the next marked byte, from 1; 0 before the first is drawn.
    distance: u64,
    random: u64,
}

impl ByteSampler {
    /// One that seeds itself at first use. All its bits are zero.
    pub const NEW: Self = Self { distance: 0, random: 0 };

    /// One whose choices are the same in every run. A seed of 0 gives [`NEW`](Self::NEW).
    pub fn with_seed(seed: u64) -> Self {
        Self { distance: 0, random: seed }
    }

    /// Whether to record an allocation, for one in every `mean` bytes. A mean of 0 takes all.
    #[inline]
    pub fn take(&mut self, size: u64, mean: u64) -> bool {
        mean == 0 || (!self.skip(size) && self.take_marked(size, mean))
    }

    #[inline]
    fn skip(&mut self, size: u64) -> bool {
        let is_unmarked = size.max(1) < self.distance;
        if is_unmarked {
            self.distance -= size.max(1);
        }
        is_unmarked
    }

    #[cold]
    fn take_marked(&mut self, size: u64, mean: u64) -> bool {
        if self.distance == 0 {
            self.draw(mean);
            if self.skip(size) {
                return false;
            }
        }
        self.draw(mean);
        true
    }

    fn draw(&mut self, mean: u64) {
        if self.random == 0 {
            self.random = fresh_seed();
        }
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let uniform = ((mix(self.random) >> 11) + 1) as f64 / (1u64 << 53) as f64;
        self.distance = ((-logarithm(uniform) * mean as f64) as u64).saturating_add(1);
    }
}

/// The natural logarithm, to nine digits. `f64::ln` would have every traced program load the maths library.
fn logarithm(number: f64) -> f64 {
    let bits = number.to_bits();
    let (exponent, mantissa) =
        ((bits >> 52) as f64 - 1023.0, f64::from_bits(bits & ((1 << 52) - 1) | 1023 << 52));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (0..10).rev().fold(0.0, |sum, term| sum * ratio * ratio + 1.0 / f64::from(2 * term + 1));
    exponent * std::f64::consts::LN_2 + 2.0 * ratio * series
}

/// The output function of SplitMix64.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Differs between threads and between runs, so that their errors average out.
fn fresh_seed() -> u64 {
    static SEEDS: AtomicU64 = AtomicU64::new(0);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    // Relaxed: only the number matters.
    mix(now).wrapping_add(mix(SEEDS.fetch_add(1, Ordering::Relaxed)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chance(size: u64, mean: u64) -> f64 {
        1.0 - (-(size.max(1) as f64) / mean as f64).exp()
    }

    #[track_caller]
    fn assert_binomial(taken: u32, trials: u32, chance: f64) {
        let expected = f64::from(trials) * chance;
        let deviation = (expected * (1.0 - chance)).sqrt();
        assert!((f64::from(taken) - expected).abs() <= 4.0 * deviation, "{taken}, not about {expected}");
    }

    /// The first pattern sums to the mean, which a fixed stride would hit at one place only.
    #[test]
    fn each_size_in_a_repeating_pattern_is_taken_at_its_own_rate() {
        const ROUNDS: u32 = 400_000;
        for (mean, sizes) in
            [(4096, [0, 16, 80, 1000, 2999]), (512, [8, 512, 8, 1 << 20, 24]), (2, [0, 1, 2, 3, 9])]
        {
            let mut sampler = ByteSampler::with_seed(7);
            let mut taken = [0; 5];
            for _ in 0..ROUNDS {
                for (taken, size) in taken.iter_mut().zip(sizes) {
                    *taken += u32::from(sampler.take(size, mean));
                }
            }
            for (taken, size) in taken.into_iter().zip(sizes) {
                assert_binomial(taken, ROUNDS, chance(size, mean));
            }
        }
    }

    #[test]
    fn the_logarithm_agrees_with_the_systems() {
        for number in [1.0, 0.999_999, 0.75, 0.5, 0.499, 1e-3, 1e-16f64] {
            assert!((logarithm(number) - number.ln()).abs() < 1e-9, "{number}");
        }
    }

    #[test]
    fn the_first_allocation_of_a_thread_is_not_favoured() {
        let taken = (1..=100_000).filter(|&seed| ByteSampler::with_seed(seed).take(100, 4096)).count();
        assert_binomial(taken as u32, 100_000, chance(100, 4096));
    }
}
