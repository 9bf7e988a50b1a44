//! Runs two sides in turn until there is a verdict.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ringtrace_analysis::Report;
use ringtrace_compare::{Bench, Comparison, Config, Profile, Round, Times};
use ringtrace_trace::options::{CAN_PATCH, Options};

use super::event_cost;
use super::runner::{Failure, Runner};

const SAMPLE_HZ: u32 = 4000;
/// About what timing a call costs. Where that is over a tenth of a run, calls are only counted.
const CALL_NS: u64 = 25;
/// A shorter run has too few samples to be worth a run of their own.
const SHORTEST_SAMPLED_NS: u64 = 50_000_000;
/// Samples do not see waiting, so they time only a program that computes for this share of its run.
const BUSY_SHARE: f64 = 0.7;

/// Without a budget, it stops after the first time, or goes on until the second to have so many timed pairs.
const USUAL_BUDGETS: [Duration; 2] = [Duration::from_secs(20), Duration::from_secs(120)];
const PAIRS_FOR_A_VERDICT: usize = 16;

/// What gives the times.
pub enum Clock<'a> {
    None,
    /// The runs themselves.
    Runs,
    /// A harness that, with these `arguments`, repeats a benchmark and prints the time of one iteration.
    Harness {
        arguments: &'a [String],
        read_ns: &'a dyn Fn(&str) -> Result<f64>,
    },
}

pub struct Trial<'a> {
    pub runner: &'a Runner,
    pub options: Options,
    pub clock: Clock<'a>,
    pub budget: Option<Duration>,
}

/// Whether the options say what to record, so that there is nothing to choose.
pub fn names_events(options: &Options) -> bool {
    let Options { calls, counts, adaptive, waits, .. } = *options;
    calls
        || counts
        || adaptive
        || waits
        || options.records_allocations()
        || options.sample_hz.is_some()
        || options.heapshot.is_some()
}

fn is_worth_sampling(report: &Report) -> bool {
    let busy_ns = report.samples.count as f64 * report.samples.period_ns as f64;
    report.duration_ns >= SHORTEST_SAMPLED_NS && busy_ns >= report.duration_ns as f64 * BUSY_SHARE
}

/// The order of the runs of one kind of round: random, with each side first once in every two.
#[derive(Default)]
struct Turns {
    owed_first: Option<usize>,
    last_took: Duration,
}

impl Turns {
    /// Runs both sides, and gives the base's result and then the new one's.
    fn take<T>(&mut self, run: impl Fn(usize) -> Result<T>) -> Result<[T; 2]> {
        let first =
            self.owed_first.take().unwrap_or_else(|| 1 - *self.owed_first.insert(fastrand::usize(..2)));
        let mut results = [run(first)?, run(1 - first)?];
        results.rotate_left(first);
        Ok(results)
    }
}

impl Trial<'_> {
    /// Gives the comparison, and a pair of runs to draw.
    pub fn run(mut self, config: &Config) -> Result<(Comparison, [Profile; 2])> {
        let (start, progress) = (Instant::now(), progress_bar(self.budget.unwrap_or(USUAL_BUDGETS[0])));
        if !names_events(&self.options) {
            self.choose_events()?;
        }
        let (mut traced_pair, is_busy) = self.traced(&mut Turns::default())?;
        let is_of_iterations = matches!(self.clock, Clock::Harness { .. });
        let samples =
            is_of_iterations || matches!(self.clock, Clock::Runs) && self.options.adaptive && is_busy;
        let (mut sampled_pair, first_iterations_ns) =
            samples.then(|| self.sampled(&mut Turns::default())).transpose()?.unzip();
        let times = match (&self.clock, &sampled_pair) {
            (Clock::None, _) => Times::None,
            (_, Some(warm_up)) => Times::Sampled { warm_up, is_of_iterations },
            (_, None) => Times::Traced { event_cost_ns: event_cost::measure_ns()? },
        };
        let mut bench = Bench::new(&traced_pair, times, config)?;
        // The traced runs have warmed it up.
        sampled_pair.iter().try_for_each(|pair| bench.add_sampled(pair, first_iterations_ns.flatten()))?;
        let mut all_turns = <[Turns; 3]>::default();
        while let Some(round) = bench.next_round() {
            let (turns, began) = (&mut all_turns[round as usize], start.elapsed());
            let usual = USUAL_BUDGETS[usize::from(bench.timed_pairs() < PAIRS_FOR_A_VERDICT)];
            if !bench.needs_more() && began + turns.last_took > self.budget.unwrap_or(usual) {
                break;
            }
            match round {
                Round::Traced => {
                    traced_pair = self.traced(turns)?.0;
                    bench.add_traced(&traced_pair)?;
                }
                Round::Sampled => {
                    let (pair, iterations_ns) = self.sampled(turns)?;
                    bench.add_sampled(sampled_pair.insert(pair), iterations_ns)?;
                }
                Round::Plain => bench.add_plain(turns.take(|side| self.runner.time(side))?),
            }
            turns.last_took = start.elapsed() - began;
            progress.set_message(format!("{} pairs of runs", bench.pairs()));
            progress.set_position(start.elapsed().as_millis() as u64);
        }
        let comparison = bench.finish();
        let drawn = sampled_pair.filter(|_| comparison.is_about_time()).unwrap_or(traced_pair);
        Ok((comparison, drawn))
    }

    /// Tries the base. It is patched if it has no hooks, and its calls are timed only if that costs little.
    fn choose_events(&mut self) -> Result<()> {
        self.options.adaptive = true;
        if !self.options.patch.is_empty() {
            return Ok(());
        }
        let report = match self.runner.record(0, &self.options, &[]) {
            Err(error) if error.downcast_ref::<Failure>().is_some_and(|it| it.is_of_recording) => {
                Report::default()
            }
            recorded => recorded.and_then(|_| self.runner.read(0))?.1,
        };
        if report.calls() == 0 {
            CAN_PATCH.then(|| self.options.set("patch", None)).transpose()?;
        } else if report.calls().saturating_mul(10 * CALL_NS) < report.duration_ns
            || !is_worth_sampling(&report)
        {
            (self.options.adaptive, self.options.calls) = (false, true);
        }
        Ok(())
    }

    /// Also gives whether both are worth sampling. Traces are read only after both runs, so that those are close in time.
    fn traced(&self, turns: &mut Turns) -> Result<([Profile; 2], bool)> {
        turns.take(|side| self.runner.record(side, &self.options, &[]))?;
        let read =
            |side| self.runner.read(side).map(|(profile, report)| (profile, is_worth_sampling(&report)));
        let [base, new] = [read(0)?, read(1)?];
        Ok(([base.0, new.0], base.1 && new.1))
    }

    fn sampled(&self, turns: &mut Turns) -> Result<([Profile; 2], Option<[f64; 2]>)> {
        let sample_hz = self.options.sample_hz.or(Some(SAMPLE_HZ));
        let options = Options { sample_hz, filter: self.options.filter.clone(), ..Options::default() };
        let more = if let Clock::Harness { arguments, .. } = self.clock { arguments } else { &[] };
        let [base, new] = turns.take(|side| self.runner.record(side, &options, more))?;
        let iterations_ns = match self.clock {
            Clock::Harness { read_ns, .. } => Some([read_ns(&base)?, read_ns(&new)?]),
            _ => None,
        };
        Ok(([self.runner.read(0)?.0, self.runner.read(1)?.0], iterations_ns))
    }
}

/// Shows on a terminal only. It is drawn between runs, never by a thread that could disturb one.
fn progress_bar(budget: Duration) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% of the budget, {msg}");
    let bar = ProgressBar::new(budget.as_millis() as u64).with_finish(ProgressFinish::AndClear);
    bar.set_style(style.expect("the template is valid"));
    bar.set_message("warming up");
    bar
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn the_order_is_random_and_balanced() {
        fastrand::seed(1);
        let (mut turns, clock) = (Turns::default(), Cell::new(0));
        let mut base_ran_first = || {
            let [base, new] = turns.take(|side| Ok((side, clock.replace(clock.get() + 1)))).unwrap();
            assert_eq!((base.0, new.0), (0, 1));
            base.1 < new.1
        };
        let blocks: Vec<_> = (0..100).map(|_| [base_ran_first(), base_ran_first()]).collect();
        assert!(blocks.iter().all(|[first, second]| first != second));
        assert!((30..70).contains(&blocks.iter().filter(|[first, _]| *first).count()));
    }
}
