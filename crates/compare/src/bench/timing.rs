//! The sequential test: when to look, how the risk is shared, and when to stop.

use super::Round;
use super::estimate::{LogPair, MIN_PAIRS, median};
use super::measure::{Judgement, Measure, Risk, Sample};
use crate::comparison::Status;

/// The chance that anything is called slower that is not, over all measures and all looks.
const FALSE_ALARM_RISK: f64 = 0.01;
/// The chance that a time at its threshold is called unchanged: over the planned looks, and again at the last.
const CLEARING_RISK: f64 = 0.01;
/// The numbers of pairs at which the data is judged. When the budget ends between two, the last
/// look takes the later one's place. They are even, so that each order has run equally often.
const LOOKS: [usize; 15] = [8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024];
/// The part of the risk for the whole program, and for the sum of methods. Methods share the rest.
const TOTAL_SHARE: f64 = 0.25;
/// Once a total is slower, the search for a method to name goes on for this many looks.
const LOOKS_FOR_A_NAME: usize = 3;
/// The drift is the median slowness of the costliest methods, if there are enough.
const DRIFT_METHODS: std::ops::RangeInclusive<usize> = 4..=64;
/// A method with less than this share of the time is too noisy to tell the drift.
const DRIFT_MIN_SHARE: f64 = 0.002;

/// The times of one traced run.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub methods: Vec<Sample>,
    /// Their sum, with the time that belongs to none of them.
    pub all: Sample,
    pub duration_ns: f64,
}

impl Run {
    /// Keeps the shares of its methods, and makes their sum `ns`.
    pub fn scale_to(&mut self, ns: f64) {
        let factor = ns / self.all.ns.max(1.0);
        for sample in self.methods.iter_mut().chain([&mut self.all]) {
            (sample.ns, sample.error_ns) = (sample.ns * factor, sample.error_ns * factor);
        }
        self.duration_ns = ns;
    }
}

/// The judgements of one look at the traced runs.
pub struct MethodsLook {
    pub all: Judgement,
    pub methods: Vec<Judgement>,
}

pub struct Timing {
    program: Measure,
    all: Measure,
    methods: Vec<Measure>,
    time_floor: f64,
    durations: Vec<f64>,
    pub program_look: Option<Judgement>,
    pub methods_look: Option<MethodsLook>,
    /// How many looks at the methods have found a total slower.
    nameless_looks: usize,
}

fn risk(share: f64, is_last: bool) -> Risk {
    let (in_all, looks) = (FALSE_ALARM_RISK * share, LOOKS.len() as f64);
    Risk {
        in_all,
        each_look: in_all / looks,
        clearing: if is_last { CLEARING_RISK } else { CLEARING_RISK / looks },
    }
}

impl Judgement {
    pub fn fails(&self) -> bool {
        self.status.fails() || self.budget_status.fails()
    }

    fn growth_ns(&self) -> f64 {
        self.new_ns - self.base_ns
    }
}

impl Timing {
    pub fn new(program: Measure, methods: Vec<Measure>, time_floor: f64) -> Self {
        Self {
            all: Measure::new(program.threshold, None, program.grain_ns),
            program,
            methods,
            time_floor,
            durations: Vec::new(),
            program_look: None,
            methods_look: None,
            nameless_looks: 0,
        }
    }

    pub fn pairs(&self, round: Round) -> usize {
        match round {
            Round::Traced | Round::Sampled => self.all.pairs.len(),
            Round::Plain => self.program.pairs.len(),
        }
    }

    pub fn add_plain(&mut self, times_ns: [f64; 2]) {
        self.program.pairs.push(times_ns.map(|ns| Sample { ns, ..Sample::default() }));
        if LOOKS.contains(&self.pairs(Round::Plain)) {
            self.look_at_program(false);
        }
    }

    pub fn add_traced(&mut self, [base, new]: [Run; 2]) {
        for (measure, (&base, &new)) in self.methods.iter_mut().zip(base.methods.iter().zip(&new.methods)) {
            measure.pairs.push([base, new]);
        }
        self.all.pairs.push([base.all, new.all]);
        self.durations.extend([base.duration_ns, new.duration_ns]);
        if LOOKS.contains(&self.pairs(Round::Traced)) {
            self.look_at_methods(false);
        }
    }

    /// Takes the last look, unless the answer is already known.
    pub fn finish(&mut self) {
        let is_due = |round| {
            let pairs = self.pairs(round);
            pairs >= MIN_PAIRS && self.is_open(round)
        };
        let (program_is_due, methods_are_due) = (is_due(Round::Plain), is_due(Round::Traced));
        if program_is_due {
            self.look_at_program(true);
        }
        if methods_are_due {
            self.look_at_methods(true);
        }
    }

    /// What to run next, or `None` once more would tell nothing.
    pub fn next_round(&self) -> Option<Round> {
        if self.has_named_the_worst() || self.nameless_looks >= LOOKS_FOR_A_NAME {
            return None;
        }
        let [traced, plain] = [Round::Traced, Round::Plain].map(|round| self.pairs(round));
        match (self.is_open(Round::Traced), self.is_open(Round::Plain)) {
            // After the first look, traced runs get two turns in three, since they can name a method.
            (true, true) if traced > plain && (plain < LOOKS[0] || traced > 2 * plain) => Some(Round::Plain),
            (true, _) => Some(Round::Traced),
            (false, true) => Some(Round::Plain),
            (false, false) => None,
        }
    }

    fn is_open(&self, round: Round) -> bool {
        let is_open = match round {
            Round::Plain => self.program_look.is_none_or(|look| look.is_open && !look.fails()),
            Round::Traced | Round::Sampled => self
                .methods_look
                .as_ref()
                .is_none_or(|look| look.all.is_open || look.methods.iter().any(|method| method.is_open)),
        };
        is_open && self.pairs(round) < LOOKS[LOOKS.len() - 1]
    }

    /// Whether a method fails, and none that is undecided seems to have grown much more.
    fn has_named_the_worst(&self) -> bool {
        let methods = || self.methods_look.iter().flat_map(|look| &look.methods);
        let worst = methods().filter(|method| method.fails()).map(Judgement::growth_ns).reduce(f64::max);
        let mut undecided = methods().filter(|method| method.status == Status::Undecided);
        worst.is_some_and(|worst| undecided.all(|method| method.growth_ns() <= worst * 1.5))
    }

    fn look_at_program(&mut self, is_last: bool) {
        self.program_look = Some(self.program.judge(risk(TOTAL_SHARE, is_last), 0.0, None));
    }

    fn look_at_methods(&mut self, is_last: bool) {
        let sizes: Vec<_> =
            self.methods.iter().map(|method| method.typical_ns() + method.grain_ns / 1000.0).collect();
        let total: f64 = sizes.iter().sum();
        // Threads that only wait add to the sum of methods, and a slow start to the duration.
        let floor_ns = self.time_floor * total.min(median(self.durations.iter().copied()));

        let mut steady: Vec<_> = (0..sizes.len()).filter(|&i| sizes[i] >= total * DRIFT_MIN_SHARE).collect();
        steady.sort_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));
        steady.truncate(*DRIFT_METHODS.end());
        let slowness = |&index: &usize| {
            let times = self.methods[index].logarithms();
            let usual = median(times.iter().flatten().copied());
            times.iter().map(|pair| pair.map(|time| time - usual)).collect()
        };
        let slowness: Vec<Vec<LogPair>> = steady.iter().map(slowness).collect();
        let drift_without = |left_out: Option<usize>| {
            let others = || steady.iter().zip(&slowness).filter(|(index, _)| Some(**index) != left_out);
            let of_pair = |pair: usize| [0, 1].map(|side| median(others().map(|(_, runs)| runs[pair][side])));
            (0..self.all.pairs.len()).map(of_pair).collect::<Vec<_>>()
        };
        let common_drift = DRIFT_METHODS.contains(&steady.len()).then(|| drift_without(None));

        let judge = |(index, method): (usize, &Measure)| {
            let own_drift =
                (common_drift.is_some() && steady.contains(&index)).then(|| drift_without(Some(index)));
            let drift = own_drift.as_deref().or(common_drift.as_deref());
            // Shared by time, so that thousands of trivial methods do not blunt the test of a hot one.
            let share = (1.0 - 2.0 * TOTAL_SHARE) * (sizes[index] / total).max(f64::from(f32::EPSILON));
            method.judge(risk(share, is_last), floor_ns, drift)
        };
        let methods: Vec<_> = self.methods.iter().enumerate().map(judge).collect();
        let all = self.all.judge(risk(TOTAL_SHARE, is_last), 0.0, None);
        let total_fails = all.fails() || self.program_look.is_some_and(|look| look.fails());
        self.nameless_looks = if total_fails { self.nameless_looks + 1 } else { 0 };
        self.methods_look = Some(MethodsLook { all, methods });
    }
}
