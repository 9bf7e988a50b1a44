//! Compares many paired runs of each side. `docs/regressions.md` gives the method.

mod estimate;
mod measure;
mod ranges;
mod roster;
#[cfg(test)]
mod tests;
mod timing;

use std::collections::BTreeMap;
use std::time::Duration;

use estimate::MIN_PAIRS;
use measure::{Judgement, Measure};
use ranges::{RUNS_FOR_RANGES, Ranges};
use roster::{Roster, event_cost_bound_ns};
use timing::Timing;

use crate::Error;
use crate::comparison::{Comparison, Effort, Finding, Kind, Role, Status};
use crate::config::Config;
use crate::diff::{Rows, count_findings, over_budget, warnings};
use crate::metric::Metric;
use crate::names::{Name, Text};
use crate::profile::Profile;
use crate::renames::Renames;
use crate::summary::{Recorded, Subject};

/// One run of each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// Under the tracer, for each method's time and the counts.
    Traced,
    /// Without it, for the whole program's time.
    Plain,
}

/// A comparison in progress. It says what to run, and its caller runs it.
pub struct Bench<'a> {
    config: &'a Config,
    recorded: Recorded,
    roster: Roster,
    newcomers: BTreeMap<usize, (Text, u64)>,
    event_cost_ns: f64,
    timing: Timing,
    counts: [Ranges; 2],
    counts_fail: bool,
    warnings: Vec<String>,
}

impl<'a> Bench<'a> {
    /// Starts from the warm-up runs of the base and the new side, and the measured cost of an event.
    pub fn new([base, new]: &[Profile; 2], config: &'a Config, event_cost_ns: f64) -> Result<Self, Error> {
        let recorded = new.summary.recorded.clone();
        base.summary.recorded.check_same(&recorded)?;
        let roster = Roster::new(base, new, config);
        let measure = |method: Option<&Name>| {
            Measure::new(config.threshold(method, Metric::SelfNs), config.budget(method, Metric::SelfNs))
        };
        let methods = roster.names.iter().map(|name| measure(Some(name))).collect();
        let mut warnings = warnings(&base.summary, &new.summary, config);
        if !new.summary.has_times {
            warnings.push("methods are not timed; add --calls to learn which got slower".into());
        }
        let is_unchecked = |name: &Name| {
            config.budget(Some(name), Metric::SelfNs).is_some() && roster.names.binary_search(name).is_err()
        };
        for name in new.summary.names().into_iter().filter(is_unchecked) {
            warnings.push(format!(
                "the time budget of `{}` is not checked: it is not timed on both sides",
                name.name
            ));
        }
        warnings.extend(Rows::new(&base.summary, &new.summary, &roster.renames, config).unpatched_warning());
        // Adaptive times are without the tracer's already.
        let event_cost_ns = if recorded.is_adaptive() { 0.0 } else { event_cost_ns };
        Ok(Self {
            config,
            recorded,
            newcomers: roster.newcomers(new),
            roster,
            event_cost_ns: event_cost_ns.min(event_cost_bound_ns(base)).min(event_cost_bound_ns(new)),
            timing: Timing::new(measure(None), methods, config.time_floor),
            counts: Default::default(),
            counts_fail: false,
            warnings,
        })
    }

    /// What to run next, or `None` once the answer is known.
    pub fn next_round(&self) -> Option<Round> {
        let pairs = self.pairs(Round::Traced);
        match self.timing.next_round() {
            _ if self.counts_fail => None,
            None if pairs < RUNS_FOR_RANGES => Some(Round::Traced),
            round => round,
        }
    }

    /// How many rounds of this kind it has been given.
    pub fn pairs(&self, round: Round) -> usize {
        self.timing.pairs(round)
    }

    /// Takes the wall times of the base and the new side.
    pub fn add_plain(&mut self, times: [Duration; 2]) {
        self.timing.add_plain(times.map(|time| time.as_nanos() as f64));
    }

    /// Takes the traces of the base and the new side.
    pub fn add_traced(&mut self, [base, new]: &[Profile; 2]) -> Result<(), Error> {
        self.recorded.check_same(&base.summary.recorded)?;
        self.recorded.check_same(&new.summary.recorded)?;
        self.counts[0].add(&base.summary, &self.roster.renames);
        self.counts[1].add(&new.summary, &Renames::default());
        let run = |profile, is_base| self.roster.run(profile, is_base, self.event_cost_ns);
        self.timing.add_traced([run(base, true), run(new, false)]);
        if self.pairs(Round::Traced) == RUNS_FOR_RANGES {
            self.counts_fail = self.judge_counts().0.iter().any(|finding| finding.status.fails());
        }
        Ok(())
    }

    /// The findings, and whether they are all that there is to find.
    fn judge_counts(&self) -> (Vec<Finding>, bool) {
        let ([base, new], has_doubt) = Ranges::nearest(&self.counts[0], &self.counts[1]);
        let rows = Rows::new(&base, &new, &Renames::default(), self.config);
        let mut findings = count_findings(&rows, &self.recorded, self.config);
        findings.extend(over_budget(&rows, self.config, |metric| self.recorded.is_exact(metric)));
        (findings, !has_doubt)
    }

    /// The verdict on what has been run.
    pub fn finish(mut self) -> Comparison {
        self.timing.finish();
        let (mut findings, counts_are_settled) = self.judge_counts();
        let mut times = self.program_findings();
        times.extend(self.method_findings(&findings));
        let has_looked = self.timing.program_look.is_some() && self.timing.methods_look.is_some();
        // A program that is faster as a whole has improved, even with a method in doubt.
        let is_faster = times.iter().any(|time| time.role == Role::Total && time.status == Status::Improved);
        let is_in_doubt =
            |time: &Finding| time.status == Status::Undecided && (!is_faster || time.budget.is_some());
        let is_decided = has_looked && counts_are_settled && !times.iter().any(is_in_doubt);
        if !has_looked {
            let warning = format!("the budget did not allow the {MIN_PAIRS} pairs of runs that times need");
            self.warnings.push(warning);
        }
        findings.extend(times);
        for finding in findings.iter_mut().filter(|finding| finding.kind == Kind::Method) {
            finding.estimated = self.recorded.is_adaptive();
        }
        let effort = Effort {
            traced_pairs: self.pairs(Round::Traced),
            plain_pairs: self.pairs(Round::Plain),
            event_cost_ns: self.event_cost_ns,
            is_adaptive: self.recorded.is_adaptive(),
        };
        Comparison { effort: Some(effort), ..Comparison::new(findings, self.warnings, is_decided) }
    }

    fn program_findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(look) = &self.timing.program_look {
            let budget = self.config.budget(None, Metric::TotalNs);
            findings.extend(time_findings(&Subject::Program, Metric::TotalNs, look, budget));
        }
        if let Some(look) = self.timing.methods_look.as_ref().filter(|_| self.recorded.has(Metric::SelfNs)) {
            findings.extend(time_findings(&Subject::Program, Metric::SelfNs, &look.all, None));
        }
        findings
    }

    fn method_findings(&self, counts: &[Finding]) -> Vec<Finding> {
        let calls = counts.iter().filter(|count| count.metric == Metric::Calls && count.base > 0);
        let calls: BTreeMap<_, _> = calls.map(|count| ((&count.name, &count.image), count)).collect();
        let looks = self.timing.methods_look.iter().flat_map(|look| &look.methods);
        let mut findings = Vec::new();
        for (index, (name, look)) in self.roster.names.iter().zip(looks).enumerate() {
            let growth_ns = look.new_ns - look.base_ns;
            let is_explained = calls.get(&(&name.name, &name.image)).is_some_and(|calls| {
                (calls.new as f64 / calls.base as f64 - 1.0) * look.base_ns / growth_ns > 0.5
            });
            let newcomer = self.newcomers.get(&index).filter(|(_, ns)| *ns as f64 > growth_ns.abs() / 4.0);
            let budget = self.config.budget(Some(name), Metric::SelfNs);
            for finding in time_findings(&Subject::Method(name.clone()), Metric::SelfNs, look, budget) {
                findings.push(Finding {
                    role: if is_explained { Role::Effect } else { Role::Cause },
                    includes: newcomer.map(|(name, _)| name.clone()),
                    ..finding
                });
            }
        }
        findings
    }
}

/// The change in a time, then how it stands to its budget.
fn time_findings(subject: &Subject, metric: Metric, look: &Judgement, budget: Option<u64>) -> Vec<Finding> {
    let values = [look.base_ns, look.new_ns].map(|ns| ns.round() as u64);
    let mut change =
        Finding { interval: Some(look.interval), ..Finding::new(subject, metric, values, look.status) };
    if look.status == Status::Undecided {
        change.weight = look.new_ns - look.base_ns;
    }
    let against_budget =
        budget.map(|_| Finding { budget, ..Finding::new(subject, metric, values, look.budget_status) });
    [change].into_iter().chain(against_budget).collect()
}
