//! A robust estimate of the typical ratio between paired times.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::statistics::{Data, OrderStatistics};

/// The fewest pairs, or blocks of pairs, that an estimate is made from.
pub const MIN_PAIRS: usize = 6;
/// Disturbances only ever add time, so the best of a few runs is often steadier than one.
const BLOCK_SIZES: [usize; 3] = [2, 4, 8];
/// One value in this many is trimmed from each end.
const TRIM_ONE_IN: usize = 5;
/// The chance of a miss at which block sizes are compared with each other.
const CHOOSING_RISK: f64 = 0.001;

/// The logarithms of a base time and a new time.
pub type LogPair = [f64; 2];

/// A trimmed mean with Tukey and McLaughlin's standard error.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub center: f64,
    error: f64,
    freedom: f64,
    /// How many estimates it was the best of. Each takes its share of any risk.
    choices: f64,
}

impl Estimate {
    /// The sharpest estimate of the change: from single pairs, or from each side's best in blocks.
    pub fn new(pairs: &[LogPair]) -> Self {
        let change = |block: &[LogPair]| fastest(block, 1) - fastest(block, 0);
        let of_blocks = |size| Self::trimmed(pairs.chunks_exact(size).map(change).collect());
        let mut best = of_blocks(1);
        let mut choices = 1.0;
        for other in BLOCK_SIZES.into_iter().filter(|size| pairs.len() / size >= MIN_PAIRS).map(of_blocks) {
            choices += 1.0;
            if other.margin(CHOOSING_RISK) < best.margin(CHOOSING_RISK) {
                best = other;
            }
        }
        Self { choices, ..best }
    }

    /// The estimate from all of `values`, of which there are at least [`MIN_PAIRS`].
    pub fn trimmed(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let cut = values.len() / TRIM_ONE_IN;
        let kept = &values[cut..values.len() - cut];
        let size = kept.len() as f64;
        let winsorized = || values.iter().map(|value| value.clamp(kept[0], kept[kept.len() - 1]));
        let mean = winsorized().sum::<f64>() / values.len() as f64;
        let squares: f64 = winsorized().map(|value| (value - mean).powi(2)).sum();
        Self {
            center: kept.iter().sum::<f64>() / size,
            error: (squares / (size * (size - 1.0))).sqrt(),
            freedom: size - 1.0,
            choices: 1.0,
        }
    }

    /// The distance from the center that the truth exceeds, on one side, with chance `risk`.
    pub fn margin(&self, risk: f64) -> f64 {
        let student = StudentsT::new(0.0, 1.0, self.freedom).expect("there are at least two values");
        -student.inverse_cdf(risk / self.choices) * self.error
    }

    /// Whether the truth is above `bound`, but for the chance `risk`.
    pub fn is_above(&self, bound: f64, risk: f64) -> bool {
        self.center > bound && self.center - self.margin(risk) > bound
    }

    pub fn is_below(&self, bound: f64, risk: f64) -> bool {
        self.times(-1.0).is_above(-bound, risk)
    }

    /// Itself for a `sign` of 1; for -1, with the two sides swapped.
    pub fn times(&self, sign: f64) -> Self {
        Self { center: self.center * sign, ..*self }
    }
}

fn fastest(pairs: &[LogPair], side: usize) -> f64 {
    pairs.iter().map(|pair| pair[side]).fold(f64::INFINITY, f64::min)
}

/// The chance that `side` would look this much the slower by luck, from the order of the times alone.
///
/// Time slices make equal disturbances, and a few of those on one side look like a steady change
/// to Student's t. This assumes nothing of the noise: it is the better of the sign test and the
/// precedence test, which counts the other side's runs that beat all of this side's.
pub fn chance_of_order(pairs: &[LogPair], side: usize) -> f64 {
    let total = pairs.len() as u64;
    let lost = pairs.iter().filter(|pair| pair[side] > pair[1 - side]).count() as u64;
    let by_signs = Binomial::new(0.5, total).expect("one half is a probability").cdf(total - lost);
    let best = fastest(pairs, side);
    let ahead = pairs.iter().filter(|pair| pair[1 - side] < best).count() as u64;
    let by_precedence: f64 = (0..ahead).map(|i| (total - i) as f64 / (2 * total - i) as f64).product();
    2.0 * by_signs.min(by_precedence)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    OrderStatistics::median(&mut Data::new(values.into_iter().collect::<Vec<_>>()))
}

pub fn lower_quartile(values: impl IntoIterator<Item = f64>) -> f64 {
    Data::new(values.into_iter().collect::<Vec<_>>()).lower_quartile()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_the_textbook_one() {
        // Trimmed to 3..=8. Winsorized, the squares about 5.5 sum to 42.5.
        let estimate = Estimate::trimmed(vec![-90.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 1000.0]);
        assert_eq!(estimate.center, 5.5);
        let error = (42.5f64 / 30.0).sqrt();
        // Student's t with five degrees of freedom, from tables.
        for (risk, quantile) in [(0.025, 2.5706), (0.0005, 6.8688)] {
            assert!((estimate.margin(risk) - quantile * error).abs() < 1e-3);
        }
    }

    #[test]
    fn the_chance_of_an_order_is_counted_exactly() {
        let apart: Vec<_> = (0..6).map(|i| [f64::from(i), f64::from(i) + 10.0]).collect();
        // There are 924 ways to choose 6 of 12.
        assert!((chance_of_order(&apart, 1) - 2.0 / 924.0).abs() < 1e-12);
        assert!(chance_of_order(&apart, 0) >= 1.0);
        let mut drifting: Vec<_> = (0..10).map(|i| [f64::from(i), f64::from(i) + 0.5]).collect();
        drifting[4].reverse();
        // Of 1024 throws of 10 coins, 11 have at least 9 heads.
        assert!((chance_of_order(&drifting, 1) - 2.0 * 11.0 / 1024.0).abs() < 1e-12);
    }

    #[test]
    fn margins_grow_as_the_risk_shrinks() {
        for freedom in [2.0, 3.0, 9.0, 60.0, 599.0] {
            let estimate = Estimate { center: 0.0, error: 1.0, freedom, choices: 3.0 };
            let margins: Vec<_> = (2..=12).map(|digits| estimate.margin(0.1f64.powi(digits))).collect();
            assert!(margins[0] > 2.7 && margins.is_sorted_by(|a, b| a < b), "{freedom}: {margins:?}");
        }
    }
}
