//! Two summaries side by side.

use std::collections::{BTreeMap, BTreeSet};

use ringtrace_analysis::text::counted;

use crate::comparison::Caller;
use crate::config::Config;
use crate::metric::{Metric, Values};
use crate::names::{Name, Text};
use crate::renames::Renames;
use crate::summary::{Subject, Summary};

/// An estimated time is trusted to within this many standard errors. Many methods are judged at once.
const STANDARD_ERRORS: f64 = 4.0;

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
    /// The standard errors of the methods that are estimated on either side.
    errors: BTreeMap<Name, Pair>,
    /// The methods that ran on one side, and could not be patched on the other.
    pub unpatched: BTreeSet<Name>,
}

impl Rows {
    pub fn new(base: &Summary, new: &Summary, renames: &Renames, config: &Config) -> Self {
        let mut rows = Self::default();
        rows.all.insert(Subject::Program, Pair::default());
        let all = || {
            let old = base.values.iter().map(|(subject, values)| (0, subject.renamed(renames), values));
            old.chain(new.values.iter().map(|(subject, values)| (1, subject.clone(), values)))
        };
        let mut skipped = <[BTreeSet<Name>; 2]>::default();
        for (side, subject, _) in all() {
            if let Subject::Skipped(name) = subject {
                skipped[side].insert(name);
            }
        }
        let has_callers = base.has_callers() && new.has_callers();
        for (side, subject, values) in all() {
            match subject {
                Subject::Error(name) => rows.errors.entry(name).or_default()[side].add(values),
                // Whether a function can be patched depends on the code around it, so it may change.
                Subject::Method(name)
                    if skipped[side].contains(&name) != skipped[1 - side].contains(&name) =>
                {
                    rows.unpatched.insert(name);
                }
                Subject::Skipped(_) => {}
                Subject::Edge { .. } if !has_callers => {}
                subject => rows.add(side, subject, values, config),
            }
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

    pub fn is_estimated(&self, method: &Name) -> bool {
        self.errors.contains_key(method)
    }

    /// How far sampling alone may have moved a method's self time on each side.
    pub fn margins_ns(&self, method: &Name) -> [f64; 2] {
        let errors = self.errors.get(method).map_or([0; 2], |pair| of(pair, Metric::SelfNs));
        errors.map(|error| error as f64 * STANDARD_ERRORS)
    }

    /// What to tell of the methods that are left out for not being patched.
    pub fn unpatched_warning(&self) -> Option<String> {
        let (first, methods) =
            (&self.unpatched.first()?.name, counted(self.unpatched.len() as u64, "method"));
        Some(format!("only one side could patch {methods} such as `{first}`, so those are not compared"))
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
