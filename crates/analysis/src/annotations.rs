//! What a program says about itself: marks, counters, and the latency of its futures.

use std::cmp::Reverse;
use std::collections::HashMap;

use ringtrace_trace::{Catalog, CounterId, MethodId, ProcessId};
use rustc_hash::FxHashMap;

use crate::durations::Durations;
use crate::names::{Names, name_and_image};
use crate::{CounterStats, FutureStats, MarkStats, MethodStats, Number, Scope, slot};

#[derive(Debug, Default)]
pub(crate) struct Marks {
    /// The count, and the first and last time.
    seen: FxHashMap<(ProcessId, MethodId), (u64, u64, u64)>,
}

impl Marks {
    pub fn add(&mut self, process: ProcessId, name: MethodId, time: u64) {
        let (count, first, last) = self.seen.entry((process, name)).or_insert((0, time, time));
        (*count, *first, *last) = (*count + 1, time.min(*first), time.max(*last));
    }

    pub fn summarize(&self, catalog: &Catalog, scope: &Scope) -> Vec<MarkStats> {
        let mut marks = HashMap::<&str, MarkStats>::new();
        for (&(process, id), &(count, first, last)) in &self.seen {
            let name = &catalog.method(id).name;
            let blank = || MarkStats { name: name.clone(), first_ns: u64::MAX, ..MarkStats::default() };
            let mark = marks.entry(name).or_insert_with(blank);
            mark.count += count;
            mark.first_ns = mark.first_ns.min(scope.since_start(catalog, process, first));
            mark.last_ns = mark.last_ns.max(scope.since_start(catalog, process, last));
        }
        let mut marks: Vec<_> = marks.into_values().collect();
        marks.sort_by(|a, b| (a.first_ns, &a.name).cmp(&(b.first_ns, &b.name)));
        marks
    }
}

#[derive(Debug)]
struct Readings {
    stats: CounterStats,
    first_time: u64,
    last_time: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    by_id: FxHashMap<(ProcessId, CounterId), usize>,
    by_name: HashMap<(ProcessId, String), usize>,
    readings: Vec<Readings>,
}

impl Counters {
    pub fn add(&mut self, catalog: &Catalog, process: ProcessId, id: CounterId, time: u64, value: Number) {
        let counter = catalog.counter(id);
        let (unit, value) = mono_unit(counter.flags, value);
        let index = *self.by_id.entry((process, id)).or_insert_with(|| {
            let name = match counter.category.as_str() {
                "" => counter.name.clone(),
                category => format!("{category}: {}", counter.name),
            };
            *self.by_name.entry((process, name.clone())).or_insert_with(|| {
                let (pid, [first, last, min, max]) = (catalog.process(process).pid, [value; 4]);
                let stats = CounterStats { name, pid, unit, count: 0, first, last, min, max };
                self.readings.push(Readings { stats, first_time: time, last_time: time });
                self.readings.len() - 1
            })
        });
        let Readings { stats, first_time, last_time } = &mut self.readings[index];
        stats.count += 1;
        if time < *first_time {
            (*first_time, stats.first) = (time, value);
        }
        if time >= *last_time {
            (*last_time, stats.last) = (time, value);
        }
        if is_less(value, stats.min) {
            stats.min = value;
        }
        if is_less(stats.max, value) {
            stats.max = value;
        }
    }

    /// Those that changed come first, then those that were not zero.
    pub fn summarize(self) -> Vec<CounterStats> {
        let mut counters: Vec<_> = self.readings.into_iter().map(|readings| readings.stats).collect();
        counters.sort_by_cached_key(|counter| {
            (counter.min == counter.max, counter.last.as_f64() == 0.0, counter.name.clone(), counter.pid)
        });
        counters
    }
}

fn is_less(a: Number, b: Number) -> bool {
    match (a, b) {
        (Number::Whole(a), Number::Whole(b)) => a < b,
        _ => a.as_f64() < b.as_f64(),
    }
}

/// The unit that Mono's flags give a counter, and its value in that unit.
fn mono_unit(flags: u32, value: Number) -> (&'static str, Number) {
    const INTERVAL_TYPE: u32 = 7;
    match (flags & 0xff, flags >> 24 & 0xf, value) {
        (INTERVAL_TYPE, _, Number::Whole(microseconds)) => {
            ("ns", Number::Whole(microseconds.saturating_mul(1000)))
        }
        (_, 1, _) => ("bytes", value),
        (_, 2, Number::Whole(ticks)) => ("ns", Number::Whole(ticks.saturating_mul(100))),
        _ => ("", value),
    }
}

#[derive(Debug, Default)]
pub(crate) struct Futures {
    names: Names,
    /// By method number: the latencies, and how many were cancelled.
    ended: Vec<(Durations, u64)>,
}

impl Futures {
    pub fn add(&mut self, catalog: &Catalog, method: MethodId, latency_ns: u64, is_cancelled: bool) {
        let (latencies, cancelled) = slot(&mut self.ended, self.names.number(catalog, method) as usize);
        latencies.add(latency_ns);
        *cancelled += u64::from(is_cancelled);
    }

    pub fn summarize(&self, catalog: &Catalog, methods: &[MethodStats]) -> Vec<FutureStats> {
        if self.ended.is_empty() {
            return Vec::new();
        }
        let polled: HashMap<_, _> =
            methods.iter().map(|method| ((&method.name, &method.image), method)).collect();
        let describe = |(number, (latencies, cancelled)): (usize, &(Durations, u64))| {
            let (name, image) = name_and_image(catalog, self.names.id(number as u32));
            let method = polled.get(&(&name, &image));
            FutureStats {
                completed: latencies.count() - cancelled,
                cancelled: *cancelled,
                polls: method.map_or(0, |method| method.calls + method.resumes),
                busy_ns: method.map_or(0, |method| method.total_ns),
                latency_median_ns: latencies.percentile(50),
                latency_p99_ns: latencies.percentile(99),
                latency_max_ns: latencies.max(),
                name: name.clone(),
                image: image.clone(),
            }
        };
        let mut futures: Vec<_> = self.ended.iter().enumerate().map(describe).collect();
        futures.sort_by_key(|future| Reverse(future.latency_max_ns));
        futures
    }
}
