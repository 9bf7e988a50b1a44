//! Judges calls, allocations, live bytes, the peak and exceptions, and tells causes from their effects.

use std::cmp::Reverse;

use super::rows::{Rows, of};
use crate::comparison::{Finding, Role, Status};
use crate::config::Config;
use crate::metric::Metric;
use crate::names::Name;
use crate::summary::{Recorded, Subject};

/// A finding for every count that differs, and for every total.
pub fn count_findings(rows: &Rows, recorded: &Recorded, config: &Config) -> Vec<Finding> {
    let metrics = Metric::counts().filter(|&metric| recorded.has(metric));
    let mut findings = Vec::new();
    for metric in metrics {
        let judge = Judge {
            rows,
            config,
            metric,
            is_exact: recorded.is_exact(metric),
            is_patched: recorded.is_patched(),
        };
        for (subject, pair) in &rows.all {
            let values @ [base, new] = of(pair, metric);
            let is_shown = match subject {
                Subject::Program => base > 0 || new > 0,
                Subject::Edge { .. } => false,
                _ => base != new,
            };
            if is_shown {
                let mut finding = Finding::new(subject, metric, values, judge.status(subject, values));
                judge.explain(subject, &mut finding);
                findings.push(finding);
            }
        }
    }
    findings
}

/// A finding for every budget that the new side exceeds.
pub fn over_budget(rows: &Rows, config: &Config, is_gated: impl Fn(Metric) -> bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for metric in Metric::ALL.into_iter().filter(|&metric| is_gated(metric) && config.has_budget(metric)) {
        // A time budget is for the program's whole run, and for a method's self time.
        let program = (metric != Metric::SelfNs).then(|| (None, rows.total(metric)));
        let methods = rows.functions.iter().filter(|_| metric != Metric::TotalNs);
        for (method, values) in methods.map(|(name, pair)| (Some(name), of(pair, metric))).chain(program) {
            let budget = config.budget(method, metric);
            let estimated = method.filter(|method| metric.is_time() && rows.is_estimated(method));
            let margin = estimated.map_or(0, |method| rows.margins_ns(method)[1] as u64);
            if budget.is_some_and(|budget| values[1].saturating_sub(margin) > budget) {
                let subject = method.cloned().map_or(Subject::Program, Subject::Method);
                let finding = Finding::new(&subject, metric, values, Status::OverBudget);
                findings.push(Finding { budget, estimated: estimated.is_some(), ..finding });
            }
        }
    }
    findings
}

struct Judge<'a> {
    rows: &'a Rows,
    config: &'a Config,
    metric: Metric,
    is_exact: bool,
    is_patched: bool,
}

impl Judge<'_> {
    fn threshold(&self, subject: &Subject) -> f64 {
        let method = match subject {
            Subject::Method(name) | Subject::Site { function: name, .. } => Some(name),
            _ => None,
        };
        self.config.threshold(method, self.metric)
    }

    /// Whether `to` is above `from` by more than is allowed.
    fn exceeds(&self, from: u64, to: u64, threshold: f64) -> bool {
        let floor = if self.metric.is_bytes() { self.config.bytes_floor } else { 0 };
        let growth = to.saturating_sub(from);
        threshold.is_finite() && growth > floor && growth as f64 > from as f64 * threshold
    }

    fn status(&self, subject: &Subject, [base, new]: [u64; 2]) -> Status {
        let threshold = self.threshold(subject);
        // Splitting a function adds calls, and any edit changes which helpers of a standard library are called. So
        // those fail only if they matter to the total.
        let is_minor = matches!(subject, Subject::Method(name) if base == 0 || new == 0 || self.is_patched && name.is_standard_library());
        // What merely moved or was renamed leaves the sum that it is part of as it was.
        let [sum_base, sum_new] = match subject {
            Subject::Site { function, .. } => match of(&self.rows.functions[function], self.metric) {
                [0, _] | [_, 0] => self.rows.total(self.metric),
                sum => sum,
            },
            _ if is_minor || base == 0 || new == 0 => self.rows.total(self.metric),
            _ => [base, new],
        };
        let sum_threshold = if is_minor { threshold } else { 0.0 };
        let change = |from, to, sum_from, sum_to| {
            self.is_exact
                && self.exceeds(from, to, threshold)
                && self.exceeds(sum_from, sum_to, sum_threshold)
        };
        if base == new {
            Status::Unchanged
        } else if change(base, new, sum_base, sum_new) {
            Status::Regressed
        } else if change(new, base, sum_new, sum_base) {
            Status::Improved
        } else if base == 0 {
            Status::Appeared
        } else if new == 0 {
            Status::Vanished
        } else {
            Status::Changed
        }
    }

    /// Marks the finding as an effect if the growth of its callers accounts for most of it.
    fn explain(&self, subject: &Subject, finding: &mut Finding) {
        let (base, new) = (finding.base as f64, finding.new as f64);
        let expected = match subject {
            Subject::Method(name) => {
                finding.estimated = self.rows.is_estimated(name);
                finding.callers = self.rows.callers(name).filter(|c| c.base != c.new).collect();
                finding.callers.sort_by_key(|caller| Reverse(caller.base.abs_diff(caller.new)));
                self.expected_calls(name, base, new)
            }
            Subject::Site { function, .. } => base * self.rows.growth_of_calls(&function.name).unwrap_or(1.0),
            Subject::Exception(_) => match self.rows.total(Metric::Calls) {
                [0, _] => base,
                [calls_base, calls_new] => base * calls_new as f64 / calls_base as f64,
            },
            _ => return,
        };
        let unexplained = (new - expected) * (new - base).signum();
        // Throwing makes calls as well, so exceptions are an effect only if wholly explained.
        let share = if matches!(subject, Subject::Exception(_)) { 0.1 } else { 0.5 };
        let is_helper =
            matches!(subject, Subject::Method(name) if self.is_patched && name.is_standard_library());
        if unexplained < finding.weight * share || is_helper {
            finding.role = Role::Effect;
        } else {
            finding.weight = unexplained;
        }
    }

    /// How often a method would be called if each caller called it as often per call as before.
    fn expected_calls(&self, method: &Name, base: f64, new: f64) -> f64 {
        let (mut before, mut expected, mut from_new_callers) = (0.0, 0.0, 0.0);
        for caller in self.rows.callers(method).filter(|caller| caller.name != method.name) {
            before += caller.base as f64;
            match self.rows.growth_of_calls(&caller.name) {
                Some(growth) => expected += caller.base as f64 * growth,
                None => from_new_callers += caller.new as f64,
            }
        }
        // Scaling the whole count covers the calls that a method makes of itself.
        if before > 0.0 {
            base * (expected + from_new_callers) / before
        } else if from_new_callers > 0.0 {
            new
        } else {
            base
        }
    }
}
