//! Takes out of a difference in counts what chance or the compiler may have made.

use std::collections::{BTreeMap, BTreeSet};

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::harness::Part;
use crate::metric::Metric;
use crate::names::Name;
use crate::summary::{Subject, Summary};

/// The chance that any count which varies is taken to have changed.
const FALSE_ALARM_RISK: f64 = 1e-4;
/// Within so many standard errors, a difference is no reason even for doubt.
const USUAL_ERRORS: f64 = 4.0;
/// After so many runs in which nothing varied, a program is taken to be deterministic.
pub const RUNS_FOR_STEADY: u32 = 5;
/// Where some counts vary, the others are taken to be steady after so many runs of both sides.
pub const RUNS_FOR_VARYING: u32 = 10;
/// Until then, a race may move one of those by so many events, and the peak by this share.
const RACE_EVENTS: u64 = 32;
const RACE_PEAK: f64 = 0.25;

/// What a difference must pass to be left.
#[derive(Clone, Copy, PartialEq)]
pub enum Bar {
    /// It is not what these runs usually show.
    Doubt,
    Proof,
}

/// The base's summary, with the new value wherever the difference does not pass `bar`. Both have the same names.
pub fn levelled(base: &Summary, new: &Summary, bar: Bar, moved: &BTreeSet<Name>) -> Summary {
    let runs = [base.runs(), new.runs()];
    let [base_runs, new_runs] = runs.map(f64::from);
    let (freedom, varying) = (base_runs + new_runs - 2.0, base.deviations.len().max(new.deviations.len()));
    let errors = match StudentsT::new(0.0, 1.0, freedom) {
        Ok(student) if varying > 0 && bar == Bar::Proof => {
            -student.inverse_cdf(FALSE_ALARM_RISK / varying as f64)
        }
        _ => USUAL_ERRORS,
    };
    let is_unknown = new.part == Part::Tests && runs.iter().all(|&runs| runs < RUNS_FOR_STEADY);
    let may_race =
        bar == Bar::Proof && (varying > 0 || is_unknown) && runs.iter().any(|&runs| runs < RUNS_FOR_VARYING);

    let mut levelled = base.clone();
    for subject in base.values.keys().chain(new.values.keys().filter(|it| !base.values.contains_key(it))) {
        let (old, values) = (base.get(subject), new.get(subject));
        let distance = |metric| old[metric].abs_diff(values[metric]);
        for metric in Metric::counts().filter(|&metric| distance(metric) > 0) {
            let [base_squares, new_squares] =
                [base, new].map(|side| side.deviation(subject, metric).powi(2) * f64::from(side.repeats));
            let error =
                ((base_squares + new_squares) / freedom.max(1.0) * (1.0 / base_runs + 1.0 / new_runs)).sqrt();
            let is_small = match metric {
                Metric::PeakBytes => distance(metric) as f64 <= old[metric] as f64 * RACE_PEAK,
                Metric::AllocatedBytes | Metric::LiveBytes => {
                    (1..=RACE_EVENTS).contains(&distance(Metric::Allocations))
                }
                _ => distance(metric) <= RACE_EVENTS,
            };
            let is_excused = match subject {
                Subject::Edge { .. } => continue,
                Subject::Method(name) if bar == Bar::Proof && moved.contains(name) => true,
                _ if metric == Metric::LiveBytes && !(base.has_live && new.has_live) => true,
                // Means are rounded, which may part them by one.
                _ => error > 0.0 && distance(metric) as f64 <= errors * error + 1.0 || may_race && is_small,
            };
            if is_excused {
                levelled.values.entry(subject.clone()).or_default()[metric] = values[metric];
            }
        }
    }
    levelled
}

/// The functions of a patched program whose calls may have changed only by what the compiler inlined: those that one
/// side never calls, and those whose change comes from callers that one side lacks.
pub fn moved_by_inlining(sides: [&Summary; 2]) -> BTreeSet<Name> {
    let calls = |subject: &Subject| sides.map(|side| side.get(subject)[Metric::Calls]);
    let subjects = || sides.iter().flat_map(|side| side.values.keys());
    let mut one_sided = BTreeMap::<&Name, [u64; 2]>::new();
    for subject in subjects().collect::<BTreeSet<_>>() {
        if let (Subject::Edge { callee, .. }, [base, new]) = (subject, calls(subject))
            && base.min(new) == 0
        {
            let sums = one_sided.entry(callee).or_default();
            *sums = [sums[0].saturating_add(base), sums[1].saturating_add(new)];
        }
    }
    let has_callers = sides.iter().all(|side| side.has_callers());
    let is_moved = |name: &Name, [base, new]: [u64; 2]| {
        let by_lacking_callers = one_sided.get(name).map_or(0, |sums| sums[usize::from(new > base)]);
        // Estimated callers come and go with the samples, so then only a large change is believed.
        let is_estimated = sides.iter().any(|side| side.values.contains_key(&Subject::Error(name.clone())));
        let is_credible = has_callers && (!is_estimated || base.abs_diff(new) >= base.min(new));
        base != new && (base.min(new) == 0 || is_credible && by_lacking_callers > base.abs_diff(new) / 2)
    };
    let moved = subjects().filter_map(|subject| match subject {
        Subject::Method(name) if is_moved(name, calls(subject)) => Some(name.clone()),
        _ => None,
    });
    moved.collect()
}
