//! `ringtrace bench`.

mod child;
mod event_cost;
mod runner;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ringtrace_compare::{Bench, Round};
use ringtrace_trace::options::parse_duration;

use crate::diff::gate;
use crate::record::RecordingArgs;
use runner::Runner;

/// Recording options that keep only a part of a run, and are refused.
const PARTIAL: [&str; 4] = ["min_duration", "flight", "snapshot_signal", "snapshot_over"];

#[derive(clap::Args)]
#[command(mut_args = |arg| if PARTIAL.contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg })]
#[command(after_help = "\
Exits with 0, also when it cannot tell; with 1 on a regression; or with 2 if a command fails.

Examples:
  ringtrace bench --base './old/app input' --new './new/app input'
  ringtrace bench --base 'mono old.exe' --new 'mono new.exe' --budget 1m --markdown comment.md")]
pub struct Args {
    /// The command to compare against
    #[arg(long, value_name = "CMD")]
    base: String,
    /// The command to judge
    #[arg(long, value_name = "CMD")]
    new: String,
    /// Stop after about this long, decided or not
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = parse_duration)]
    budget: Duration,
    /// Fail if one run takes longer than this
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    gate: gate::Args,
    #[command(flatten)]
    recording: RecordingArgs,
}

/// The order of the runs of one kind of round: random, with each side first once in every two.
#[derive(Default)]
struct Turns {
    owed_first: Option<usize>,
    last_took: Duration,
}

impl Turns {
    /// Runs both sides, and gives the base's result and then the new one's.
    fn take<T>(&mut self, run: impl Fn(usize) -> anyhow::Result<T>) -> anyhow::Result<[T; 2]> {
        let first =
            self.owed_first.take().unwrap_or_else(|| 1 - *self.owed_first.insert(fastrand::usize(..2)));
        let mut results = [run(first)?, run(1 - first)?];
        results.rotate_left(first);
        Ok(results)
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.gate.check_outputs(&[])?;
    let config = args.gate.config()?;
    let options = args.recording.to_options()?;
    ensure!(options.output.is_none(), "`bench` keeps no trace, so it takes no `output`");
    ensure!(
        options.min_duration.is_none() && options.flight.is_none(),
        "`bench` needs the whole of each run, so it takes neither `min-duration` nor `flight`"
    );
    let runner = Runner::new([&args.base, &args.new], options.to_string(), args.timeout)?;
    let start = Instant::now();
    let progress = progress_bar(args.budget);

    // Traces are read only after both runs, so that the two are close in time.
    let traced_round =
        |turns: &mut Turns| turns.take(|side| runner.record(side)).and_then(|_| runner.read_both());
    let mut latest = traced_round(&mut Turns::default())?;
    let mut bench = Bench::new(&latest, &config, event_cost::measure_ns()?)?;
    let [mut traced, mut plain] = <[Turns; 2]>::default();
    while let Some(round) = bench.next_round() {
        let turns = if round == Round::Traced { &mut traced } else { &mut plain };
        let began = start.elapsed();
        // One traced round runs whatever the budget, since it gives the counts.
        if bench.pairs(Round::Traced) > 0 && began + turns.last_took > args.budget {
            break;
        }
        match round {
            Round::Traced => {
                latest = traced_round(turns)?;
                bench.add_traced(&latest)?;
            }
            Round::Plain => bench.add_plain(turns.take(|side| runner.time(side))?),
        }
        turns.last_took = start.elapsed() - began;
        progress
            .set_message(format!("{} pairs of runs", bench.pairs(Round::Traced) + bench.pairs(Round::Plain)));
        progress.set_position(start.elapsed().as_millis() as u64);
    }
    progress.finish_and_clear();
    args.gate.conclude(&bench.finish(), &latest)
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
