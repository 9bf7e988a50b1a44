//! The report as JSON. It is written as it is made, and no list is cut.

use std::borrow::Cow;
use std::io::{self, Write};

use ringtrace_trace::with_source_name;
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};

use crate::{MethodStats, Report, SampledLine, Samples, Section, ThreadStats};

const SCHEMA: u32 = 1;

/// Writes one JSON document and a newline: the overview and `sections`, or all if that is empty.
pub fn write_json(out: &mut dyn Write, report: &Report, sections: &[Section]) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer(&mut out, &Document { report, sections })?;
    writeln!(out)?;
    out.flush()
}

/// A list whose items are made one at a time.
struct Lazy<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Lazy<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

struct Document<'a> {
    report: &'a Report,
    sections: &'a [Section],
}

impl Serialize for Document<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let report = self.report;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("schema", &SCHEMA)?;
        map.serialize_entry("complete", &report.is_complete())?;
        map.serialize_entry("problems", &report.problems)?;
        map.serialize_entry("notes", &report.notes)?;
        map.serialize_entry("selection", &report.selection)?;
        map.serialize_entry("events", &report.events)?;
        map.serialize_entry("dropped_events", &report.dropped_events)?;
        map.serialize_entry("duration_ns", &report.duration_ns)?;
        map.serialize_entry("timed", &report.has_times)?;
        map.serialize_entry("adaptive", &report.is_adaptive)?;
        map.serialize_entry("tracer_ns", &report.overhead.tracer_ns)?;
        map.serialize_entry("jit_ns", &report.overhead.jit_ns)?;
        // The tree names its methods by their place in that list.
        if Section::Methods.is_in(self.sections) || Section::Tree.is_in(self.sections) {
            map.serialize_entry("methods", &Lazy(|| report.methods.iter().map(|it| method(report, it))))?;
        }
        for section in Section::those_in(self.sections) {
            match section {
                Section::Methods => {}
                Section::Allocations => map.serialize_entry("allocations", &report.allocations)?,
                Section::Tree => map.serialize_entry("call_tree", &Lazy(|| call_tree(report)))?,
                Section::Slowest => {
                    map.serialize_entry("slowest_calls", &report.slowest)?;
                    map.serialize_entry("outliers", &report.outliers)?;
                }
                Section::Futures => {
                    map.serialize_entry("futures", &report.futures)?;
                    map.serialize_entry("slowest_futures", &report.slowest_futures)?;
                }
                Section::Waits => map.serialize_entry("waits", &report.waits)?,
                Section::Samples => map.serialize_entry("samples", &samples(&report.samples))?,
                Section::Gc => map.serialize_entry("gc", &report.gc)?,
                Section::Exceptions => {
                    map.serialize_entry("exceptions", &report.exceptions)?;
                    map.serialize_entry("clauses", &report.clauses)?;
                }
                Section::Locks => map.serialize_entry("locks", &report.locks)?,
                Section::Jit => map.serialize_entry("jit", &report.jit)?,
                Section::Marks => map.serialize_entry("marks", &report.marks)?,
                Section::Counters => map.serialize_entry("counters", &report.counters)?,
                Section::Metadata => map.serialize_entry("metadata", &report.metadata)?,
                Section::Images => map.serialize_entry("images", &report.images)?,
                Section::Patching => map.serialize_entry("patching", &report.patching)?,
                Section::Threads => {
                    map.serialize_entry(
                        "threads",
                        &Lazy(|| report.threads.iter().map(|it| thread(report, it))),
                    )?;
                }
                Section::Processes => map.serialize_entry("processes", &report.processes)?,
            }
        }
        map.end()
    }
}

fn method<'a>(report: &'a Report, stats: &'a MethodStats) -> impl Serialize + 'a {
    #[derive(Serialize)]
    struct Method<'a> {
        #[serde(flatten)]
        stats: &'a MethodStats,
        #[serde(skip_serializing_if = "Option::is_none")]
        source_name: Option<Cow<'a, str>>,
        callers: Vec<Caller<'a>>,
    }
    #[derive(Serialize)]
    struct Caller<'a> {
        name: &'a str,
        image: &'a str,
        calls: u64,
        total_ns: u64,
    }
    let callers = stats.callers.iter().map(|caller| {
        let MethodStats { name, image, .. } = &report.methods[caller.method];
        Caller { name, image, calls: caller.calls, total_ns: caller.total_ns }
    });
    let source_name = Some(with_source_name(&stats.name)).filter(|name| *name != stats.name);
    Method { stats, source_name, callers: callers.collect() }
}

fn thread<'a>(report: &'a Report, stats: &'a ThreadStats) -> impl Serialize + 'a {
    #[derive(Serialize)]
    struct Thread<'a> {
        #[serde(flatten)]
        stats: &'a ThreadStats,
        open_stack: Vec<&'a str>,
    }
    Thread {
        stats,
        open_stack: stats.open_stack.iter().map(|&index| report.methods[index].name.as_str()).collect(),
    }
}

/// Flat, since JSON parsers refuse the nesting of a deep recursion.
fn call_tree(report: &Report) -> impl Iterator<Item: Serialize> {
    #[derive(Serialize)]
    struct Path {
        depth: usize,
        method: u32,
        calls: u64,
        total_ns: u64,
        self_ns: u64,
    }
    report.tree.walk().map(|(depth, node)| {
        let node = report.tree.nodes()[node as usize];
        Path { depth, method: node.method, calls: node.calls, total_ns: node.total, self_ns: node.own }
    })
}

fn samples(samples: &Samples) -> impl Serialize {
    #[derive(Serialize)]
    struct Sampled<'a, M, T> {
        count: u64,
        period_ns: u64,
        sampler: &'a str,
        tracer: u64,
        jit: u64,
        methods: M,
        lines: &'a [SampledLine],
        tree: T,
    }
    #[derive(Serialize)]
    struct Path {
        depth: usize,
        method: u32,
        total: u64,
        #[serde(rename = "self")]
        own: u64,
    }
    let paths = move || {
        samples.tree.walk().map(move |(depth, node)| {
            let node = samples.tree.nodes()[node as usize];
            Path { depth, method: node.method, total: node.total, own: node.own }
        })
    };
    Sampled {
        count: samples.count,
        period_ns: samples.period_ns,
        sampler: &samples.sampler,
        tracer: samples.tracer,
        jit: samples.jit,
        methods: &samples.methods,
        lines: &samples.lines,
        tree: Lazy(paths),
    }
}
