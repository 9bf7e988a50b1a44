//! Compares many paired runs of each side. `docs/verdicts.md` gives the method.

mod estimate;
mod measure;
mod roster;
#[cfg(test)]
mod tests;
mod timing;

use std::collections::BTreeMap;
use std::time::Duration;

use estimate::MIN_PAIRS;
use measure::{Judgement, Measure};
use roster::{Roster, event_cost_bound_ns};
use timing::Timing;

use crate::Error;
use crate::comparison::{Comparison, Effort, Finding, Kind, Role, Status};
use crate::config::Config;
use crate::diff::{Counts, RUNS_FOR_STEADY, RUNS_FOR_VARYING, warnings};
use crate::metric::Metric;
use crate::names::{Name, Text};
use crate::profile::Profile;
use crate::summary::{Runs, Subject};

/// A time that is too small to matter, for a whole run and for one iteration of a benchmark.
const RUN_GRAIN_NS: f64 = 1000.0;
const ITERATION_GRAIN_NS: f64 = 0.005;
/// For a first idea of how much counts vary.
const FEWEST_RUNS: u32 = 3;

/// One run of each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// Under the tracer, for the counts. Unless there are sampled rounds, it gives each method's time too.
    Traced,
    /// With samples alone, for each method's time and the whole program's.
    Sampled,
    /// Without the tracer, for the whole program's time.
    Plain,
}

/// Where the times of a comparison come from.
#[derive(Clone, Copy)]
pub enum Times<'a> {
    /// Only counts are judged.
    None,
    /// From the traced and the plain rounds.
    Traced {
        /// What one enter or leave was measured to cost.
        event_cost_ns: f64,
    },
    /// From sampled rounds.
    Sampled {
        /// A first pair of such runs, which says what functions there are.
        warm_up: &'a [Profile; 2],
        /// Whether each run comes with the time of one iteration of a benchmark.
        is_of_iterations: bool,
    },
}

/// How far the counts have been judged.
#[derive(Clone, Copy, PartialEq)]
enum CountsAre {
    Unseen,
    /// They differ, and have been the same in each run of a side so far.
    Suspect,
    /// They differ and vary, so it takes more runs to tell.
    Open,
    Passed,
    Failed,
}

/// A comparison in progress. It says what to run, and its caller runs it.
pub struct Bench<'a> {
    config: &'a Config,
    roster: Roster,
    newcomers: BTreeMap<usize, (Text, u64)>,
    /// The round that gives the methods' times.
    timed_round: Option<Round>,
    has_self_times: bool,
    effort: Effort,
    timing: Timing,
    runs: [Runs; 2],
    counts_are: CountsAre,
    warnings: Vec<String>,
}

impl<'a> Bench<'a> {
    /// Starts from traced warm-up runs of the base and the new side.
    pub fn new(warm_up: &[Profile; 2], times: Times<'_>, config: &'a Config) -> Result<Self, Error> {
        let [base, new] = warm_up.each_ref().map(Profile::summary);
        base.check_alike(new)?;
        let counts = Counts::new(base, new, &base.renames_to(new), config);
        let (timed_round, timed, event_cost_ns, grain_ns) = match times {
            Times::None => (None, warm_up, 0.0, RUN_GRAIN_NS),
            Times::Traced { event_cost_ns } => (Some(Round::Traced), warm_up, event_cost_ns, RUN_GRAIN_NS),
            Times::Sampled { warm_up, is_of_iterations } => (
                Some(Round::Sampled),
                warm_up,
                0.0,
                if is_of_iterations { ITERATION_GRAIN_NS } else { RUN_GRAIN_NS },
            ),
        };
        // One that a side never calls is its caller's in any case, unless samples show where it was inlined.
        let mut moved = counts.moved.clone();
        moved.retain(|name| {
            counts.rows.functions.get(name).is_some_and(|pair| pair.iter().all(|it| it[Metric::Calls] > 0))
        });
        let roster = Roster::new(&[warm_up, timed], &moved, config);
        let measure = |method: Option<&Name>| {
            Measure::new(
                config.threshold(method, Metric::SelfNs),
                config.budget(method, Metric::SelfNs),
                grain_ns,
            )
        };
        let methods = roster.names.iter().map(|name| measure(Some(name))).collect();

        let (mut warnings, has_self_times) = (warnings(base, new, config), timed[1].summary.has_times);
        if timed_round.is_some() && !has_self_times {
            warnings.push("methods are not timed; add --calls to learn which got slower".into());
        }
        let is_unchecked = |name: &Name| {
            config.budget(Some(name), Metric::SelfNs).is_some() && roster.names.binary_search(name).is_err()
        };
        for name in new.names().into_iter().filter(is_unchecked) {
            warnings.push(format!(
                "the time budget of `{}` is not checked: it is not timed on both sides",
                name.name
            ));
        }
        warnings.extend(counts.rows.unpatched_warning());
        // Estimates are without the tracer's time already.
        let is_estimated =
            timed_round.is_some() && (timed[1].summary.recorded.is_sampled() || new.recorded.is_adaptive());
        let event_cost_ns = if is_estimated {
            0.0
        } else {
            warm_up.iter().map(event_cost_bound_ns).fold(event_cost_ns, f64::min)
        };
        let time_floor = config.time_floor(is_estimated);
        let mut bench = Self {
            config,
            newcomers: roster.newcomers(&timed[1]),
            timed_round,
            has_self_times,
            effort: Effort {
                traced_pairs: 0,
                plain_pairs: 0,
                sampled_pairs: 0,
                event_cost_ns,
                sampled_floor: is_estimated.then_some(time_floor),
            },
            timing: Timing::new(measure(None), methods, time_floor),
            roster,
            runs: Default::default(),
            counts_are: CountsAre::Unseen,
            warnings,
        };
        // A first run may do more than later ones, so it counts only if it shows nothing.
        if timed_round != Some(Round::Traced) && !counts.has(calls_for_more_runs) {
            bench.add_traced(warm_up)?;
        }
        Ok(bench)
    }

    /// What to run next, or `None` once the answer is known.
    pub fn next_round(&self) -> Option<Round> {
        match (self.counts_are, self.timed_round, self.timing.next_round()) {
            (CountsAre::Failed, ..) => None,
            (CountsAre::Passed, Some(Round::Sampled), round) => round.map(|_| Round::Sampled),
            (CountsAre::Passed | CountsAre::Open, Some(Round::Traced), Some(round)) => Some(round),
            (CountsAre::Passed, ..) => None,
            _ => Some(Round::Traced),
        }
    }

    /// Whether the next round is to be run whatever the budget, since steady counts always get a verdict.
    pub fn needs_more(&self) -> bool {
        matches!(self.counts_are, CountsAre::Unseen | CountsAre::Suspect)
    }

    /// How many rounds it has been given.
    pub fn pairs(&self) -> usize {
        self.effort.traced_pairs + self.effort.sampled_pairs + self.effort.plain_pairs
    }

    /// How many of those have given the methods' times.
    pub fn timed_pairs(&self) -> usize {
        self.timing.pairs(Round::Traced)
    }

    /// Takes the wall times of the base and the new side.
    pub fn add_plain(&mut self, times: [Duration; 2]) {
        self.effort.plain_pairs += 1;
        self.timing.add_plain(times.map(|time| time.as_nanos() as f64));
    }

    /// Takes the traces of the base and the new side.
    pub fn add_traced(&mut self, pair @ [base, new]: &[Profile; 2]) -> Result<(), Error> {
        base.summary.check_alike(&new.summary)?;
        self.runs.iter_mut().zip(pair).try_for_each(|(runs, run)| runs.add(&run.summary))?;
        self.effort.traced_pairs += 1;
        if self.timed_round == Some(Round::Traced) {
            let run = |profile, is_base| self.roster.run(profile, is_base, self.effort.event_cost_ns);
            self.timing.add_traced([run(base, true), run(new, false)]);
        }
        if self.counts_are != CountsAre::Passed || self.runs[0].count() <= RUNS_FOR_VARYING {
            self.counts_are = self.judge_counts().1;
        }
        Ok(())
    }

    /// Takes traces of samples, and perhaps the time that one iteration took in each.
    pub fn add_sampled(
        &mut self,
        [base, new]: &[Profile; 2],
        iterations_ns: Option<[f64; 2]>,
    ) -> Result<(), Error> {
        base.summary.check_alike(&new.summary)?;
        let mut runs = [self.roster.run(base, true, 0.0), self.roster.run(new, false, 0.0)];
        runs.iter_mut().zip(iterations_ns.into_iter().flatten()).for_each(|(run, ns)| run.scale_to(ns));
        self.effort.sampled_pairs += 1;
        self.timing.add_plain(runs.each_ref().map(|run| run.duration_ns));
        self.timing.add_traced(runs);
        Ok(())
    }

    fn judge_counts(&self) -> (Counts, CountsAre) {
        let [base, new] = self.runs.each_ref().map(Runs::summary);
        let (counts, runs) =
            (Counts::new(&base, &new, &self.roster.renames, self.config), self.runs[0].count());
        let varies = counts.warning.is_some();
        // With few runs, chance excuses a difference that more would prove. But sampled rounds need the time.
        let enough = if self.timed_round == Some(Round::Sampled) { FEWEST_RUNS } else { RUNS_FOR_VARYING };
        let differs = counts.has(calls_for_more_runs) || varies && runs < enough;
        let state = match () {
            _ if !differs => CountsAre::Passed,
            _ if !varies && runs < RUNS_FOR_STEADY => CountsAre::Suspect,
            _ if varies && runs < RUNS_FOR_VARYING => CountsAre::Open,
            _ if counts.has(Status::fails) => CountsAre::Failed,
            _ => CountsAre::Passed,
        };
        (counts, state)
    }

    /// The verdict on what has been run.
    pub fn finish(mut self) -> Comparison {
        self.timing.finish();
        let (Counts { mut findings, warning, .. }, counts_are) = self.judge_counts();
        let is_open = !matches!(counts_are, CountsAre::Passed | CountsAre::Failed);
        for finding in findings.iter_mut().filter(|_| is_open && self.runs[0].count() < RUNS_FOR_STEADY) {
            finding.status = match finding.status {
                Status::Regressed | Status::OverBudget => Status::Undecided,
                Status::Improved => Status::Changed,
                Status::Unchanged if finding.base != finding.new => Status::Undecided,
                status => status,
            };
        }
        let counts_are_settled = !is_open && !findings.iter().any(|it| it.status == Status::Undecided);
        self.warnings.extend(warning);
        let mut times = self.program_findings();
        times.extend(self.method_findings(&findings));
        let has_looked = self.timed_round.is_none()
            || self.timing.program_look.is_some() && self.timing.methods_look.is_some();
        // A program that is faster as a whole has improved, even with a method in doubt.
        let is_faster = times.iter().any(|time| time.role == Role::Total && time.status == Status::Improved);
        let is_in_doubt =
            |time: &Finding| time.status == Status::Undecided && (!is_faster || time.budget.is_some());
        let is_decided = has_looked && counts_are_settled && !times.iter().any(is_in_doubt);
        if !has_looked && counts_are != CountsAre::Failed {
            let warning = format!("the budget did not allow the {MIN_PAIRS} pairs of runs that times need");
            self.warnings.push(warning);
        }
        findings.extend(times);
        for finding in findings.iter_mut().filter(|finding| finding.kind == Kind::Method) {
            finding.estimated |= finding.metric.is_time() && self.effort.sampled_floor.is_some();
        }
        let doubt =
            (!is_decided).then_some("no regression was shown, and none is ruled out; try a larger --budget");
        Comparison { effort: Some(self.effort), ..Comparison::new(findings, self.warnings, doubt) }
    }

    fn program_findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(look) = &self.timing.program_look {
            let budget = self.config.budget(None, Metric::TotalNs);
            findings.extend(time_findings(&Subject::Program, Metric::TotalNs, look, budget));
        }
        if let Some(look) = self.timing.methods_look.as_ref().filter(|_| self.has_self_times) {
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

fn calls_for_more_runs(status: Status) -> bool {
    status.fails() || matches!(status, Status::Undecided | Status::Improved)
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
