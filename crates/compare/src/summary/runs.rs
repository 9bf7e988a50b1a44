//! Learns which counts vary, from several runs of one build.

use std::collections::BTreeMap;

use super::{Subject, Summary};
use crate::Error;
use crate::metric::{Metric, PerMetric, Values};

/// A mean, and the sum of the squared distances from it.
#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    mean: f64,
    squares: f64,
}

/// Runs of one build, on their way to one summary.
#[derive(Debug, Default)]
pub struct Runs {
    /// What they have in common, without values.
    common: Option<Summary>,
    count: u32,
    moments: BTreeMap<Subject, PerMetric<Moments>>,
}

impl Runs {
    /// Takes one more run, or a summary of several.
    pub fn add(&mut self, run: &Summary) -> Result<(), Error> {
        let bare = || Summary {
            values: BTreeMap::new(),
            deviations: BTreeMap::new(),
            recorded: run.recorded.clone(),
            ..*run
        };
        let common = self.common.get_or_insert_with(bare);
        common.check_alike(run)?;
        common.has_times &= run.has_times;
        common.has_live &= run.has_live;
        for subject in run.values.keys() {
            if !self.moments.contains_key(subject) {
                self.moments.insert(subject.clone(), PerMetric::default());
            }
        }
        let (before, added) = (f64::from(self.count), f64::from(run.runs()));
        for (subject, moments) in &mut self.moments {
            let (values, deviations) =
                (run.get(subject), run.deviations.get(subject).copied().unwrap_or_default());
            for metric in Metric::ALL {
                let Moments { mean, squares } = &mut moments[metric];
                let (distance, share) = (values[metric] as f64 - *mean, added / (before + added));
                *squares += deviations[metric].powi(2) * (added - 1.0) + distance * distance * before * share;
                *mean += distance * share;
            }
        }
        self.count = self.count.saturating_add(run.runs());
        Ok(())
    }

    pub(crate) fn count(&self) -> u32 {
        self.count
    }

    /// The means, and the deviations of the counts.
    pub fn summary(&self) -> Summary {
        let mut summary =
            Summary { repeats: self.count.saturating_sub(1), ..self.common.clone().unwrap_or_default() };
        for (subject, moments) in &self.moments {
            let means = Metric::ALL.map(|metric| (metric, moments[metric].mean.round() as u64));
            summary.values.insert(subject.clone(), Values::of(&means));
            // The calls from each caller only explain a finding.
            for metric in Metric::counts().filter(|_| !matches!(subject, Subject::Edge { .. })) {
                let variance = moments[metric].squares / f64::from(summary.repeats.max(1));
                summary.add_deviation(subject, metric, variance.sqrt());
            }
        }
        summary
    }
}
