//! Formats that lay events out along time, one track for each thread.
//!
//! [`Tracks`] decides what is shown; a [`TrackFormat`] only spells it.

mod chrome;
mod format;
mod numbering;
mod perfetto;
mod perfetto_messages;
mod speedscope;
mod spool;

use std::io;

use ringtrace_analysis::heap::sample_weight;
use ringtrace_analysis::{process_of, text};
use ringtrace_trace::{
    ArgumentRole, Batch, Catalog, Event, Exit, GcPhase, ManagedEvent, MethodId, ProcessId, Sink, ThreadId,
};

pub(crate) use chrome::Chrome;
use format::{At, Detail, Details, Kind, Label, Number, Series, TrackFormat};
pub(crate) use perfetto::Perfetto;
pub(crate) use speedscope::Speedscope;

use crate::Exporter;
use crate::facts::{self, NARROW_IT, slot};

/// The least time between two points of a thread's count of allocated bytes.
const ALLOCATION_STEP_NS: u64 = 1_000_000;

/// A call keeps no more values than this, so that a loop which adds them cannot fill memory.
const MAX_DETAILS: usize = 64;

#[derive(Default)]
struct ThreadState {
    depth: usize,
    /// Values of the open calls, innermost last.
    details: Vec<(String, Detail)>,
    /// For each of those, the depth of its call.
    detail_depths: Vec<usize>,
    /// The time of its latest event, on the clock of the events.
    latest_ns: u64,
    /// When a call last began or ended, since the start of the trace.
    latest_call_ns: u64,
    pause_start_ns: Option<u64>,
    allocated_bytes: u64,
    /// The time and value of the latest point of `allocated_bytes`.
    allocation_point: (u64, u64),
}

impl ThreadState {
    fn first_detail_of_innermost(&self) -> usize {
        self.detail_depths.partition_point(|&depth| depth < self.depth)
    }

    fn attach(&mut self, name: &str, detail: Detail) {
        let own = &self.details[self.first_detail_of_innermost()..];
        if self.depth == 0 || own.len() >= MAX_DETAILS {
            return;
        }
        // Viewers keep one value for each name.
        let is_taken = own.iter().any(|(taken, _)| taken == name);
        let name = if is_taken { format!("{name} {}", own.len() + 1) } else { name.into() };
        self.details.push((name, detail));
        self.detail_depths.push(self.depth);
    }

    /// Viewers refuse calls whose times go backwards, as a damaged trace's may.
    fn in_order<'a>(&mut self, at: At<'a>) -> At<'a> {
        self.latest_call_ns = self.latest_call_ns.max(at.time_ns);
        At { time_ns: self.latest_call_ns, ..at }
    }

    fn open(
        &mut self,
        format: &mut impl TrackFormat,
        at: At,
        kind: Kind,
        method: MethodId,
    ) -> io::Result<()> {
        self.depth += 1;
        format.begin(self.in_order(at), kind, Label::Method(method))
    }

    fn close(&mut self, format: &mut impl TrackFormat, at: At) -> io::Result<()> {
        if self.depth > 0 {
            let at = self.in_order(at);
            let first = self.first_detail_of_innermost();
            format.end(at, &self.details[first..])?;
            self.details.truncate(first);
            self.detail_depths.truncate(first);
            self.depth -= 1;
        }
        Ok(())
    }

    fn plot_allocations(&mut self, format: &mut impl TrackFormat, at: At) -> io::Result<()> {
        self.allocation_point = (at.time_ns, self.allocated_bytes);
        format.point(at, Series::AllocatedBy(at.thread), Number::Whole(signed(self.allocated_bytes)))
    }
}

/// Feeds a trace to a [`TrackFormat`].
pub(crate) struct Tracks<F> {
    format: F,
    threads: Vec<ThreadState>,
    entries: u64,
    slices: u64,
    dropped_events: u64,
    has_untimed_calls: bool,
}

impl<F: TrackFormat> Tracks<F> {
    pub fn new(format: F) -> Self {
        Self {
            format,
            threads: Vec::new(),
            entries: 0,
            slices: 0,
            dropped_events: 0,
            has_untimed_calls: false,
        }
    }

    fn other_event(&mut self, at: At, event: Event) -> io::Result<()> {
        let state = &mut self.threads[at.thread.index()];
        let integer = |name: &str, value: u64| (name.to_owned(), Detail::Integer(signed(value)));
        match event {
            Event::Value { value } => state.attach("value", Detail::Integer(value)),
            Event::Argument { role, name, value } => {
                let name = match role {
                    ArgumentRole::This => "this",
                    ArgumentRole::Result => "result",
                    _ if name.is_empty() => "argument",
                    _ => name,
                };
                state.attach(name, Detail::Text(value.into()));
            }
            Event::Alloc { size, .. } => {
                let interval = at.catalog.process(at.process).alloc_sample_bytes;
                let bytes = size as f64 * sample_weight(size, interval);
                state.allocated_bytes = state.allocated_bytes.saturating_add(bytes.round() as u64);
                if at.time_ns.saturating_sub(state.allocation_point.0) >= ALLOCATION_STEP_NS {
                    state.plot_allocations(&mut self.format, at)?;
                }
            }
            Event::Counter { counter, value } => {
                self.point(at, Series::Counter(counter), Number::Whole(value))?
            }
            Event::CounterFloat { counter, value } if value.is_finite() => {
                self.point(at, Series::Counter(counter), Number::Fraction(value))?;
            }
            Event::Mark { name } => self.instant(at, Kind::Mark, Label::Method(name), &[])?,
            Event::Sample { thread, stack, .. } => {
                let innermost = at.catalog.stack(stack).method;
                self.instant(At { thread, ..at }, Kind::Sample, Label::Method(innermost), &[])?;
            }
            Event::Latency { method, duration_ns, cancelled } => {
                let details = [integer("duration_ns", duration_ns), integer("cancelled", cancelled.into())];
                self.instant(at, Kind::Future, Label::Method(method), &details)?;
            }
            Event::Dropped { count } => {
                self.dropped_events = self.dropped_events.saturating_add(count);
                self.instant(at, Kind::Problem, Label::Text("Events dropped"), &[integer("count", count)])?;
            }
            Event::Managed(ManagedEvent::Throw { class, .. }) => {
                self.instant(at, Kind::Exception, Label::Text(&at.catalog.class(class).name), &[])?;
            }
            Event::Managed(ManagedEvent::Jit { method, duration_ns, precompiled: false, .. }) => {
                self.instant(at, Kind::Jit, Label::Method(method), &[integer("duration_ns", duration_ns)])?;
            }
            Event::Managed(ManagedEvent::GcResize { bytes }) => {
                self.point(at, Series::HeapSize, Number::Whole(signed(bytes)))?;
            }
            Event::Managed(ManagedEvent::GcPhase { phase, .. }) if phase == GcPhase::StoppingWorld as u8 => {
                state.pause_start_ns = Some(at.time_ns);
            }
            // A pause is written only once it is whole, since half of one would break the nesting.
            Event::Managed(ManagedEvent::GcPhase { phase, generation })
                if phase == GcPhase::WorldRestarted as u8 =>
            {
                if let Some(start_ns) = state.pause_start_ns.take() {
                    self.entries += 1;
                    let start = At { time_ns: start_ns.min(at.time_ns), ..at };
                    self.format.pause(start, at, &[integer("generation", generation.into())])?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn instant(&mut self, at: At, kind: Kind, label: Label, details: &Details) -> io::Result<()> {
        self.entries += 1;
        self.format.instant(at, kind, label, details)
    }

    fn point(&mut self, at: At, series: Series, value: Number) -> io::Result<()> {
        self.entries += 1;
        self.format.point(at, series, value)
    }
}

impl<F: TrackFormat> Sink for Tracks<F> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let thread = batch.thread();
        let process = catalog.thread(thread).process;
        let origin = origin_ns(catalog, process);
        let state = slot(&mut self.threads, thread.index());
        state.latest_ns = batch.time_range().map_or(0, |(_, last)| last).max(state.latest_ns);
        let slices_before = self.slices;
        for (time, event) in batch {
            let state = &mut self.threads[thread.index()];
            let at = At { catalog, process, thread, time_ns: time.saturating_sub(origin) };
            match event {
                Event::Enter(method) => state.open(&mut self.format, at, Kind::Call, method)?,
                Event::Resume(method) => state.open(&mut self.format, at, Kind::Resumed, method)?,
                Event::Leave(exit) => {
                    if exit != Exit::Return {
                        state.attach("ending", Detail::Text(facts::exit_name(exit).into()));
                    }
                    state.close(&mut self.format, at)?;
                }
                _ => {
                    let process = process_of(catalog, thread, &event);
                    let time_ns = time.saturating_sub(origin_ns(catalog, process));
                    self.other_event(At { process, time_ns, ..at }, event)?;
                }
            }
            self.slices += u64::from(matches!(event, Event::Enter(_) | Event::Resume(_)));
        }
        let process = catalog.process(process);
        self.has_untimed_calls |= self.slices > slices_before && process.has_calls && !process.is_timed;
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        let ends = facts::thread_ends(catalog, self.threads.iter().map(|state| state.latest_ns));
        for (index, state) in self.threads.iter_mut().enumerate() {
            let thread = ThreadId::from_index(index);
            let process = catalog.thread(thread).process;
            let at = At {
                catalog,
                process,
                thread,
                time_ns: ends[index].saturating_sub(origin_ns(catalog, process)),
            };
            if state.allocation_point.1 != state.allocated_bytes {
                state.plot_allocations(&mut self.format, at)?;
            }
            while state.depth > 0 {
                state.attach("ending", Detail::Text("open".into()));
                state.close(&mut self.format, at)?;
            }
        }
        let problems = facts::problems(catalog, self.dropped_events);
        for problem in &problems {
            let at = At { catalog, process: ProcessId::from_index(1), thread: ThreadId::NONE, time_ns: 0 };
            self.format.instant(
                at,
                Kind::Problem,
                Label::Text(&format!("Incomplete trace: {problem}")),
                &[],
            )?;
        }
        self.format.finish(catalog, &problems)
    }
}

impl<F: TrackFormat> Exporter for Tracks<F> {
    fn warnings(&self) -> Vec<String> {
        let (viewer, limit) = F::LIMIT;
        let entries = self.slices + self.entries;
        let mut warnings = Vec::new();
        if entries > limit {
            let (entries, limit) = (text::count(entries), text::count(limit));
            warnings.push(format!(
                "this export has {entries} entries, and {viewer} may not open more than about {limit}; {NARROW_IT}"
            ));
        }
        if self.has_untimed_calls {
            warnings.push("calls were recorded with `counts`, so they have no durations to show".into());
        } else if self.slices == 0 {
            warnings.push(
                "there are no calls to show; for allocations or samples try html, flamegraph or pprof".into(),
            );
        }
        warnings
    }
}

/// The zero of a process's times: the start of the first process. One whose clock reads earlier
/// than that, as another machine's may, starts at 0 itself.
fn origin_ns(catalog: &Catalog, process: ProcessId) -> u64 {
    catalog.process(ProcessId::from_index(1)).start_ns.min(catalog.process(process).start_ns)
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
