//! Thresholds, budgets and ignore patterns.

mod parse;

use ringtrace_trace::options::Filter;

use crate::metric::{Metric, PerMetric};
use crate::names::Name;
use crate::summary::{Subject, Summary};

const COUNT_THRESHOLD: f64 = 0.01;
const TIME_THRESHOLD: f64 = 0.05;
const TIME_FLOOR: f64 = 0.002;
/// Some seconds of samples cannot rule out less.
const SAMPLED_TIME_FLOOR: f64 = 0.02;

#[derive(Clone, Debug, Default, PartialEq)]
struct Limits {
    /// The growth that passes, as a fraction; infinite for a measure that is not gated.
    thresholds: PerMetric<Option<f64>>,
    budgets: PerMetric<Option<u64>>,
}

/// What counts as a regression. The default is what holds without a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    ignore: Vec<String>,
    program: Limits,
    /// Patterns and their own limits; a later one overrides an earlier one.
    methods: Vec<(String, Limits)>,
    /// A method's time may always grow by this fraction of the whole program's.
    time_floor: Option<f64>,
    /// Sizes may always grow by this much, as they do with the length of a path.
    pub(crate) bytes_floor: u64,
    /// Whether the compiler may have inlined functions, so that a patched program's calls say less.
    pub may_inline: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            ignore: Vec::new(),
            program: Limits::default(),
            methods: Vec::new(),
            time_floor: None,
            may_inline: true,
            bytes_floor: 1024,
        }
    }
}

fn matches(pattern: &str, name: &Name) -> bool {
    Filter::matches(pattern, &name.name, &name.image)
}

/// Whether an ignore pattern covers `subject`. A site is covered by its type and its callers too.
fn covers(pattern: &str, subject: &Subject) -> bool {
    let text = |text: &str| Filter::matches(pattern, text, "");
    match subject {
        Subject::Program => false,
        Subject::Method(name)
        | Subject::Error(name)
        | Subject::Skipped(name)
        | Subject::Edge { callee: name, .. } => matches(pattern, name),
        Subject::Site { function, callers, class } => {
            matches(pattern, function)
                || callers.iter().any(|name| text(name))
                || !class.is_empty() && text(class)
        }
        Subject::Class(name) | Subject::Exception(name) => text(name),
    }
}

impl Config {
    fn limits_of<'a>(&'a self, method: &'a Name) -> impl Iterator<Item = &'a Limits> {
        self.methods.iter().rev().filter(|(pattern, _)| matches(pattern, method)).map(|(_, limits)| limits)
    }

    /// The threshold of a method, or else the general one.
    pub(crate) fn threshold(&self, method: Option<&Name>, metric: Metric) -> f64 {
        let own = method.and_then(|name| self.limits_of(name).find_map(|limits| limits.thresholds[metric]));
        let default = if metric.is_time() { TIME_THRESHOLD } else { COUNT_THRESHOLD };
        own.or(self.program.thresholds[metric]).unwrap_or(default)
    }

    pub(crate) fn time_floor(&self, is_sampled: bool) -> f64 {
        self.time_floor.unwrap_or(if is_sampled { SAMPLED_TIME_FLOOR } else { TIME_FLOOR })
    }

    /// The budget of a method, or of the whole program.
    pub(crate) fn budget(&self, method: Option<&Name>, metric: Metric) -> Option<u64> {
        match method {
            Some(name) => self.limits_of(name).find_map(|limits| limits.budgets[metric]),
            None => self.program.budgets[metric],
        }
    }

    pub(crate) fn has_budget(&self, metric: Metric) -> bool {
        let methods = self.methods.iter().map(|(_, limits)| limits);
        methods.chain([&self.program]).any(|limits| limits.budgets[metric].is_some())
    }

    pub(crate) fn ignores(&self, subject: &Subject) -> bool {
        self.ignore.iter().any(|pattern| covers(pattern, subject))
    }

    /// A warning for each pattern that matches nothing on either side.
    pub(crate) fn idle_patterns(&self, sides: [&Summary; 2]) -> Vec<String> {
        let subjects = || sides.iter().flat_map(|summary| summary.values.keys());
        let ignore = self.ignore.iter().filter(|pattern| !subjects().any(|subject| covers(pattern, subject)));
        let mut warnings: Vec<_> =
            ignore.map(|pattern| format!("the ignore pattern `{pattern}` matches nothing")).collect();
        let names = sides.map(Summary::names);
        for (pattern, _) in &self.methods {
            if !names.iter().flatten().any(|name| matches(pattern, name)) {
                warnings.push(format!("the method pattern `{pattern}` matches nothing"));
            }
        }
        warnings
    }
}
