//! The sink that takes a trace and yields its report.

use std::io;

use ringtrace_trace::{
    Batch, Catalog, EndedFuture, Event, Events, GcPhase, ManagedEvent, ProcessId, Sink, ThreadId, WaitKind,
    process_ends,
};
use rustc_hash::FxHashMap;

use crate::annotations::{Counters, Marks};
use crate::calls::{Calls, Folded, Folding, PathBudget, Ready, Stack};
use crate::estimate::Evidence;
use crate::futures::Futures;
use crate::heap::{HeapOptions, HeapSink};
use crate::managed::Managed;
use crate::overview::{self, ThreadTotals};
use crate::samples::SampleCounts;
use crate::site::Site;
use crate::waits::{Wait, Waits, Wake};
use crate::{Number, Report, Scope, add, caveats, patching};

/// What an [`Analysis`] keeps.
#[derive(Clone)]
pub struct Config {
    /// How many of the slowest calls.
    pub slowest: usize,
    /// How many paths of the call tree.
    pub paths: PathBudget,
    /// What to work out about allocations. Its choice of library frames holds for samples too.
    pub heap: HeapOptions,
    /// Whether each method gets the spread of its durations.
    pub spreads: bool,
    /// How many cores a long trace may use; `None` for all. With 1, no thread is started. The report is the same.
    pub cores: Option<usize>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            slowest: 10,
            paths: PathBudget::default(),
            heap: HeapOptions::default(),
            spreads: false,
            cores: None,
        }
    }
}

struct ThreadState {
    stack: Stack,
    totals: ThreadTotals,
    /// When it began to stop the world, if it is collecting garbage.
    collecting_since: Option<u64>,
}

impl ThreadState {
    fn new(catalog: &Catalog, id: ThreadId) -> Self {
        Self { stack: Stack::new(catalog, id), totals: ThreadTotals::default(), collecting_since: None }
    }
}

/// Streams a trace into a [`Report`]. Its memory follows the distinct methods, call paths and
/// threads, not the number of events.
pub struct Analysis {
    /// By id, those that were seen.
    threads: FxHashMap<ThreadId, ThreadState>,
    calls: Calls,
    folding: Folding,
    samples: SampleCounts,
    evidence: Evidence,
    marks: Marks,
    counters: Counters,
    futures: Futures,
    waits: Waits,
    managed: Managed,
    heap: HeapSink,
}

impl Analysis {
    /// An analysis that has seen nothing.
    pub fn new(config: Config) -> Self {
        Self {
            threads: FxHashMap::default(),
            calls: Calls::new(&config),
            folding: Folding::new(config.cores),
            samples: SampleCounts::default(),
            evidence: Evidence::default(),
            marks: Marks::default(),
            counters: Counters::default(),
            futures: Futures::new(config.slowest),
            waits: Waits::default(),
            managed: Managed::default(),
            heap: HeapSink::new(config.heap.clone()),
        }
    }

    /// The report of all that was seen, which the analysis then forgets.
    pub fn report(&mut self, catalog: &Catalog, scope: &Scope) -> Report {
        std::mem::replace(self, Self::new(Config::default())).into_report(catalog, scope)
    }

    /// The report of what was seen since the last such report, for a trace that is still coming. Open calls go on into the
    /// next, and the heap is that of the whole trace so far. It needs an analysis that was made with `config`.
    pub fn interval_report(&mut self, catalog: &Catalog, config: Config) -> Report {
        self.catch_up(catalog, true);
        let mut past = std::mem::replace(self, Self::new(config));
        std::mem::swap(&mut self.heap, &mut past.heap);
        let ends = process_ends(catalog, past.threads.iter().map(|(id, state)| (*id, state.totals.latest)));
        for (&id, old) in &past.threads {
            let (open, mut state) = (past.calls.hand_over(&old.stack), ThreadState::new(catalog, id));
            if !open.is_empty() {
                state.totals.latest = ends[catalog.thread(id).process.index()];
                self.calls.take_over(catalog, &mut state.stack, state.totals.latest, &open);
                self.threads.insert(id, state);
            }
        }
        Report { allocations: self.heap.so_far(catalog), ..past.into_report(catalog, &Scope::default()) }
    }

    fn into_report(mut self, catalog: &Catalog, scope: &Scope) -> Report {
        self.catch_up(catalog, true);
        self.calls.end_folding(&mut self.folding);
        let folds = !self.heap.options().library_frames;
        let mut report = Report { allocations: self.heap.into_heap(), ..Report::default() };
        report.notes.extend(report.allocations.gap_note.clone());
        let mut threads: Vec<_> = self.threads.into_iter().collect();
        threads.sort_by_key(|(id, _)| *id);
        let ends = process_ends(catalog, threads.iter().map(|(id, state)| (*id, state.totals.latest)));
        let (mut has_timed, mut has_untimed) = (false, false);
        let mut clock_ns = 0;
        for (id, ThreadState { stack, totals, .. }) in &mut threads {
            totals.open_stack = stack.open_methods();
            self.calls.close(stack, ends[catalog.thread(*id).process.index()]);
            add(&mut totals.calls, stack.calls);
            totals.total_ns = stack.total_ns();
            totals.waiting_ns = stack.waiting_ns;
            if stack.is_timed() {
                let cost_ps = catalog.process(catalog.thread(*id).process).clock_cost_ps;
                add(&mut clock_ns, (2 * stack.calls).saturating_mul(cost_ps) / 1000);
            }
            *if stack.is_timed() { &mut has_timed } else { &mut has_untimed } |= totals.calls > 0;
        }
        for process in 0..ends.len() {
            self.calls.settle_pauses(self.managed.pauses(), ProcessId::from_index(process), None);
            self.waits.wakers.settle(ProcessId::from_index(process), u64::MAX);
        }
        report.has_times = has_timed || !has_untimed;

        for (_, process) in catalog.processes().filter(|(id, _)| scope.has_process(*id)) {
            self.evidence.add_process(process);
            report.has_waits |= process.has_waits;
        }
        self.evidence.find_library_functions(catalog, scope.filter());
        report.is_adaptive = self.evidence.is_adaptive;

        self.managed.summarize(catalog, scope, &self.calls, &mut report);
        report.waits = self.waits.summarize(catalog, &self.calls);
        let places = self.calls.summarize(catalog, scope, self.managed.pauses(), &self.evidence, &mut report);
        if !report.is_adaptive {
            report.overhead.tracer_ns = clock_ns;
        }
        report.patching = patching::summarize(catalog);
        report.notes.extend(patching::note(&report.patching));
        report.notes.extend(caveats::of_counted_calls(&report, scope, self.evidence.has_samples()));
        report.notes.extend(caveats::of_timing(&report));
        report.notes.extend(caveats::of_unsampled_time(&report, self.evidence.sampled_ns()));
        let (period_ns, sampler) =
            (overview::sample_period_ns(catalog, scope), overview::sampler(catalog, scope));
        report.samples = self.samples.summarize(catalog, period_ns, sampler, folds);
        report.marks = self.marks.summarize(catalog, scope);
        report.counters = self.counters.summarize();
        report.futures = self.futures.summarize(catalog, &report.methods);
        report.slowest_futures = self.futures.slowest(catalog, scope);
        report.notes.extend(self.managed.hidden_calls_note(catalog, &report.methods));
        if has_timed && has_untimed {
            report.notes.push("Some processes only counted their calls, so those add no time.".into());
        }
        let threads = threads.into_iter().map(|(id, state)| (id, state.totals)).collect();
        overview::summarize(catalog, scope, threads, &ends, &places, &mut report);
        report.notes.extend(caveats::of_unpatched_library(&report));
        report
    }

    fn take_thread(&mut self, catalog: &Catalog, id: ThreadId) -> ThreadState {
        self.threads.remove(&id).unwrap_or_else(|| ThreadState::new(catalog, id))
    }

    /// Counts an event for the `thread` that it is about, which need not be the one whose batch it is in.
    fn credit(
        &mut self,
        catalog: &Catalog,
        thread: ThreadId,
        (id, state): (ThreadId, &mut ThreadState),
        update: impl FnOnce(&mut ThreadTotals),
    ) {
        let fresh = || ThreadState::new(catalog, thread);
        let state = if thread == id { state } else { self.threads.entry(thread).or_insert_with(fresh) };
        state.totals.events += 1;
        update(&mut state.totals);
    }

    /// Tells the estimates in which call a managed runtime compiled code or collected garbage.
    fn note_runtime_work(&mut self, state: &mut ThreadState, time: u64, event: &ManagedEvent<'_>) {
        match *event {
            ManagedEvent::Jit { duration_ns, .. } => self.calls.add_compilation(&state.stack, duration_ns),
            ManagedEvent::GcPhase { phase, .. } => match GcPhase::from_number(phase) {
                Some(GcPhase::StoppingWorld) => state.collecting_since = Some(time),
                Some(GcPhase::WorldRestarted) => {
                    let start = state.collecting_since.take().unwrap_or(time);
                    self.evidence.add_collection(state.stack.node(), time.saturating_sub(start));
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// Takes an event that ends a run of calls.
    fn record(
        &mut self,
        catalog: &Catalog,
        id: ThreadId,
        state: &mut ThreadState,
        time: u64,
        event: Event<'_>,
    ) {
        let process = overview::process_of(catalog, id, &event);
        match event {
            Event::Dropped { count } => return add(&mut state.totals.dropped, count),
            Event::Sample { thread, stack, .. } => {
                self.samples.add(stack);
                self.evidence.add_sample(catalog.process(process), stack);
                return self.credit(catalog, thread, (id, state), |totals| {
                    totals.samples += 1;
                    totals.latest = totals.latest.max(time);
                });
            }
            Event::Counted { calls: 0, .. } => {}
            Event::Counted { thread, method, calls } => {
                self.calls.add_counted(catalog, method, calls);
                return self.credit(catalog, thread, (id, state), |totals| add(&mut totals.calls, calls));
            }
            Event::Value { value } => state.stack.set_value(value),
            Event::Argument { role, name, value } => state.stack.add_argument(role, name, value),
            Event::Mark { name } => self.marks.add(process, name, time),
            Event::Counter { counter, value } => {
                self.counters.add(catalog, process, counter, time, Number::Whole(value))
            }
            Event::CounterFloat { counter, value } => {
                self.counters.add(catalog, process, counter, time, Number::Fraction(value));
            }
            Event::Latency { method, duration_ns, cancelled } => {
                self.futures.add_latency(catalog, method, duration_ns, cancelled);
            }
            Event::Future { .. } => {
                EndedFuture::of(&event)
                    .inspect(|future| self.futures.add_details(catalog, process, time, future));
            }
            Event::Wait { stack, kind, duration_ns, object, name } => {
                let (start, site) = (time.saturating_sub(duration_ns), Site::new(stack, state.stack.node()));
                let waker = (object != 0).then(|| self.waits.wakers.ask(process, start, time, object));
                let wait = Wait { kind, name: self.waits.name(name), site, duration_ns, waker };
                if kind == WaitKind::Lock && name != WaitKind::MONITOR {
                    self.managed.add_native_lock((catalog.process(process).pid, object), &wait);
                }
                self.waits.add(&wait);
                self.calls.add_wait(&mut state.stack, time, wait);
            }
            Event::Wake { stack, object } => {
                let wake = Wake { thread: id, stack, call_path: state.stack.node() };
                self.waits.wakers.add_wake(process, time, object, wake);
            }
            Event::Managed(event) => {
                if catalog.process(process).is_adaptive {
                    self.note_runtime_work(state, time, &event);
                }
                self.managed.add(catalog, process, id, time, state.stack.node(), &event);
            }
            _ => {}
        }
        state.totals.events += 1;
    }

    fn follow(&mut self, catalog: &Catalog, id: ThreadId, state: &mut ThreadState, events: &mut Events<'_>) {
        loop {
            state.totals.events += self.calls.take_run(catalog, &mut state.stack, events);
            let Some((time, event)) = events.next() else { break };
            self.record(catalog, id, state, time, event);
        }
    }

    /// Takes a batch in its turn, with what was folded of it.
    fn take(&mut self, catalog: &Catalog, batch: &Batch, folded: Option<&Folded>) {
        let (id, mut state) = (batch.thread(), self.take_thread(catalog, batch.thread()));
        let (mut done, mut earlier) = (0, None);
        if let Some(folded) = folded {
            self.calls.merge_paths(catalog, folded);
            for run in &folded.runs {
                let mut events = batch.part(done..run.events.start, earlier);
                self.follow(catalog, id, &mut state, &mut events);
                self.calls.merge_run(&mut state.stack, folded, run);
                state.totals.events += run.events.len() as u64;
                (done, earlier) = (run.events.end, Some(events));
            }
        }
        self.follow(catalog, id, &mut state, &mut batch.part(done..batch.len(), earlier));
        state.totals.latest = state.totals.latest.max(batch.time_range().map_or(0, |(_, last)| last));
        state.stack.shrink_if_idle();
        self.calls.settle_if_full(self.managed.pauses(), &state.stack);
        self.threads.insert(id, state);
    }

    /// Takes what has come back from being folded, or waits for `all` of it.
    fn catch_up(&mut self, catalog: &Catalog, all: bool) {
        while let Some(ready) = self.folding.next(all) {
            match ready {
                Ready::Batch(folded) => {
                    self.take(catalog, &folded.batch, Some(&folded));
                    self.folding.reuse(folded);
                }
                Ready::Watermark(process, time_ns) => {
                    self.calls.settle_pauses(self.managed.pauses(), process, Some(time_ns));
                    self.managed.watermark(process, time_ns);
                    self.waits.wakers.settle(process, time_ns);
                }
            }
        }
    }
}

impl Sink for Analysis {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let id = batch.thread();
        let state = self.threads.entry(id).or_insert_with(|| ThreadState::new(catalog, id));
        if !self.folding.offer(batch, &self.calls, &state.stack) {
            self.take(catalog, batch, None);
        }
        // Whose an event of no thread is depends on what the catalog holds now.
        self.catch_up(catalog, id == ThreadId::NONE);
        self.heap.events(catalog, batch)
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.folding.add_watermark(process, time_ns);
        self.catch_up(catalog, false);
        self.heap.watermark(catalog, process, time_ns)
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.heap.finish(catalog)
    }

    fn wants_earlier_events(&self) -> bool {
        true
    }

    fn earlier_events(&mut self, catalog: &Catalog, batch: &Batch, from_ns: u64) -> io::Result<()> {
        self.heap.earlier_events(catalog, batch, from_ns)
    }
}

/// Gives a trace to two sinks in one pass.
pub struct Both<A, B>(pub A, pub B);

impl<A: Sink, B: Sink> Sink for Both<A, B> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.0.events(catalog, batch)?;
        self.1.events(catalog, batch)
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.0.watermark(catalog, process, time_ns)?;
        self.1.watermark(catalog, process, time_ns)
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.0.finish(catalog)?;
        self.1.finish(catalog)
    }

    fn wants_earlier_events(&self) -> bool {
        self.0.wants_earlier_events() || self.1.wants_earlier_events()
    }

    fn earlier_events(&mut self, catalog: &Catalog, batch: &Batch, from_ns: u64) -> io::Result<()> {
        self.0.earlier_events(catalog, batch, from_ns)?;
        self.1.earlier_events(catalog, batch, from_ns)
    }
}
