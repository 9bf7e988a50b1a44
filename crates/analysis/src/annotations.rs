//! What a program says about itself: marks and counters.

use std::collections::HashMap;

use ringtrace_trace::{Catalog, CounterId, MethodId, ProcessId};
use rustc_hash::FxHashMap;

use crate::{CounterStats, MarkStats, Number, Scope};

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
