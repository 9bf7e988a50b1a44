//! Two summaries side by side.

use std::collections::BTreeMap;

use crate::comparison::Caller;
use crate::config::Config;
use crate::metric::{Metric, Values};
use crate::names::{Name, Text};
use crate::renames::Renames;
use crate::summary::{Subject, Summary};

/// The base's values, then the new ones.
pub type Pair = [Values; 2];

pub fn of(pair: &Pair, metric: Metric) -> [u64; 2] {
    pair.each_ref().map(|values| values[metric])
}

/// Everything that is not ignored, under the new build's names, with totals.
#[derive(Default)]
pub struct Rows {
    pub all: BTreeMap<Subject, Pair>,
    /// Each function's own calls, time and allocations.
    pub functions: BTreeMap<Name, Pair>,
    /// Calls by bare name, which is how callers are known. Ignored methods are here too.
    calls: BTreeMap<Text, Pair>,
}

impl Rows {
    pub fn new(base: &Summary, new: &Summary, renames: &Renames, config: &Config) -> Self {
        let mut rows = Self::default();
        rows.all.insert(Subject::Program, Pair::default());
        for (subject, values) in &base.values {
            rows.add(0, subject.renamed(renames), values, config);
        }
        for (subject, values) in &new.values {
            rows.add(1, subject.clone(), values, config);
        }
        rows
    }

    fn add(&mut self, side: usize, subject: Subject, values: &Values, config: &Config) {
        if let Subject::Method(name) = &subject {
            self.calls.entry(name.name.clone()).or_default()[side].add(values);
        }
        if config.ignores(&subject) {
            return;
        }
        if let Subject::Method(name) | Subject::Site { function: name, .. } = &subject {
            self.functions.entry(name.clone()).or_default()[side].add(values);
        }
        if let Subject::Site { class, .. } = &subject
            && !class.is_empty()
        {
            self.all.entry(Subject::Class(class.clone())).or_default()[side].add(values);
        }
        if !matches!(subject, Subject::Program | Subject::Edge { .. }) {
            let mut share = *values;
            share[Metric::TotalNs] = 0;
            self.all.entry(Subject::Program).or_default()[side].add(&share);
        }
        self.all.entry(subject).or_default()[side].add(values);
    }

    pub fn total(&self, metric: Metric) -> [u64; 2] {
        of(&self.all[&Subject::Program], metric)
    }

    /// By what factor the calls of methods with this name grew; `None` if the base has none.
    pub fn growth_of_calls(&self, name: &str) -> Option<f64> {
        let [base, new] = of(self.calls.get(name)?, Metric::Calls);
        (base > 0).then(|| new as f64 / base as f64)
    }

    /// Who calls `method`, and how often.
    pub fn callers<'a>(&'a self, method: &'a Name) -> impl Iterator<Item = Caller> + 'a {
        let first = Subject::Edge { callee: method.clone(), caller: "".into() };
        self.all.range(first..).map_while(move |(subject, pair)| match subject {
            Subject::Edge { callee, caller } if callee == method => {
                let [base, new] = of(pair, Metric::Calls);
                Some(Caller { name: caller.clone(), base, new })
            }
            _ => None,
        })
    }
}
