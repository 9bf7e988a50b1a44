//! Seeded trials on a simulated machine, so that nothing here depends on real time.

use fastrand::Rng;
use ringtrace_trace::options::Options;

use super::*;
use crate::comparison::Verdict;
use crate::names::WHOLE_PROGRAM;
use crate::profile::Node;
use crate::summary::{Recorded, Summary};

const MS: f64 = 1e6;
const EVENT_NS: f64 = 13.0;

/// A method that `main` calls.
#[derive(Clone)]
struct Work {
    name: String,
    calls: u64,
    ns: f64,
}

fn program(methods: usize, total_ns: f64) -> Vec<Work> {
    (0..methods).map(|i| Work { name: format!("m{i}"), calls: 100, ns: total_ns / methods as f64 }).collect()
}

fn scaled(work: &[Work], factor: impl Fn(usize) -> f64) -> Vec<Work> {
    work.iter().enumerate().map(|(i, work)| Work { ns: work.ns * factor(i), ..work.clone() }).collect()
}

/// A shared machine: its speed wanders, a neighbour comes and goes that costs a third, and the
/// scheduler takes slices of 3 ms.
struct Machine {
    rng: Rng,
    wander: f64,
    has_neighbour: bool,
    slices_per_ns: f64,
}

impl Machine {
    fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            wander: 0.0,
            has_neighbour: false,
            slices_per_ns: 1.0 / (15.0 * MS),
        }
    }

    fn noise(&mut self, deviation: f64) -> f64 {
        (self.rng.f64() + self.rng.f64() + self.rng.f64() - 1.5) * 2.0 * deviation
    }

    fn times(&mut self, work: &[Work], event_ns: f64) -> Vec<f64> {
        self.wander = 0.9 * self.wander + self.noise(0.03);
        self.has_neighbour ^= self.rng.f64() < 0.15;
        let speed = self.wander.exp() * if self.has_neighbour { 1.33 } else { 1.0 };
        let time = |work: &Work| {
            let ns = (work.ns + work.calls as f64 * event_ns) * speed * self.noise(0.02).exp();
            ns + if self.rng.f64() < ns * self.slices_per_ns { 3.0 * MS } else { 0.0 }
        };
        work.iter().map(time).collect()
    }

    fn trace(&mut self, work: &[Work]) -> Profile {
        let times = self.times(work, EVENT_NS);
        let calls: u64 = work.iter().map(|work| work.calls).sum();
        let recorded = Recorded::new(&Options::default());
        let mut profile = Profile::from(Summary { recorded, has_times: true, ..Summary::default() });
        profile.summary.add(Subject::Program, &[(Metric::TotalNs, times.iter().sum::<f64>() as u64)]);
        let methods = work.iter().zip(times).map(|(work, ns)| (&*work.name, Some(0), work.calls, ns));
        for (name, parent, calls, ns) in
            [("main", None, 1, calls as f64 * EVENT_NS)].into_iter().chain(methods)
        {
            let method = profile.methods.len() as u32;
            profile.nodes.push(Node { parent, method, calls, self_ns: ns as u64 });
            profile.methods.push(Name::new(name, ""));
            profile.summary.add(Subject::Method(Name::new(name, "")), &[(Metric::Calls, calls)]);
        }
        profile
    }

    /// Runs both sides in random order.
    fn pair<T>(&mut self, sides: [&[Work]; 2], run: impl Fn(&mut Self, &[Work]) -> T) -> [T; 2] {
        let first = self.rng.usize(..2);
        let mut results = [first, 1 - first].map(|side| run(self, sides[side]));
        results.rotate_left(first);
        results
    }
}

fn trial(seed: u64, sides: [&[Work]; 2], config: &str, rounds: usize) -> Comparison {
    trial_on(Machine::new(seed), sides, config, rounds)
}

fn trial_on(mut machine: Machine, sides: [&[Work]; 2], config: &str, rounds: usize) -> Comparison {
    let config = Config::parse(config).unwrap();
    let mut bench =
        Bench::new(&machine.pair(sides, Machine::trace), Times::Traced { event_cost_ns: EVENT_NS }, &config)
            .unwrap();
    let plain = |machine: &mut Machine, work: &[Work]| {
        Duration::from_nanos(machine.times(work, 0.0).iter().sum::<f64>() as u64)
    };
    for _ in 0..rounds {
        match bench.next_round() {
            Some(Round::Traced) => bench.add_traced(&machine.pair(sides, Machine::trace)).unwrap(),
            Some(Round::Plain) => bench.add_plain(machine.pair(sides, plain)),
            _ => break,
        }
    }
    bench.finish()
}

/// In how many of so many trials `holds`. 200 rounds is what 20 seconds allow a 40 ms program.
fn count(trials: u64, sides: [&[Work]; 2], holds: impl Fn(&Comparison) -> bool) -> usize {
    (0..trials).filter(|&seed| holds(&trial(seed, sides, "", 200))).count()
}

fn regressed(comparison: &Comparison) -> bool {
    comparison.verdict == Verdict::Regressed
}

#[test]
fn one_build_with_200_methods_raises_no_alarm() {
    let work = program(200, 40.0 * MS);
    let alarms = (0..100).filter(|&seed| regressed(&trial(seed, [&work, &work], "", 40))).count();
    assert!(alarms <= 1, "{alarms}");
}

#[test]
fn the_corrections_alone_hold_false_alarms_to_one_in_100() {
    let config = "[thresholds]\ntime = 0\ntime-floor = 0";
    // A time slice is a large step for the methods of the first, and a ripple for the second's.
    for work in [program(6, 40.0 * MS), program(6, 400.0 * MS)] {
        let alarms = (0..200).filter(|&seed| regressed(&trial(seed, [&work, &work], config, 72))).count();
        assert!(alarms <= 2, "{alarms}");
    }
}

#[test]
fn with_a_core_to_itself_one_build_is_mostly_called_unchanged() {
    let work = program(6, 40.0 * MS);
    let verdict = |seed| {
        trial_on(Machine { slices_per_ns: 0.0, ..Machine::new(seed) }, [&work, &work], "", 200).verdict
    };
    let unchanged = (0..40).filter(|&seed| verdict(seed) == Verdict::Unchanged).count();
    assert!(unchanged >= 32, "{unchanged}");
}

#[test]
fn one_slower_method_of_six_is_named_first_and_sized() {
    let base = program(6, 40.0 * MS);
    let new = scaled(&base, |i| if i == 3 { 1.15 } else { 1.0 });
    let found = count(100, [&base, &new], |comparison| {
        regressed(comparison) && {
            let first = &comparison.findings[0];
            &*first.name == "m3" && first.interval.is_some_and(|[low, high]| low < 0.15 && 0.15 < high)
        }
    });
    assert!(found >= 95, "{found}");
}

#[test]
fn a_slowdown_of_every_method_is_not_taken_for_drift() {
    for (methods, trials) in [(6, 100), (200, 10)] {
        let base = program(methods, 40.0 * MS);
        let found = count(trials, [&base, &scaled(&base, |_| 1.15)], regressed);
        assert!(found as u64 * 100 >= trials * 95, "{found} of {trials}");
    }
}

#[test]
fn a_method_is_not_blamed_because_the_others_got_faster() {
    let base = program(6, 40.0 * MS);
    let new = scaled(&base, |i| if i == 0 { 1.0 } else { 0.8 });
    let improved = count(100, [&base, &new], |comparison| comparison.verdict == Verdict::Improved);
    assert!(improved >= 98, "{improved}");
}

#[test]
fn a_slowdown_within_the_threshold_passes() {
    let base = program(6, 40.0 * MS);
    let alarms = count(50, [&base, &scaled(&base, |_| 1.02)], regressed);
    assert!(alarms <= 1, "{alarms}");
}

#[test]
fn too_few_runs_are_inconclusive() {
    let base = program(6, 40.0 * MS);
    let new = scaled(&base, |_| 1.06);
    for rounds in [1, 3, 9] {
        assert_eq!(trial(1, [&base, &new], "", rounds).verdict, Verdict::Inconclusive);
    }
}

#[test]
fn the_tracer_is_not_mistaken_for_the_program() {
    // The same work in a million more calls: traced, the run takes 26 ms longer.
    let base = program(6, 40.0 * MS);
    let mut new = base.clone();
    new[2].calls = 1_000_000;
    assert!(!regressed(&trial(1, [&base, &new], "thresholds.calls = 'off'", 200)));
    let by_count = trial(1, [&base, &new], "", 200);
    assert_eq!((&*by_count.findings[0].name, by_count.findings[0].metric), ("m2", Metric::Calls));
}

#[test]
fn a_method_on_one_side_counts_as_part_of_its_caller() {
    let base = program(6, 40.0 * MS);
    let mut new = base.clone();
    new[2].name = "renamed".into();
    assert!(!regressed(&trial(1, [&base, &new], "", 200)));
    new[2].ns *= 2.0;
    let first = trial(1, [&base, &new], "", 200).findings.remove(0);
    assert_eq!((&*first.name, first.status), ("main", Status::Regressed));
    assert_eq!(first.includes.as_deref(), Some("renamed"));
}

#[test]
fn patterns_and_budgets_apply_to_times() {
    let base = program(6, 60.0 * MS);
    let new = scaled(&base, |i| if i == 3 { 1.2 } else { 1.0 });
    for config in ["ignore = ['m3']", "[[method]]\nmatch = 'm3'\nthresholds.time = '40%'"] {
        assert!(!regressed(&trial(1, [&base, &new], config, 200)), "{config}");
    }
    for (config, name) in
        [("budgets.time = '40ms'", WHOLE_PROGRAM), ("[[method]]\nmatch = 'm1'\nbudgets.time = '5ms'", "m1")]
    {
        let first = trial(1, [&base, &base], config, 200).findings.remove(0);
        assert_eq!((&*first.name, first.status), (name, Status::OverBudget));
    }
    assert!(!regressed(&trial(1, [&base, &base], "budgets.time = '200ms'", 200)));
}
