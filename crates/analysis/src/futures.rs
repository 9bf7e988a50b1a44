//! The latency of futures: by function, and the slowest one by one.

use std::cmp::Reverse;
use std::collections::HashMap;

use ringtrace_trace::{Catalog, EndedFuture, MethodId, ProcessId};

use crate::durations::Durations;
use crate::names::{Names, name_and_image};
use crate::ranking::Ranking;
use crate::{Argument, AwaitedChild, FutureStats, MethodStats, Scope, SlowFuture, add, slot};

#[derive(Debug, Default)]
struct Function {
    latencies: Durations,
    cancelled: u64,
    /// Enters and resumes that were no polls.
    other_entries: u64,
}

/// A future, with its process and the time of its end. Its `start_ns` is still to be worked out.
type Kept = (SlowFuture, ProcessId, u64);

#[derive(Debug)]
pub(crate) struct Futures {
    names: Names,
    /// By method number.
    functions: Vec<Function>,
    overall: Ranking<Kept>,
    with_values: Ranking<Kept>,
    serial: u64,
}

impl Futures {
    pub fn new(slowest: usize) -> Self {
        let (overall, with_values) = (Ranking::new(slowest), Ranking::new(slowest));
        Self { names: Names::default(), functions: Vec::new(), overall, with_values, serial: 0 }
    }

    fn function(&mut self, catalog: &Catalog, method: MethodId) -> &mut Function {
        slot(&mut self.functions, self.names.number(catalog, method) as usize)
    }

    pub fn add_latency(&mut self, catalog: &Catalog, method: MethodId, latency_ns: u64, is_cancelled: bool) {
        let function = self.function(catalog, method);
        function.latencies.add(latency_ns);
        function.cancelled += u64::from(is_cancelled);
    }

    pub fn add_details(
        &mut self,
        catalog: &Catalog,
        process: ProcessId,
        time: u64,
        future: &EndedFuture<'_>,
    ) {
        add(&mut self.function(catalog, future.method).other_entries, future.other_entries.into());
        self.serial += 1;
        let has_values = future.value.is_some() || !future.arguments.is_empty();
        for ranking in std::iter::once(&mut self.overall).chain(has_values.then_some(&mut self.with_values)) {
            if ranking.wants(future.latency_ns) {
                ranking.insert(future.latency_ns, self.serial, (describe(catalog, future), process, time));
            }
        }
    }

    pub fn slowest(&self, catalog: &Catalog, scope: &Scope) -> Vec<SlowFuture> {
        let placed = |(future, process, end): &Kept| SlowFuture {
            start_ns: scope.since_start(catalog, *process, end.saturating_sub(future.latency_ns)),
            ..future.clone()
        };
        self.overall.joined(&self.with_values).into_iter().map(placed).collect()
    }

    pub fn summarize(&self, catalog: &Catalog, methods: &[MethodStats]) -> Vec<FutureStats> {
        if self.functions.is_empty() {
            return Vec::new();
        }
        let polled: HashMap<_, _> =
            methods.iter().map(|method| ((&method.name, &method.image), method)).collect();
        let describe = |(number, Function { latencies, cancelled, other_entries }): (usize, &Function)| {
            let (name, image) = name_and_image(catalog, self.names.id(number as u32));
            let method = polled.get(&(&name, &image));
            FutureStats {
                completed: latencies.count() - cancelled,
                cancelled: *cancelled,
                polls: method
                    .map_or(0, |it| it.calls.saturating_add(it.resumes).saturating_sub(*other_entries)),
                busy_ns: method.map_or(0, |method| method.total_ns),
                latency_median_ns: latencies.percentile(50),
                latency_p99_ns: latencies.percentile(99),
                latency_max_ns: latencies.max(),
                name: name.clone(),
                image: image.clone(),
            }
        };
        let mut futures: Vec<_> = self.functions.iter().enumerate().map(describe).collect();
        futures.sort_by_key(|future| Reverse(future.latency_max_ns));
        futures
    }
}

pub(crate) fn describe(catalog: &Catalog, future: &EndedFuture<'_>) -> SlowFuture {
    let name_of = |method| catalog.method(method).name.clone();
    let mut awaited: Vec<_> = future
        .awaited
        .iter()
        .map(|(method, total_ns)| AwaitedChild { name: name_of(method), total_ns })
        .collect();
    awaited.sort_by_key(|child| Reverse(child.total_ns));
    let argument = |(name, value): (&str, &str)| Argument {
        role: if name == "this" { "this" } else { "parameter" },
        name: name.into(),
        value: value.into(),
    };
    let (name, image) = name_and_image(catalog, future.method);
    SlowFuture {
        name,
        image,
        parent: (future.parent != MethodId::NONE).then(|| name_of(future.parent)),
        value: future.value,
        arguments: future.named_arguments().map(argument).collect(),
        start_ns: 0,
        latency_ns: future.latency_ns,
        busy_ns: future.busy_ns,
        cancelled: future.cancelled,
        awaited,
    }
}
