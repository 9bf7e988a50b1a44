//! What a comparison needs of a trace, keyed by stable names.

mod file;

use std::collections::{BTreeMap, BTreeSet};

use ringtrace_trace::options::Options;

use crate::Error;
use crate::metric::{Metric, Values};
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
            Metric::Allocations | Metric::AllocatedBytes | Metric::PeakBytes => self.0.records_allocations(),
            Metric::SelfNs => self.0.calls,
            Metric::Exceptions | Metric::TotalNs => true,
        }
    }

    /// Whether times and callers may be estimates. The calls of each method are still exact.
    pub fn is_adaptive(&self) -> bool {
        self.0.adaptive
    }

    pub fn is_exact(&self, metric: Metric) -> bool {
        match metric {
            Metric::Calls | Metric::Exceptions => self.has(metric),
            Metric::Allocations | Metric::AllocatedBytes | Metric::PeakBytes => self.0.alloc,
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

/// The counts of one run, small enough to commit as a baseline.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub(crate) recorded: Recorded,
    pub(crate) has_times: bool,
    pub(crate) values: BTreeMap<Subject, Values>,
}

impl Summary {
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
