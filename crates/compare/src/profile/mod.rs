//! Takes what a comparison needs from the analysis of a trace.

mod maker;

use ringtrace_analysis::{ProcessStats, Report};
use ringtrace_trace::Catalog;
use ringtrace_trace::options::Options;

use self::maker::Maker;
use crate::Error;
use crate::harness::{Harness, Part};
use crate::metric::Metric;
use crate::names::Name;
use crate::summary::{Failures, Recorded, Subject, Summary};

/// A place in the call tree. Parents come before their children.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub parent: Option<u32>,
    /// An index into [`Profile::methods`].
    pub method: u32,
    pub calls: u64,
    pub self_ns: u64,
}

/// A summary, and the call tree if it came from a trace.
#[derive(Clone, Debug)]
pub struct Profile {
    pub(crate) summary: Summary,
    pub(crate) methods: Vec<Name>,
    pub(crate) nodes: Vec<Node>,
}

impl From<Summary> for Profile {
    fn from(summary: Summary) -> Self {
        Self { summary, methods: Vec::new(), nodes: Vec::new() }
    }
}

impl Profile {
    /// Refuses a trace that does not hold the whole of a successful run. A harness's own work is left out, unless
    /// the profile is to stand against a baseline that `keeps_harness`.
    pub fn new(report: &Report, catalog: &Catalog, keeps_harness: bool) -> Result<Self, Error> {
        if !report.is_complete() {
            let why = report.problems.first().map_or("events were dropped", String::as_str);
            return Err(Error(format!("the trace is incomplete, so it cannot be compared: {why}")));
        }
        if report.events == 0 {
            return Err(Error("the trace holds no events".into()));
        }
        let (recorded, heap) = (recorded(catalog)?, &report.allocations);
        let harness = if keeps_harness { Harness::None } else { Harness::of(catalog) };
        // Cargo passes this flag, and the harness then repeats each benchmark as often as fits into some time.
        let is_bench = |it: &ProcessStats| {
            it.command.iter().any(|word| word == "--bench") && it.command[0].contains("/deps/")
        };
        let repeats = !keeps_harness && recorded.has(Metric::Calls) && report.processes.iter().any(is_bench);
        let part = match harness {
            _ if repeats => Part::Iteration,
            Harness::Benchmarks => Part::Iteration,
            Harness::None => Part::Program,
            Harness::Managed | Harness::Libtest => Part::Tests,
        };
        let is_sampled = recorded.is_sampled();
        let summary = Summary {
            has_times: if is_sampled {
                report.samples.period_ns > 0
            } else {
                report.has_times && recorded.has(Metric::SelfNs)
            },
            has_live: recorded.is_exact(Metric::Allocations)
                && heap.reliable
                && !heap.as_of_collections
                && part != Part::Iteration,
            failures: Some(Failures::of(report)),
            recorded,
            part,
            ..Summary::default()
        };
        let mut maker = Maker::new(summary, catalog, harness, repeats);
        maker.add_calls(report);
        if is_sampled {
            maker.add_samples(report);
        }
        maker.add_sites(report);
        maker.add_exceptions(report, catalog);
        let peak = if part == Part::Iteration { 0 } else { heap.peak_bytes };
        maker
            .profile
            .summary
            .add(Subject::Program, &[(Metric::PeakBytes, peak), (Metric::TotalNs, report.duration_ns)]);
        Ok(maker.profile)
    }

    /// The part that can be saved.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

/// The events that the processes of a trace were asked for, all together.
fn recorded(catalog: &Catalog) -> Result<Recorded, Error> {
    let mut all = Options { has_other_events: true, ..Options::default() };
    for (_, process) in catalog.processes() {
        let options = Options::parse(&process.options).unwrap_or_default();
        if options.min_duration.is_some() || options.flight.is_some() {
            return Err(Error(
                "the trace was recorded with `min-duration` or `flight`, which keep only a part of the run"
                    .into(),
            ));
        }
        all.calls |= process.has_calls && process.is_timed;
        all.counts |= process.has_calls && !process.is_timed;
        all.adaptive |= process.is_adaptive;
        all.alloc |= process.has_allocations;
        all.alloc_sample = all.alloc_sample.or(Some(process.alloc_sample_bytes).filter(|&size| size > 0));
        all.sample_hz = all.sample_hz.or(Some(process.sample_hz).filter(|&rate| rate > 0));
        let Options { filter, patch, .. } = options;
        all.merge(&Options { filter, patch, has_other_events: true, ..Options::default() });
    }
    Ok(Recorded::new(&all))
}
