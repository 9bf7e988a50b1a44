//! What a comparison needs of a trace, keyed by stable names.

mod failures;
mod file;
mod runs;

use std::collections::{BTreeMap, BTreeSet};

use ringtrace_trace::options::Options;

pub use self::failures::Failures;
pub use self::runs::Runs;
use crate::Error;
use crate::harness::Part;
use crate::metric::{Metric, PerMetric, Values};
use crate::names::{Name, Text};
use crate::renames::Renames;

/// What a set of values belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Program,
    Method(Name),
    /// The calls of a method from one caller.
    Edge {
        callee: Name,
        caller: Text,
    },
    /// Allocations of one type by one function, through its nearest callers.
    Site {
        function: Name,
        callers: Vec<Text>,
        class: Text,
    },
    /// All allocations of a type. It is summed from the sites, and never stored.
    Class(Text),
    Exception(Text),
    /// The standard error of a method's estimated self time.
    Error(Name),
    /// A function that could not be patched, so that its calls are not known.
    Skipped(Name),
}

impl Subject {
    pub fn renamed(&self, renames: &Renames) -> Self {
        match self {
            Self::Program => Self::Program,
            Self::Method(name) => Self::Method(renames.name(name)),
            Self::Edge { callee, caller } => {
                Self::Edge { callee: renames.name(callee), caller: renames.text(caller) }
            }
            Self::Site { function, callers, class } => Self::Site {
                function: renames.name(function),
                callers: callers.iter().map(|caller| renames.text(caller)).collect(),
                class: renames.text(class),
            },
            Self::Class(name) => Self::Class(renames.text(name)),
            Self::Exception(name) => Self::Exception(renames.text(name)),
            Self::Error(name) => Self::Error(renames.name(name)),
            Self::Skipped(name) => Self::Skipped(renames.name(name)),
        }
    }
}

/// Which events a trace holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Recorded(Options);

impl Recorded {
    /// Keeps only the options that decide what is counted, in one spelling.
    pub fn new(options: &Options) -> Self {
        let mut kept = Options {
            calls: options.times_calls(),
            counts: options.counts,
            adaptive: options.adaptive,
            patch: options.patch.clone(),
            alloc: options.alloc && options.alloc_sample.is_none(),
            alloc_sample: options.alloc_sample,
            sample_hz: options.sample_rate(),
            filter: options.filter.clone(),
            ..Options::default()
        };
        kept.patch.sort();
        kept.filter.include.sort();
        kept.filter.exclude.sort();
        Self(kept)
    }

    pub fn has(&self, metric: Metric) -> bool {
        match metric {
            Metric::Calls => self.0.calls || self.0.counts,
            Metric::Allocations | Metric::AllocatedBytes | Metric::LiveBytes | Metric::PeakBytes => {
                self.0.records_allocations()
            }
            Metric::SelfNs => self.0.calls || self.is_sampled(),
            Metric::Exceptions | Metric::TotalNs => true,
        }
    }

    /// Whether times and callers may be estimates. The calls of each method are still exact.
    pub fn is_adaptive(&self) -> bool {
        self.0.adaptive
    }

    /// Whether its times come from samples alone.
    pub fn is_sampled(&self) -> bool {
        self.0.sample_hz.is_some() && !self.0.calls
    }

    pub fn is_patched(&self) -> bool {
        !self.0.patch.is_empty()
    }

    pub fn is_exact(&self, metric: Metric) -> bool {
        match metric {
            Metric::Calls | Metric::Exceptions => self.has(metric),
            Metric::Allocations | Metric::AllocatedBytes | Metric::LiveBytes | Metric::PeakBytes => {
                self.0.alloc
            }
            Metric::SelfNs | Metric::TotalNs => false,
        }
    }

    pub fn check_same(&self, new: &Self) -> Result<(), Error> {
        if self == new {
            return Ok(());
        }
        Err(Error(format!(
            "the two sides were recorded with different events: the base with `{}`, the new one with `{}`; \
             record both with the same options",
            self.0, new.0
        )))
    }
}

/// The counts of one run, or their means over several. It is small enough to commit as a baseline.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub(crate) recorded: Recorded,
    pub(crate) part: Part,
    pub(crate) has_times: bool,
    pub(crate) has_live: bool,
    /// `None` in a baseline of version 1.
    pub(crate) failures: Option<Failures>,
    pub(crate) values: BTreeMap<Subject, Values>,
    /// How many runs it is of, beyond one.
    pub(crate) repeats: u32,
    /// The standard deviations of the counts that vary between those runs.
    pub(crate) deviations: BTreeMap<Subject, PerMetric<f64>>,
}

impl Summary {
    /// Whether it is a baseline of version 1, which holds a harness's work with the program's.
    pub fn keeps_harness(&self) -> bool {
        self.failures.is_none()
    }

    pub(crate) fn runs(&self) -> u32 {
        self.repeats.saturating_add(1)
    }

    pub(crate) fn deviation(&self, subject: &Subject, metric: Metric) -> f64 {
        self.deviations.get(subject).map_or(0.0, |deviations| deviations[metric])
    }

    pub(crate) fn add_deviation(&mut self, subject: &Subject, metric: Metric, deviation: f64) {
        if deviation > 0.0 {
            self.deviations.entry(subject.clone()).or_default()[metric] += deviation;
        }
    }

    /// Itself, under the names of another build.
    pub(crate) fn renamed(&self, renames: &Renames) -> Self {
        let mut renamed = Self {
            values: BTreeMap::new(),
            deviations: BTreeMap::new(),
            recorded: self.recorded.clone(),
            ..*self
        };
        for (old, values) in &self.values {
            let subject = old.renamed(renames);
            if let Some(deviations) = self.deviations.get(old) {
                Metric::counts()
                    .for_each(|metric| renamed.add_deviation(&subject, metric, deviations[metric]));
            }
            renamed.values.entry(subject).or_default().add(values);
        }
        renamed
    }

    /// Refuses two that cannot be compared, or be runs of one build.
    pub(crate) fn check_alike(&self, new: &Self) -> Result<(), Error> {
        self.recorded.check_same(&new.recorded)?;
        Failures::check_same([self.failures, new.failures])
    }

    pub(crate) fn add(&mut self, subject: Subject, values: &[(Metric, u64)]) {
        self.values.entry(subject).or_default().add(&Values::of(values));
    }

    pub(crate) fn get(&self, subject: &Subject) -> Values {
        self.values.get(subject).copied().unwrap_or_default()
    }

    /// Estimated callers vary from run to run, as times do, and so are saved only with them.
    pub(crate) fn has_callers(&self) -> bool {
        self.has_times || !self.recorded.is_adaptive()
    }

    /// Every method that ran or allocated.
    pub(crate) fn names(&self) -> BTreeSet<Name> {
        let names = self.values.keys().filter_map(|subject| match subject {
            Subject::Method(name) | Subject::Site { function: name, .. } => Some(name.clone()),
            _ => None,
        });
        names.collect()
    }

    /// How its names turn into those of `new`.
    pub(crate) fn renames_to(&self, new: &Self) -> Renames {
        Renames::between(&self.names(), &new.names())
    }
}
