//! Judges one time: a method's, the sum of all methods', or the whole program's.

use super::estimate::{Estimate, LogPair, chance_of_order, lower_quartile, median};
use crate::comparison::Status;

/// The one-sided chance of error of the plain 99% interval, which sizes an effect.
const SIZING_RISK: f64 = 0.005;
/// No change below so many grains fails: two copies of one file can differ by as much.
const MIN_CHANGE: f64 = 100.0;
/// An event costs anything from nothing to this many times what was measured, by the code around it.
const DEAREST_EVENT: f64 = 4.5;
/// The share by which the hooks' cost may vary between builds, with the alignment of code.
const TRACER_VARIATION: f64 = 0.1;
/// At least this share of a measured time is taken to be the method's own.
const MIN_OWN_SHARE: f64 = 0.1;

/// A time from one run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub ns: f64,
    /// The part of it that is put down to the tracer.
    pub tracer_ns: f64,
    /// Its standard error, if it is estimated from samples.
    pub error_ns: f64,
}

impl Sample {
    pub fn add(&mut self, other: Self) {
        self.ns += other.ns;
        self.tracer_ns += other.tracer_ns;
        self.error_ns = self.error_ns.hypot(other.error_ns);
    }

    pub fn own_ns(&self) -> f64 {
        (self.ns - self.tracer_ns).max(self.ns * MIN_OWN_SHARE)
    }
}

#[derive(Clone, Debug)]
pub struct Measure {
    pub threshold: f64,
    pub budget: Option<u64>,
    /// A time too small to matter. It is added to each, so that one of zero has a logarithm.
    pub grain_ns: f64,
    pub pairs: Vec<[Sample; 2]>,
}

/// A measure's part of the chance of a false alarm.
#[derive(Clone, Copy)]
pub struct Risk {
    pub in_all: f64,
    pub each_look: f64,
    /// The chance, at this look, of clearing it if it is right at its threshold.
    pub clearing: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Judgement {
    /// `Regressed`, `Improved`, `Unchanged` or `Undecided`.
    pub status: Status,
    /// `OverBudget`, `Unchanged` or `Undecided`.
    pub budget_status: Status,
    /// Whether more pairs could change either.
    pub is_open: bool,
    pub base_ns: f64,
    pub new_ns: f64,
    /// The corrected interval of the change, as fractions of `base_ns`.
    pub interval: [f64; 2],
}

impl Measure {
    pub fn new(threshold: f64, budget: Option<u64>, grain_ns: f64) -> Self {
        Self { threshold, budget, grain_ns, pairs: Vec::new() }
    }

    fn raised(&self, pair: [Sample; 2]) -> [f64; 2] {
        // Without the error, one sample against none would be an enormous ratio.
        pair.map(|side| side.ns + self.grain_ns + pair[0].error_ns.max(pair[1].error_ns))
    }

    pub fn logarithms(&self) -> Vec<LogPair> {
        self.pairs.iter().map(|&pair| self.raised(pair).map(f64::ln)).collect()
    }

    /// Its size, alike for both sides.
    pub fn typical_ns(&self) -> f64 {
        median(self.pairs.iter().map(|[base, new]| (base.own_ns() + new.own_ns()) / 2.0))
    }

    /// `drift` is how slow the machine was in each run, going by the other methods.
    pub fn judge(&self, risk: Risk, floor_ns: f64, drift: Option<&[LogPair]>) -> Judgement {
        let typical = |of: &dyn Fn([Sample; 2]) -> f64| lower_quartile(self.pairs.iter().copied().map(of));
        let scale_ns = typical(&|pair| self.raised(pair)[0]);
        let base_ns = typical(&|[base, _]| base.own_ns()).max(self.grain_ns / 1000.0);
        let added_ns = median(self.pairs.iter().map(|[base, new]| new.tracer_ns - base.tracer_ns));
        // Each claim must hold whatever an event costs, so each takes the cost that is worst for it.
        let [dearest_added_ns, dearest_removed_ns] =
            [added_ns, -added_ns].map(|ns| ns.max(0.0) * DEAREST_EVENT);
        let least_own_ns =
            typical(&|[base, _]| Sample { tracer_ns: base.tracer_ns * DEAREST_EVENT, ..base }.own_ns());
        let allowed_for = |ns: f64| (ns * self.threshold).max(floor_ns).max(self.grain_ns * MIN_CHANGE);
        let variation_ns = typical(&|[base, new]| base.tracer_ns.min(new.tracer_ns) * TRACER_VARIATION);
        let proven_ns = allowed_for(typical(&|[base, _]| base.ns)).max(variation_ns);
        let logarithm = |change_ns: f64| (change_ns / scale_ns).max(-0.99).ln_1p();
        let allowed =
            [-logarithm(-dearest_removed_ns) + logarithm(proven_ns), logarithm(proven_ns + dearest_added_ns)];
        let cleared = logarithm(allowed_for(least_own_ns) - dearest_removed_ns);

        let times = self.logarithms();
        let raw = Estimate::new(&times);
        let steadied = drift.map(|drift| {
            let steady = |(pair, drift): (&LogPair, &LogPair)| [pair[0] - drift[0], pair[1] - drift[1]];
            let times: Vec<_> = times.iter().zip(drift).map(steady).collect();
            (Estimate::new(&times), times, Estimate::new(drift))
        });
        let views = if steadied.is_some() { 2.0 } else { 1.0 };
        let (risk_in_all, clearing, risk) =
            (risk.in_all / views, risk.clearing / views, risk.each_look / views);
        // The estimate that shows `side` to be the slower, if there is one.
        let proof = |side: usize| {
            let (sign, allowed) = (if side == 1 { 1.0 } else { -1.0 }, allowed[side]);
            let shows = |estimate: Estimate, times: &[LogPair]| {
                let estimate = estimate.times(sign);
                estimate.is_above(allowed, SIZING_RISK)
                    && estimate.is_above(0.0, risk)
                    && chance_of_order(times, side) <= risk_in_all
            };
            if shows(raw, &times) {
                return Some(raw);
            }
            // Against the other methods, one looks slower when they all get faster. So that view
            // counts only where the clock agrees.
            let clock = raw.times(sign);
            let clock_agrees = clock.center > allowed && clock.is_above(0.0, SIZING_RISK);
            let (estimate, times, _) = steadied.as_ref()?;
            (clock_agrees && shows(*estimate, times)).then_some(*estimate)
        };
        let is_within = |estimate: &Estimate| estimate.is_below(cleared, clearing);
        let is_cleared = is_within(&raw)
            || raw.center < cleared
                && steadied.as_ref().is_some_and(|(own, _, drift)| is_within(own) && is_within(drift));
        let (status, estimate) = match (proof(1), proof(0)) {
            (Some(estimate), _) => (Status::Regressed, estimate),
            (_, Some(estimate)) => (Status::Improved, estimate),
            _ if is_cleared => (Status::Unchanged, raw),
            _ => (Status::Undecided, raw),
        };
        let may_have_improved = status == Status::Unchanged && raw.center < -allowed[0];
        let budget_status = self.judge_budget(risk, clearing);
        let fraction =
            |change: f64| ((change.exp_m1() * scale_ns - added_ns) / base_ns).clamp(-1.0, f64::MAX);
        let margin = estimate.margin(risk);
        // Both values are set by the slower side, where an error in the ratio matters least.
        let implied_scale_ns = typical(&|pair| self.raised(pair)[1]) / estimate.center.exp();
        let shown_base_ns =
            if estimate.center > 0.0 { base_ns * implied_scale_ns / scale_ns } else { base_ns };
        Judgement {
            status,
            budget_status,
            is_open: status == Status::Undecided || budget_status == Status::Undecided || may_have_improved,
            base_ns: shown_base_ns,
            new_ns: shown_base_ns * (1.0 + fraction(estimate.center)),
            interval: [estimate.center - margin, estimate.center + margin].map(fraction),
        }
    }

    fn judge_budget(&self, risk: f64, clearing: f64) -> Status {
        let Some(budget) = self.budget else { return Status::Unchanged };
        let against_budget = |event_cost: f64| {
            let own_ns = |new: Sample| Sample { tracer_ns: new.tracer_ns * event_cost, ..new }.own_ns();
            let over = |&[_, new]: &[Sample; 2]| {
                ((own_ns(new) + self.grain_ns) / (budget as f64 + self.grain_ns)).ln()
            };
            Estimate::trimmed(self.pairs.iter().map(over).collect())
        };
        if against_budget(DEAREST_EVENT).is_above(0.0, risk) {
            Status::OverBudget
        } else if against_budget(0.0).is_below(0.0, clearing) {
            Status::Unchanged
        } else {
            Status::Undecided
        }
    }
}
