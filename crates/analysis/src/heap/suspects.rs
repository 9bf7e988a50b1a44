//! Tells live bytes that keep growing from those that level off, come and go, or only seem to grow by chance.

/// Live bytes are looked at this often in a run, beside its start.
pub(super) const STEPS: usize = 64;
pub(super) type Series = [f64; STEPS + 1];

/// Less growth than this is not worth a look.
const LEAST_BYTES: f64 = 512.0;
const LEAST_RISES: usize = 4;

/// The step up to which `live` keeps growing, if it does. `mean_interval` is that of sampling, or 0.
pub(super) fn keeps_growing(live: &Series, mean_interval: u64) -> Option<usize> {
    // A program may free everything as it ends.
    let highest = (0..=STEPS).max_by(|&a, &b| live[a].total_cmp(&live[b]))?;
    let end = if highest >= STEPS * 4 / 5 { highest } else { STEPS };
    // What was never given back after each step.
    let mut floor = *live;
    (0..end).rev().for_each(|step| floor[step] = floor[step].min(floor[step + 1]));
    let rises: Vec<usize> = (1..=end).filter(|&step| floor[step] > floor[step - 1]).collect();
    let (&first, &[before_last, last]) = (rises.first()?, rises.last_chunk()?);

    // The first quarter is left to a warm-up.
    let (start, middle) = (end / 4, end * 5 / 8);
    let (growth, late_growth) = (floor[end] - floor[start], floor[end] - floor[middle]);
    let given_back = (start..=end).map(|step| live[step] - floor[step]).fold(0.0, f64::max);
    let chance = 3.0 * (floor[end] * mean_interval as f64).sqrt();
    // A vector that doubles grows ever more rarely.
    let is_doubling = last - before_last >= end / 8 && floor[last] >= 1.3 * floor[last - 1];
    let is_steady = end - last <= end / 8 && late_growth >= 0.28 * growth && first <= end * 3 / 5;
    let is_growing = is_steady || is_doubling && end - last <= 2 * (last - before_last) + 2;
    (is_growing && rises.len() >= LEAST_RISES && growth >= LEAST_BYTES.max(2.0 * given_back).max(chance))
        .then_some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `shape` gives megabytes for a time from 0 to 1.
    fn is_suspect(mean_interval: u64, shape: impl Fn(f64) -> f64) -> bool {
        keeps_growing(&std::array::from_fn(|step| 1e6 * shape(step as f64 / STEPS as f64)), mean_interval)
            .is_some()
    }

    #[test]
    fn leaks_keep_growing() {
        assert!(is_suspect(0, |time| time));
        assert!(is_suspect(0, |time| 100.0 * (time * 10.0).min(1.0) + time), "after a warm-up");
        assert!(is_suspect(0, |time| (time - 0.5).max(0.0)), "from the middle on");
        assert!(is_suspect(0, |time| if time < 0.95 { time } else { 0.0 }), "freed at the end");
        assert!(is_suspect(0, |time| time + 0.1 * (time * 9.0).fract()), "under garbage");
        for scale in [1.0, 1.2, 1.5, 1.9] {
            assert!(is_suspect(0, |time| (time * scale + 1e-9).log2().ceil().exp2()), "a vector, {scale}");
        }
        assert!(is_suspect(1 << 19, |time| 50.0 * time), "sampled");
    }

    #[test]
    fn caches_warm_ups_and_batches_do_not() {
        for full_at in [0.05, 0.3, 0.6, 0.8] {
            assert!(!is_suspect(0, |time| time.min(full_at)), "a cache that is full at {full_at}");
        }
        assert!(!is_suspect(0, |time| 1.0 - (-5.0 * time).exp()), "a cache that fills ever more slowly");
        assert!(!is_suspect(0, |time| (time * 3.0 - 1e-9).fract().abs()), "batches");
        assert!(!is_suspect(0, |time| (time - 0.8).max(0.0)), "the last phase");
        assert!(!is_suspect(0, |time| 5.0 + (time * 1e4).sin()), "noise");
        assert!(!is_suspect(1 << 19, |time| 20.0 + 5.0 * time), "within the error of sampling");
    }
}
