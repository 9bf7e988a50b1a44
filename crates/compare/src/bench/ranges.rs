//! Counts over many runs. Those that vary, as with timers and racing threads, are compared by range.

use std::collections::BTreeMap;

use crate::metric::{Metric, Values};
use crate::renames::Renames;
use crate::summary::{Subject, Summary};

/// With this many runs of each side, two ranges of one build part by chance once in 6435 times.
pub const RUNS_FOR_RANGES: usize = 8;

/// The least and the greatest values of each subject, on one side.
#[derive(Default)]
pub struct Ranges {
    ranges: BTreeMap<Subject, [Values; 2]>,
    runs: usize,
}

impl Ranges {
    pub fn add(&mut self, summary: &Summary, renames: &Renames) {
        let mut run = BTreeMap::<_, Values>::new();
        for (subject, values) in &summary.values {
            run.entry(subject.renamed(renames)).or_default().add(values);
        }
        for (subject, [least, greatest]) in &mut self.ranges {
            let values = run.remove(subject).unwrap_or_default();
            (*least, *greatest) = (least.combine(&values, u64::min), greatest.combine(&values, u64::max));
        }
        let is_first = self.runs == 0;
        let range = |values| [if is_first { values } else { Values::default() }, values];
        self.ranges.extend(run.into_iter().map(|(subject, values)| (subject, range(values))));
        self.runs += 1;
    }

    /// The two sides at their nearest, so that only a difference that every run shows is left.
    /// Also tells whether one was passed over because there are too few runs to trust it.
    pub fn nearest(base: &Self, new: &Self) -> ([Summary; 2], bool) {
        let trusts_ranges = base.runs.min(new.runs) >= RUNS_FOR_RANGES;
        let (mut sides, mut has_doubt) = <([Summary; 2], bool)>::default();
        let only_new = new.ranges.keys().filter(|subject| !base.ranges.contains_key(subject));
        for subject in base.ranges.keys().chain(only_new) {
            let ranges = [base, new].map(|side| side.ranges.get(subject).copied().unwrap_or_default());
            let mut nearest = [Values::default(); 2];
            for metric in Metric::ALL.into_iter().filter(|metric| !metric.is_time()) {
                let [[base_least, base_most], [new_least, new_most]] = ranges.map(|r| r.map(|v| v[metric]));
                let is_trusted = trusts_ranges || base_least == base_most && new_least == new_most;
                let are_apart = new_least > base_most || new_most < base_least;
                has_doubt |= are_apart && !is_trusted;
                [nearest[0][metric], nearest[1][metric]] = if !are_apart || !is_trusted {
                    [new_least; 2]
                } else if new_least > base_most {
                    [base_most, new_least]
                } else {
                    [base_least, new_most]
                };
            }
            for (side, values) in sides.iter_mut().zip(nearest) {
                side.values.insert(subject.clone(), values);
            }
        }
        (sides, has_doubt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::Name;

    fn nearest(base: &[u64], new: &[u64]) -> ([u64; 2], bool) {
        let subject = Subject::Method(Name::new("poll", ""));
        let [base, new] = [base, new].map(|counts| {
            let mut ranges = Ranges::default();
            for &calls in counts {
                let mut summary = Summary::default();
                if calls > 0 {
                    summary.add(subject.clone(), &[(Metric::Calls, calls)]);
                }
                ranges.add(&summary, &Renames::default());
            }
            ranges
        });
        let (sides, has_doubt) = Ranges::nearest(&base, &new);
        (sides.map(|side| side.get(&subject)[Metric::Calls]), has_doubt)
    }

    #[test]
    fn only_a_difference_that_every_run_shows_counts() {
        assert_eq!(nearest(&[5, 5], &[6, 6]), ([5, 6], false));
        assert_eq!(nearest(&[5, 9], &[8, 20]), ([8, 8], false));
        assert_eq!(nearest(&[0, 0], &[0, 3]), ([0, 0], false));
        assert_eq!(nearest(&[0, 0], &[3, 0]), ([0, 0], false));
        assert_eq!(nearest(&[5, 6], &[8, 9]), ([8, 8], true));
        assert_eq!(nearest(&[5, 6].repeat(4), &[8, 9].repeat(4)), ([6, 8], false));
        assert_eq!(nearest(&[8, 9].repeat(4), &[5, 6].repeat(4)), ([8, 6], false));
    }
}
