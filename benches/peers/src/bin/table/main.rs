//! Runs ringtrace and its peers in interleaved rounds, checks what each recorded, and prints a table.
//! Usage: table WORKLOADS STOCK_PROGRAMS [ROUNDS [PART OF A WORKLOAD'S NAME]]

mod cases;
mod measure;
mod overlap;
mod targets;

use std::error::Error;
use std::path::Path;

use measure::{Bench, Run};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A tracer on a workload, over all rounds.
struct Row {
    workload: &'static str,
    tracer: &'static str,
    /// Calls or allocations: two events each, but for managed objects.
    units: u64,
    runs: Vec<Run>,
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

struct Table(Vec<Row>);

impl Table {
    fn row(&self, workload: &str, tracer: &str) -> Option<&Row> {
        self.0.iter().find(|row| row.workload == workload && row.tracer == tracer)
    }

    fn seconds(&self, workload: &str, tracer: &str) -> Option<f64> {
        median(self.row(workload, tracer)?.runs.iter().map(|run| run.seconds))
    }

    /// The time less that of the plain run.
    fn added(&self, workload: &str, tracer: &str) -> Option<f64> {
        Some(self.seconds(workload, tracer)? - self.seconds(workload, "plain")?)
    }

    fn peak_mib(&self, workload: &str, tracer: &str) -> Option<f64> {
        median(self.row(workload, tracer)?.runs.iter().map(|run| run.peak_kib as f64 / 1024.0))
    }

    fn bytes(&self, workload: &str, tracer: &str) -> Option<f64> {
        median(self.row(workload, tracer)?.runs.iter().map(|run| run.bytes as f64))
            .filter(|&bytes| bytes > 0.0)
    }

    fn bytes_an_event(&self, workload: &str, tracer: &str) -> Option<f64> {
        let events = self.row(workload, tracer)?.runs.first()?.events.filter(|&events| events > 0)?;
        Some(self.bytes(workload, tracer)? / events as f64)
    }

    fn print(&self) {
        println!(
            "| Workload | Tracer | Time (s) | Added (s) | ns a pair | Bytes an event | Peak (MiB) | Lost |"
        );
        println!("|---|---|---:|---:|---:|---:|---:|---:|");
        for Row { workload, tracer, units, runs } in &self.0 {
            let show = |value: Option<f64>, digits: usize| {
                value.map_or(String::new(), |value| format!("{value:.digits$}"))
            };
            let (seconds, added) =
                (self.seconds(workload, tracer), self.added(workload, tracer).filter(|_| *tracer != "plain"));
            let cost = if self.row(workload, "plain").is_some() { added } else { seconds };
            let lost = runs.iter().map(|run| run.lost).max().flatten();
            println!(
                "| {workload} | {tracer} | {} | {} | {} | {} | {} | {} |",
                show(seconds, 3),
                show(added, 3),
                show(cost.filter(|_| *units > 0).map(|cost| cost * 1e9 / *units as f64), 1),
                show(self.bytes_an_event(workload, tracer), 2),
                show(self.peak_mib(workload, tracer), 0),
                show(lost.map(|lost| lost as f64), 0),
            );
        }
    }
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [workloads, stock, args @ ..] = &args[..] else {
        return Err("usage: table WORKLOADS STOCK_PROGRAMS [ROUNDS [PART OF A WORKLOAD'S NAME]]".into());
    };
    let rounds: u32 = args.first().map_or(Ok(3), |text| text.parse())?;
    let bench = Bench::new(Path::new(workloads), Path::new(stock))?;
    let is_wanted = |workload: &str| args.get(1).is_none_or(|part| workload.contains(part.as_str()));
    let mut cases = cases::all();
    cases.retain(|case| is_wanted(case.workload));
    let row = |case: &cases::Case| Row {
        workload: case.workload,
        tracer: case.tracer,
        units: case.units,
        runs: Vec::new(),
    };
    let mut table = Table(cases.iter().map(row).collect());
    for round in 1..=rounds {
        for (case, row) in cases.iter().zip(&mut table.0) {
            eprintln!("round {round} of {rounds}: {}, {}", case.workload, case.tracer);
            row.runs.push(
                bench.run(case).map_err(|error| format!("{}, {}: {error}", case.workload, case.tracer))?,
            );
        }
    }
    table.print();
    println!();
    let mut overlaps = Vec::new();
    println!(
        "| Overlap with perf | `--patch --adaptive` | `--patch` | a second perf |\n|---|---:|---:|---:|"
    );
    for (workload, command, _) in cases::STOCK.into_iter().filter(|(workload, ..)| is_wanted(workload)) {
        eprintln!("overlap with perf: {workload}");
        let [adaptive, timed, perf] = [Some("--patch --adaptive"), Some("--patch"), None]
            .map(|flags| overlap::with_perf(&bench, command, flags));
        let adaptive = adaptive?;
        println!("| {workload} | {adaptive:.2} | {:.2} | {:.2} |", timed?, perf?);
        overlaps.push((workload, adaptive));
    }
    println!();
    targets::print(&table, &overlaps);
    Ok(())
}
