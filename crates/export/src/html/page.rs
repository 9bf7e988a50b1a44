//! The data of the page, cut to a bounded size. `web/data.js` describes its shape.

use std::cmp::Reverse;

use ringtrace_analysis::heap::Usage;
use ringtrace_analysis::{Report, Scope, SlowCall, text};
use ringtrace_trace::{Catalog, ThreadId};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::texts::Texts;
use super::timeline::{MAX_DEPTH, Timeline, What};
use crate::facts;
use crate::stacks::{Pruned, Stacks, Weight};

const MAX_METHODS: usize = 12_000;
const MAX_CALLERS: usize = 50_000;
/// Of the first flame graph. Each further one has half as many.
const MAX_FRAMES: usize = 24_000;
const MAX_THREADS: usize = 100;
const MAX_PAUSES: usize = 5_000;
const MAX_ROWS: usize = 1_000;
const MAX_SENTENCES: usize = 20;

/// The long lists are tuples, which take far less memory than JSON values.
#[derive(Serialize)]
pub(super) struct Page {
    #[serde(flatten)]
    summary: Value,
    methods: Vec<Method>,
    flames: Vec<Flame>,
    threads: Vec<Thread>,
    names: Vec<String>,
    folded: Vec<String>,
}

/// Name, image and place; calls, total, self, median, 99th percentile and worst; timed calls; whether it is
/// estimated; callers.
type Method = (usize, usize, usize, u64, u64, u64, u64, u64, u64, u64, bool, Vec<(usize, u64, u64)>);

#[derive(Serialize)]
struct Flame {
    title: String,
    unit: &'static str,
    total: u64,
    frames: Vec<(usize, usize, u64, u64)>,
}

#[derive(Serialize)]
struct Thread {
    id: usize,
    name: String,
    label: String,
    slices: Vec<(usize, usize, u64, u64)>,
}

pub(super) fn build(report: &Report, timeline: &Timeline, catalog: &Catalog, scope: &Scope) -> Page {
    let mut builder = Builder { report, catalog, texts: Texts::default() };
    // The lists that name the most come first, so that their names get the short numbers.
    let flames = builder.flames();
    let threads = builder.threads(timeline, scope);
    let methods = builder.methods();
    let first_start_ns = report.processes.iter().map(|process| process.start_ns).min().unwrap_or(0);
    let summary = json!({
        "title": builder.texts.shortened(facts::title(catalog)),
        "selection": report.selection,
        "problems": builder.sentences(&report.problems, "problems"),
        "notes": builder.sentences(&report.notes, "notes"),
        "timed": report.has_times,
        "start": first_start_ns.max(scope.window_ns().0),
        "duration": report.duration_ns,
        "events": report.events,
        "dropped": report.dropped_events,
        "calls": report.calls(),
        "methodCount": report.methods.len(),
        "threadCount": report.threads.len(),
        "samples": report.samples.count,
        "sampler": report.samples.sampler,
        "adaptive": report.is_adaptive,
        "tracer": report.overhead.tracer_ns,
        "jit": report.overhead.jit_ns,
        "processes": builder.processes(),
        "shortestSlice": timeline.longest().floor_ns,
        "pauses": builder.pauses(),
        "pauseCount": report.gc.pauses.len(),
        "pauseTotal": report.gc.stopped_ns,
        "slow": builder.slow_lists(),
        "heap": builder.heap(),
        "exceptions": builder.exceptions(),
    });
    Page { summary, methods, flames, threads, names: builder.texts.names, folded: builder.texts.folded }
}

struct Builder<'a> {
    report: &'a Report,
    catalog: &'a Catalog,
    texts: Texts,
}

impl Builder<'_> {
    fn sentences(&mut self, all: &[String], what: &str) -> Vec<String> {
        self.texts.keep(all, MAX_SENTENCES, what).into_iter().map(|text| self.texts.shortened(text)).collect()
    }

    fn processes(&mut self) -> Vec<Value> {
        let processes = self.texts.keep(&self.report.processes, MAX_ROWS, "processes").into_iter();
        let described = processes.map(|process| {
            let command = self.texts.shortened(&process.command.join(" "));
            json!({"pid": process.pid, "command": command, "ending": process.ending_in_words})
        });
        described.collect()
    }

    fn exceptions(&mut self) -> Vec<(usize, u64)> {
        let types = self.texts.keep(&self.report.exceptions, MAX_ROWS, "types of exception");
        types.into_iter().map(|thrown| (self.texts.name(&thrown.name), thrown.count)).collect()
    }

    fn pauses(&mut self) -> Vec<(u64, u64, u8)> {
        let mut pauses: Vec<_> = self.report.gc.pauses.iter().collect();
        pauses.sort_by_key(|pause| Reverse(pause.duration_ns));
        let longest = self.texts.keep(pauses, MAX_PAUSES, "GC pauses, the longest first");
        longest.iter().map(|pause| (pause.start_ns, pause.duration_ns, pause.generation)).collect()
    }

    fn methods(&mut self) -> Vec<Method> {
        let all = &self.report.methods;
        let mut order: Vec<_> = (0..all.len()).collect();
        order.sort_by_key(|&index| Reverse((all[index].total_ns, all[index].calls)));
        let kept = self.texts.keep(order, MAX_METHODS, "methods, the costliest first");
        let places: FxHashMap<_, _> = kept.iter().enumerate().map(|(place, &index)| (index, place)).collect();

        let mut edges = Vec::new();
        for (callee, &index) in kept.iter().enumerate() {
            let callers = all[index].callers.iter();
            edges.extend(
                callers.filter_map(|it| Some((callee, (*places.get(&it.method)?, it.calls, it.total_ns)))),
            );
        }
        edges.sort_by_key(|&(_, (_, calls, total_ns))| Reverse((total_ns, calls)));

        let row = |&index: &usize| {
            let it = &all[index];
            let place = if it.line == 0 { it.file.clone() } else { format!("{}:{}", it.file, it.line) };
            let [name, image, place] = [&it.name, &it.image, &place].map(|text| self.texts.name(text));
            (
                name,
                image,
                place,
                it.calls,
                it.total_ns,
                it.self_ns,
                it.median_ns,
                it.p99_ns,
                it.max_ns,
                it.timed_calls,
                it.estimated,
                Vec::new(),
            )
        };
        let mut methods: Vec<Method> = kept.iter().map(row).collect();
        for (callee, caller) in
            self.texts.keep(edges, MAX_CALLERS, "pairs of caller and callee, the costliest first")
        {
            let (.., callers) = &mut methods[callee];
            callers.push(caller);
        }
        methods
    }

    fn flames(&mut self) -> Vec<Flame> {
        let calls = if Weight::Time.is_in(self.report) { Weight::Time } else { Weight::Calls };
        let mut flames = Vec::new();
        for weights in [
            &[calls][..],
            &[Weight::Samples],
            &[Weight::Waiting],
            &[Weight::Bytes, Weight::Allocations, Weight::LiveBytes],
        ] {
            let stacks = Stacks::of(self.report, weights[0]);
            self.texts.folded.extend(stacks.warning().map(|warning| format!("In a flame graph, {warning}.")));
            for &weight in weights.iter().filter(|weight| weight.is_in(self.report)) {
                let limit = if flames.is_empty() { MAX_FRAMES } else { MAX_FRAMES / 2 };
                flames.push(self.flame(&stacks, weight, limit));
            }
        }
        flames
    }

    fn flame(&mut self, stacks: &Stacks, weight: Weight, limit: usize) -> Flame {
        let Pruned { bars, total, left_out } = Pruned::new(stacks, weight, limit);
        if let Some((count, widest)) = left_out {
            self.texts.folded.push(format!(
                "The flame graph “{}” leaves out {} frames of at most {} each. They count towards their callers.",
                weight.title(),
                text::count(count as u64),
                weight.spell(widest),
            ));
        }
        let frames = bars.iter().map(|bar| {
            (bar.depth, self.texts.name(stacks.frames[bar.frame as usize].name), bar.total, bar.own)
        });
        let mark = if weight.is_estimated(self.report) { " (estimated)" } else { "" };
        Flame {
            title: format!("{}{mark}", weight.title()),
            unit: weight.unit(),
            total,
            frames: frames.collect(),
        }
    }

    fn threads(&mut self, timeline: &Timeline, scope: &Scope) -> Vec<Thread> {
        let longest = timeline.longest();
        if longest.floor_ns > 0 {
            let floor = text::duration(longest.floor_ns);
            self.texts.folded.push(format!("The timeline leaves out calls of {floor} or less."));
        }
        if self.report.methods.iter().any(|method| method.timed_calls < method.calls) {
            self.texts
                .folded
                .push("The timeline and the slowest calls leave out calls that were only counted.".into());
        }
        if longest.is_too_deep {
            self.texts.folded.push(format!("The timeline leaves out calls more than {MAX_DEPTH} deep."));
        }
        let slices = longest.slices();
        let mut lanes: Vec<_> = slices.chunk_by(|a, b| a.thread == b.thread).collect();
        lanes.sort_by_key(|slices| Reverse(slices.iter().max()));
        let mut lanes = self.texts.keep(
            lanes,
            MAX_THREADS,
            "threads on the timeline, those with the longest calls first",
        );
        lanes.sort_by_key(|slices| (self.catalog.thread(slices[0].thread).process, slices[0].start_ns));

        let catalog = self.catalog;
        let threads = lanes.into_iter().map(|slices| {
            let id = slices[0].thread;
            let thread = catalog.thread(id);
            let origin_ns = scope.origin_ns(catalog, thread.process);
            let label = match self.report.processes.len() {
                ..=1 => format!("tid {}", thread.os_id),
                _ => format!("{}, tid {}", facts::program_name(catalog, thread.process), thread.os_id),
            };
            let (name, label) = (self.thread_name(id), self.texts.shortened(&label));
            let slices = slices.iter().map(|slice| {
                let name = match slice.what {
                    What::Call(method) => self.texts.name(&catalog.method(method).name),
                    What::Wait(kind) => self.texts.name(&text::wait_label(kind, "")),
                };
                (slice.depth.0, name, slice.start_ns.saturating_sub(origin_ns), slice.duration_ns)
            });
            Thread { id: id.index(), name, label, slices: slices.collect() }
        });
        threads.collect()
    }

    /// With the number that `--thread` takes.
    fn thread_name(&mut self, id: ThreadId) -> String {
        format!("{} #{}", self.texts.shortened(facts::thread_name(self.catalog, id)), id.index())
    }

    fn slow_lists(&mut self) -> Vec<Value> {
        let lists = [("Slowest", &self.report.slowest), ("Far above their median", &self.report.outliers)];
        let filled = lists.into_iter().filter(|(_, calls)| !calls.is_empty());
        let described = filled.map(|(title, calls)| {
            let calls = self.texts.keep(calls, MAX_ROWS, "slow calls");
            json!({"title": title, "calls": calls.into_iter().map(|call| self.slow_call(call)).collect::<Value>()})
        });
        described.collect()
    }

    fn slow_call(&mut self, call: &SlowCall) -> Value {
        let arguments = call.arguments.iter().map(|argument| {
            let name = if argument.name.is_empty() { argument.role } else { &argument.name };
            format!("{name} = {}", argument.value)
        });
        let values: Vec<_> = call.value.iter().map(i64::to_string).chain(arguments).collect();
        let spent: Vec<_> =
            call.spent.iter().map(|it| (self.texts.name(&it.name), it.calls, it.total_ns)).collect();
        let waits = call.waits.iter().flatten().map(|wait| {
            let waker =
                wait.woken_by.iter().map(|waker| format!(", {}", text::waker_in_words(wait.kind, waker)));
            (text::wait_in_words(wait.kind, &wait.name) + &waker.collect::<String>(), wait.total_ns)
        });
        let states = call.running_ns.map(|time_ns| ("running".into(), time_ns)).into_iter().chain(waits);
        let states: Vec<_> = states.map(|(words, time_ns)| (self.texts.name(&words), time_ns)).collect();
        json!({
            "states": states,
            "name": self.texts.name(&call.name),
            "thread": call.thread,
            "threadName": self.thread_name(ThreadId::from_index(call.thread)),
            "start": call.start_ns,
            "duration": call.duration_ns,
            "own": call.self_ns,
            "gc": call.gc_ns,
            "value": self.texts.shortened(&values.join(", ")),
            "spent": spent,
        })
    }

    fn heap(&mut self) -> Value {
        let heap = &self.report.allocations;
        let mut by_method = FxHashMap::<&str, Usage>::default();
        for line in &heap.lines {
            *by_method.entry(&line.origin.name).or_default() += line.usage;
        }
        let mut methods: Vec<_> = by_method.into_iter().collect();
        methods.sort_by_key(|&(name, usage)| (Reverse(usage.bytes), name));
        let types = heap.types.iter().map(|group| (group.name.as_str(), group.usage));
        json!({
            "count": heap.count,
            "bytes": heap.bytes,
            "peak": heap.peak_bytes,
            "estimated": heap.estimated,
            "caveats": self.sentences(&heap.caveats, "remarks on the heap"),
            "points": heap.timeline.iter().map(|point| json!([point.time_ns, point.bytes])).collect::<Value>(),
            "types": self.usages(types.collect(), "allocated types, the largest first"),
            "methods": self.usages(methods, "allocating methods, the largest first"),
        })
    }

    fn usages(&mut self, rows: Vec<(&str, Usage)>, what: &str) -> Value {
        let rows = self.texts.keep(rows, MAX_ROWS, what).into_iter();
        rows.map(|(name, it)| {
            json!({"name": self.texts.name(name), "count": it.count, "bytes": it.bytes, "live": it.live_bytes})
        })
        .collect()
    }
}
