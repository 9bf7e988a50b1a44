//! What the page shows of a report, cut to a bounded size. `web/data.js` describes its shape.

use ringtrace_analysis::heap::Point;
use ringtrace_analysis::text::{self, Block};
use ringtrace_analysis::{Config, Report, Scope, Section, SlowCall, TextOptions};
use ringtrace_trace::{Catalog, ThreadId};
use serde::Serialize;
use serde_json::{Value, json};

use super::flames::{Flame, flames};
use super::methods::{Methods, methods};
use crate::facts;
use crate::texts::Texts;

const MAX_SENTENCES: usize = 20;
const SLOWEST: usize = 100;
/// The callees of one slow call.
const MAX_SPENT: usize = 50;
const STACK_FRAMES: usize = 8;

/// How much a page holds.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    methods: usize,
    rows: usize,
}

impl Limits {
    /// For a file that is sent around.
    pub const FILE: Self = Self { methods: 12_000, rows: 50 };
    /// For a browser on the same machine.
    pub const SERVER: Self = Self { methods: 100_000, rows: 200 };
}

/// Everything but the timeline.
#[derive(Serialize)]
pub struct Page {
    #[serde(flatten)]
    summary: Value,
    #[serde(flatten)]
    methods: Methods,
    flames: Vec<Flame>,
    /// Those of the text report that the page has no view of its own for.
    sections: Vec<(&'static str, Vec<Block>)>,
    names: Texts,
}

impl Page {
    /// `config`, for an analysis whose report is to become a page.
    pub fn configure(config: Config) -> Config {
        Config { slowest: SLOWEST, spreads: true, ..config }
    }

    /// Takes what is worth showing of a report.
    pub fn new(report: &Report, catalog: &Catalog, scope: &Scope, limits: Limits, full_names: bool) -> Self {
        let mut names = Texts::default();
        // The lists that name the most come first, so that their names get the short numbers.
        let flames = flames(report, &mut names);
        let methods = methods(report, limits.methods, &mut names);
        let first_start_ns = report.processes.iter().map(|process| process.start_ns).min().unwrap_or(0);
        let first = report.processes.first();
        let killed = report.processes.iter().filter(|process| process.signal.is_some());
        let killed: Vec<_> =
            killed.map(|it| format!("Process {} was {}.", it.pid, it.ending_in_words)).collect();
        let lists = [("Slowest", &report.slowest), ("Far above their median", &report.outliers)];
        let slow = lists.into_iter().filter(|(_, calls)| !calls.is_empty()).map(|(title, calls)| {
            let calls = calls.iter().map(|call| slow_call(catalog, call, &mut names));
            json!({"title": title, "calls": calls.collect::<Value>()})
        });
        let heap = &report.allocations;
        let points =
            |points: &[Point]| points.iter().map(|it| json!([it.time_ns, it.bytes])).collect::<Value>();
        let summary = json!({
            "title": Texts::shortened(facts::title(catalog)),
            "command": first.map(|process| Texts::shortened(&process.command.join(" "))),
            "selection": report.selection,
            "problems": sentences(&report.problems),
            "killed": sentences(&killed),
            "notes": sentences(&report.notes),
            "timed": report.has_times,
            "start": first_start_ns.max(scope.window_ns().0),
            "duration": report.duration_ns,
            "events": report.events,
            "dropped": report.dropped_events,
            "calls": report.calls(),
            "hasCounted": report.methods.iter().any(|method| method.timed_calls < method.calls),
            "methodCount": report.methods.len(),
            "threadCount": report.threads.len(),
            "samples": report.samples.count,
            "sampler": report.samples.sampler,
            "adaptive": report.is_adaptive,
            "tracer": report.overhead.tracer_ns,
            "jit": report.overhead.jit_ns,
            "pauseCount": report.gc.pauses.len(),
            "pauseTotal": report.gc.stopped_ns,
            "thrown": report.exceptions.iter().map(|thrown| thrown.count).sum::<u64>(),
            "slow": slow.collect::<Value>(),
            "heap": {
                "count": heap.count,
                "bytes": heap.bytes,
                "peak": heap.peak_bytes,
                "peakAt": heap.peak_at_ns,
                "estimated": heap.estimated,
                "points": points(&heap.timeline),
                "resident": points(&heap.resident),
            },
        });
        Self { summary, methods, flames, sections: sections(report, limits, full_names), names }
    }
}

fn sentences(all: &[String]) -> Vec<String> {
    let more = all.len().saturating_sub(MAX_SENTENCES) as u64;
    let shown = all.iter().take(MAX_SENTENCES).map(|text| Texts::shortened(text));
    shown.chain((more > 0).then(|| format!("… and {} more.", text::count(more)))).collect()
}

fn sections(report: &Report, limits: Limits, full_names: bool) -> Vec<(&'static str, Vec<Block>)> {
    let section = |name: &&'static str| {
        let section = name.parse().ok().filter(|it| ![Section::Methods, Section::Slowest].contains(it))?;
        let options = TextOptions {
            rows: limits.rows,
            frames: STACK_FRAMES,
            callers: STACK_FRAMES,
            full_names,
            sections: vec![section],
            mentions_flags: false,
            ..TextOptions::default()
        };
        let mut blocks = text::blocks_of(report, section, &options);
        for block in &mut blocks {
            match block {
                Block::Table { rows, .. } => {
                    let texts = rows.iter_mut().flat_map(|row| row.cells.iter_mut().chain(&mut row.details));
                    texts.for_each(|text| *text = Texts::shortened(text));
                }
                Block::Fixed { text } => *text = Texts::shortened(text),
                Block::Heading { .. } | Block::Sentence { .. } => {}
            }
        }
        (!blocks.is_empty()).then_some((*name, blocks))
    };
    Section::NAMES.iter().filter_map(section).collect()
}

fn slow_call(catalog: &Catalog, call: &SlowCall, names: &mut Texts) -> Value {
    let arguments = call.arguments.iter().map(|argument| {
        let name = if argument.name.is_empty() { argument.role } else { &argument.name };
        format!("{name} = {}", argument.value)
    });
    let values: Vec<_> = call.value.iter().map(i64::to_string).chain(arguments).collect();
    let spent = call.spent.iter().take(MAX_SPENT).map(|it| (names.name(&it.name), it.calls, it.total_ns));
    let spent: Vec<_> = spent.collect();
    let waits = call.waits.iter().flatten().map(|wait| {
        let waker = wait.woken_by.iter().map(|waker| format!(", {}", text::waker_in_words(wait.kind, waker)));
        (text::wait_in_words(wait.kind, &wait.name) + &waker.collect::<String>(), wait.total_ns)
    });
    let states = call.running_ns.map(|time_ns| ("running".into(), time_ns)).into_iter().chain(waits);
    let states: Vec<_> = states.map(|(words, time_ns)| (names.name(&words), time_ns)).collect();
    let thread_name = Texts::shortened(facts::thread_name(catalog, ThreadId::from_index(call.thread)));
    json!({
        "states": states,
        "name": names.name(&call.name),
        "thread": call.thread,
        "threadName": format!("{thread_name} #{}", call.thread),
        "start": call.start_ns,
        "duration": call.duration_ns,
        "own": call.self_ns,
        "gc": call.gc_ns,
        "ended": call.ended,
        "clipped": call.clipped,
        "value": Texts::shortened(&values.join(", ")),
        "spent": spent,
        "moreSpent": call.spent.len().saturating_sub(MAX_SPENT),
    })
}
