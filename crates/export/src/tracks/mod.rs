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

use std::cmp::Ordering;
use std::io;

use ringtrace_analysis::heap::sample_weight;
use ringtrace_analysis::{process_of, text};
use ringtrace_trace::{
    ArgumentRole, Batch, CallStacks, Catalog, EndedCall, EndedFuture, Event, Exit, GcPhase, ManagedEvent,
    Move, OpenCall, ProcessId, Sink, ThreadId, slot,
};

pub(crate) use chrome::Chrome;
use format::{At, Detail, Details, Kind, Label, Number, Place, Series, TrackFormat};
pub(crate) use perfetto::Perfetto;
pub(crate) use speedscope::Speedscope;

use crate::Exporter;
use crate::facts::{self, NARROW_IT};

/// The least time between two points of a thread's count of allocated bytes.
const ALLOCATION_STEP_NS: u64 = 1_000_000;

/// A call keeps no more values than this, so that a loop which adds them cannot fill memory.
const MAX_DETAILS: usize = 64;

/// Stands for a call that is too deep for the viewer, with all that it calls.
const DEEPER: Label = Label::Text("[deeper calls]");

/// The values of one call, each with its name.
type CallDetails = Vec<(String, Detail)>;

fn attach(details: &mut CallDetails, name: &str, detail: Detail) {
    if details.len() < MAX_DETAILS {
        // Viewers keep one value for each name.
        let is_taken = details.iter().any(|(taken, _)| taken == name);
        details.push((if is_taken { format!("{name} {}", details.len() + 1) } else { name.into() }, detail));
    }
}

/// The value that an event gives to the innermost call, with its name.
fn detail_of(event: Event<'_>) -> Option<(&str, Detail)> {
    match event {
        Event::Value { value } => Some(("value", Detail::Integer(value))),
        Event::Argument { role, name, value } => {
            let name = match role {
                ArgumentRole::This => "this",
                ArgumentRole::Result => "result",
                _ if name.is_empty() => "argument",
                _ => name,
            };
            Some((name, Detail::Text(value.into())))
        }
        _ => None,
    }
}

#[derive(Default)]
struct ThreadState {
    /// The calls so far in the open slice of [`DEEPER`].
    deeper_calls: u64,
    pause_start_ns: Option<u64>,
    allocated_bytes: u64,
    /// The time and value of the latest point of `allocated_bytes`.
    allocation_point: (u64, u64),
}

impl ThreadState {
    fn plot_allocations(&mut self, format: &mut impl TrackFormat, at: At) -> io::Result<()> {
        self.allocation_point = (at.time_ns, self.allocated_bytes);
        format.point(at, Series::AllocatedBy(at.thread), Number::Whole(signed(self.allocated_bytes)))
    }
}

/// Feeds a trace to a [`TrackFormat`].
pub(crate) struct Tracks<F> {
    format: F,
    stacks: CallStacks<CallDetails>,
    threads: Vec<ThreadState>,
    entries: u64,
    slices: u64,
    /// Calls that are too deep to have a slice of their own.
    deeper_calls: u64,
    counted_calls: u64,
    dropped_events: u64,
    has_untimed_calls: bool,
}

impl<F: TrackFormat> Tracks<F> {
    pub fn new(format: F) -> Self {
        Self {
            format,
            stacks: CallStacks::default(),
            threads: Vec::new(),
            entries: 0,
            slices: 0,
            deeper_calls: 0,
            counted_calls: 0,
            dropped_events: 0,
            has_untimed_calls: false,
        }
    }

    /// Shows a call that begins inside `depth` others.
    #[inline]
    fn begin_call(&mut self, place: Place, call: &OpenCall<CallDetails>, depth: usize) -> io::Result<()> {
        if depth >= F::MAX_DEPTH {
            slot(&mut self.threads, place.thread.index()).deeper_calls += 1;
            self.deeper_calls += 1;
        }
        let label = match depth.cmp(&F::MAX_DEPTH) {
            Ordering::Less => Label::Method(call.method),
            Ordering::Equal => DEEPER,
            Ordering::Greater => return Ok(()),
        };
        self.slices += 1;
        self.format.begin(
            place.at(call.start_ns),
            if call.is_resumed { Kind::Resumed } else { Kind::Call },
            label,
        )
    }

    #[inline]
    fn end_call(&mut self, place: Place, ended: EndedCall<CallDetails>) -> io::Result<()> {
        let EndedCall { call: OpenCall { method, start_ns, data: mut details, .. }, exit, depth, .. } = ended;
        let label = match depth.cmp(&F::MAX_DEPTH) {
            Ordering::Less => Label::Method(method),
            Ordering::Equal => {
                let calls = std::mem::take(&mut self.threads[place.thread.index()].deeper_calls);
                details = vec![("calls".into(), Detail::Integer(signed(calls)))];
                DEEPER
            }
            Ordering::Greater => return Ok(()),
        };
        if exit != Some(Exit::Return) {
            attach(&mut details, "ending", Detail::Text(facts::exit_name(exit).into()));
        }
        self.format.end(place.at(start_ns + ended.duration_ns), label, &details)
    }

    fn other_event(&mut self, at: At, event: Event) -> io::Result<()> {
        let state = slot(&mut self.threads, at.thread.index());
        let integer = |name: &str, value: u64| (name.to_owned(), Detail::Integer(signed(value)));
        match event {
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
            Event::Counted { thread, method, calls } => {
                self.counted_calls = self.counted_calls.saturating_add(calls);
                self.instant(
                    At { thread, ..at },
                    Kind::Counted,
                    Label::Method(method),
                    &[integer("calls", calls)],
                )?;
            }
            Event::Latency { method, duration_ns, cancelled } => {
                let details = [integer("duration_ns", duration_ns), integer("cancelled", cancelled.into())];
                self.instant(at, Kind::Future, Label::Method(method), &details)?;
            }
            Event::Flow { id, is_first } => {
                self.entries += 1;
                self.format.flow(at, id, is_first)?;
            }
            Event::Future { .. } => {
                EndedFuture::of(&event).map_or(Ok(()), |future| self.future(at, &future))?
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

    fn future(&mut self, end: At, future: &EndedFuture<'_>) -> io::Result<()> {
        let mut details = vec![("busy_ns".into(), Detail::Integer(signed(future.busy_ns)))];
        future.value.inspect(|&value| attach(&mut details, "value", Detail::Integer(value)));
        future
            .named_arguments()
            .for_each(|(name, value)| attach(&mut details, name, Detail::Text(value.into())));
        for (method, time_ns) in future.awaited.iter() {
            let name = &end.catalog.method(method).name;
            attach(&mut details, "awaited", Detail::Text(format!("{name}: {}", text::duration(time_ns))));
        }
        self.entries += 1;
        let start = At { time_ns: end.time_ns.saturating_sub(future.latency_ns), ..end };
        self.format.future(start, end, future.method, &details)
    }

    /// Shows a wait as a slice under the calls that are open.
    fn wait(&mut self, place: Place, (start_ns, end_ns): (u64, u64), label: &str) -> io::Result<()> {
        self.slices += 1;
        self.format.begin(place.at(start_ns), Kind::Wait, Label::Text(label))?;
        self.format.end(place.at(end_ns), Label::Text(label), &[])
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
        let place = Place::new(catalog, catalog.thread(thread).process, thread);
        let slices_before = self.slices;
        let mut stack = std::mem::take(self.stacks.of(batch));
        for (time, event) in batch {
            let depth = stack.len();
            match stack.follow(time, &event) {
                Move::Began(call) => self.begin_call(place, call, depth)?,
                Move::Ended(ended) => self.end_call(place, ended)?,
                Move::Stayed => {
                    if let Event::Wait { kind, duration_ns, name, .. } = event {
                        self.wait(place, stack.place_wait(time, duration_ns), &text::wait_label(kind, name))?;
                    }
                    if let Some((call, (name, detail))) = stack.last_mut().zip(detail_of(event)) {
                        attach(&mut call.data, name, detail);
                    }
                    let place = Place::new(catalog, process_of(catalog, thread, &event), thread);
                    self.other_event(place.at(time), event)?;
                }
            }
        }
        *self.stacks.of(batch) = stack;
        let process = catalog.process(place.process);
        self.has_untimed_calls |= self.slices > slices_before && process.has_calls && !process.is_timed;
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        for (thread, stack, end_ns) in std::mem::take(&mut self.stacks).at_end(catalog) {
            let place = Place::new(catalog, catalog.thread(thread).process, thread);
            let state = slot(&mut self.threads, thread.index());
            if state.allocation_point.1 != state.allocated_bytes {
                state.plot_allocations(&mut self.format, place.at(end_ns))?;
            }
            while let Some(ended) = stack.end(end_ns, None) {
                self.end_call(place, ended)?;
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
        if self.deeper_calls > 0 {
            warnings.push(format!(
                "Perfetto cannot nest calls more than {} deep, so slices named `[deeper calls]` stand for {}; \
                 speedscope shows every level",
                F::MAX_DEPTH,
                text::counted(self.deeper_calls, "call"),
            ));
        }
        if self.counted_calls > 0 {
            warnings.push(format!(
                "calls that were only counted have no slice, and this trace has {}; try html, flamegraph or pprof",
                text::count(self.counted_calls),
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

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
