//! The selectors that every reading command takes.

mod calls;
mod scope;
mod unmatched;
mod value;

use std::io;

use ringtrace_trace::{
    Batch, Catalog, Event, ManagedEvent, MethodId, ProcessId, Sink, StackId, ThreadId, process_ends,
};

use self::calls::{Limits, OpenCalls};
use self::scope::{FileStart, nanoseconds, process_matches, thread_matches};
pub use self::scope::{Scope, Selection};
use self::value::{ValuedCalls, Wanted};
use crate::overview::process_of;
use crate::{add, slot};

/// Passes the selected part of a trace on to another sink.
///
/// Calls stay paired: one that is open at an edge of the window is resumed or suspended there, and
/// a call that is left out gives its time to its caller. A call is passed on only once it is known
/// to qualify, so it may follow a watermark or another kind of event with a later time.
pub struct Selector<S> {
    sink: S,
    choices: Choices,
    scope: Scope,
    is_everything: bool,
    /// By thread id.
    threads: Vec<ThreadState>,
    /// What `--value` leaves of a batch.
    valued: Batch,
    calls: Batch,
    /// With a minimum duration, other events go here, since they cannot wait for their calls.
    others: Batch,
    /// What happened to the heap before the window.
    earlier: Batch,
}

#[derive(Default)]
struct ThreadState {
    valued: ValuedCalls,
    open: OpenCalls,
    latest: u64,
    was_passed_over: bool,
}

/// The selection, and what it came to for each id so far.
#[derive(Default)]
struct Choices {
    selection: Selection,
    processes: Vec<Option<bool>>,
    /// Once selected, a thread stays so, whatever it is renamed to.
    threads: Vec<bool>,
    /// For each thread pattern, whether any thread has matched it.
    thread_hits: Vec<bool>,
    methods: Vec<Option<bool>>,
    /// Whether any frame passes the filter.
    stacks: Vec<bool>,
    value: Option<Wanted>,
    dropped_events: u64,
}

impl Choices {
    fn has_process(&mut self, catalog: &Catalog, id: ProcessId) -> bool {
        let patterns = &self.selection.processes;
        let matches = || patterns.iter().any(|pattern| process_matches(pattern, catalog.process(id)));
        patterns.is_empty() || *slot(&mut self.processes, id.index()).get_or_insert_with(matches)
    }

    fn has_thread(&mut self, catalog: &Catalog, id: ThreadId) -> bool {
        let thread = catalog.thread(id);
        for (index, pattern) in self.selection.threads.iter().enumerate() {
            if id != ThreadId::NONE && thread_matches(pattern, id, thread) {
                *slot(&mut self.thread_hits, index) = true;
                *slot(&mut self.threads, id.index()) = true;
            }
        }
        let is_chosen = self.selection.threads.is_empty() || self.threads.get(id.index()) == Some(&true);
        is_chosen && (id == ThreadId::NONE || self.has_process(catalog, thread.process))
    }

    #[inline]
    fn has_method(&mut self, catalog: &Catalog, id: MethodId) -> bool {
        let filter = &self.selection.filter;
        let allows =
            || filter.allows(&catalog.method(id).name, &catalog.image(catalog.method(id).image).name);
        filter.is_empty() || *slot(&mut self.methods, id.index()).get_or_insert_with(allows)
    }

    fn has_stack(&mut self, catalog: &Catalog, id: StackId) -> bool {
        if self.selection.filter.include.is_empty() {
            return true;
        }
        while self.stacks.len() <= id.index() {
            let stack = catalog.stack(StackId::from_index(self.stacks.len()));
            let mut frames = catalog.inlined(stack.method).filter(|&id| id != MethodId::NONE);
            let has_frame = self.stacks.get(stack.parent.index()) == Some(&true)
                || frames.any(|id| self.has_method(catalog, id));
            self.stacks.push(has_frame);
        }
        self.stacks[id.index()]
    }

    /// Whether to keep an event that is no part of a call. What concerns a whole process is kept
    /// for any of its threads: a block is no leak because an unselected thread frees it.
    fn has_event(&mut self, catalog: &Catalog, limits: &Limits, has_thread: bool, event: &Event<'_>) -> bool {
        use ManagedEvent::{Clause, Jit, Monitor, Throw};
        match *event {
            Event::Sample { thread, stack, .. } => {
                self.has_thread(catalog, thread) && self.has_stack(catalog, stack)
            }
            // Nothing says how long these took, but they are counted for being short.
            Event::Counted { thread, method, .. } => {
                limits.min_duration == 0
                    && self.has_thread(catalog, thread)
                    && self.has_method(catalog, method)
            }
            Event::Dropped { count } => {
                add(&mut self.dropped_events, count);
                true
            }
            Event::Alloc { stack, .. } | Event::Mapped { stack, .. } => {
                has_thread && self.has_stack(catalog, stack)
            }
            Event::Managed(Throw { stack, .. } | Monitor { stack, .. }) => {
                has_thread && (stack == StackId::NONE || self.has_stack(catalog, stack))
            }
            Event::Latency { method, duration_ns, .. }
            | Event::Future { method, latency_ns: duration_ns, .. } => {
                has_thread && duration_ns >= limits.min_duration && self.has_method(catalog, method)
            }
            Event::Managed(Jit { method, .. } | Clause { method, .. }) | Event::Mark { name: method } => {
                has_thread && self.has_method(catalog, method)
            }
            _ => true,
        }
    }
}

/// Whether an event may bear on what a heap holds later.
fn is_of_heap(event: &Event<'_>) -> bool {
    use Event::{Alloc, Free, FreeUndone, Managed, Mapped, Unmapped};
    matches!(
        event,
        Alloc { .. } | Free { .. } | FreeUndone { .. } | Mapped { .. } | Unmapped { .. } | Managed(_)
    )
}

impl<S: Sink> Selector<S> {
    /// Puts `selection` in front of `sink`.
    pub fn new(selection: Selection, sink: S) -> Self {
        let (window_ns, description) = (Some(selection.window_ns()), selection.describe());
        let (depth, has_min_duration) =
            (selection.depth, selection.min_duration.is_some_and(|it| !it.is_zero()));
        let filter = selection.filter.clone();
        Self {
            sink,
            is_everything: selection == Selection::default(),
            choices: Choices {
                value: selection.value.as_deref().map(Wanted::new),
                selection,
                ..Choices::default()
            },
            scope: Scope { window_ns, depth, has_min_duration, filter, description, ..Scope::default() },
            threads: Vec::new(),
            valued: Batch::default(),
            calls: Batch::default(),
            others: Batch::default(),
            earlier: Batch::default(),
        }
    }

    /// Selects threads by the names in the catalog of an earlier pass over the same files.
    pub fn learn_thread_names(&mut self, catalog: &Catalog) {
        for (id, _) in catalog.threads() {
            self.choices.has_thread(catalog, id);
        }
    }

    /// Says that the processes to come are those of another file, with a start time of its own.
    pub fn begin_file(&mut self, catalog: &Catalog, name: String) {
        let first_process = ProcessId::from_index(catalog.processes().len() + 1);
        self.scope.files.push(FileStart { name, first_process, first_note: catalog.notes().len() });
    }

    /// What was selected. It is whole once the sink has been finished.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The sink behind it.
    pub fn into_inner(self) -> S {
        self.sink
    }

    fn limits(&self, catalog: &Catalog, process: ProcessId) -> Limits {
        let selection = &self.choices.selection;
        let origin = self.scope.origin_ns(catalog, process);
        let on_clock = |time| origin.saturating_add(nanoseconds(time));
        Limits {
            from: selection.from.map_or(0, on_clock),
            to: selection.to.map_or(u64::MAX, on_clock),
            min_duration: selection.min_duration.map_or(0, nanoseconds),
            depth: selection.depth.unwrap_or(usize::MAX),
        }
    }

    /// Whether a batch needs no look at its events, as in the middle of a long window.
    fn keeps_whole(&mut self, catalog: &Catalog, batch: &Batch) -> bool {
        let Selection { filter, min_duration, depth, value, threads, .. } = &self.choices.selection;
        let id = catalog.thread(batch.thread()).process;
        let (limits, process) = (self.limits(catalog, id), catalog.process(id));
        // A wait may have begun before the window, a sample be of another thread, and drops are counted.
        let has_plain_records =
            || !process.has_waits && (threads.is_empty() || process.sample_hz == 0) && batch.tally().1 == 0;
        let state = &self.threads[batch.thread().index()];
        id != ProcessId::NONE
            && filter.is_empty()
            && (min_duration, depth, value) == (&None, &None, &None)
            && batch.time_range().is_some_and(|(first, last)| limits.from <= first && last <= limits.to)
            && state.open.is_decided()
            && !state.was_passed_over
            && (!batch.has_records() || has_plain_records())
            && self.choices.has_thread(catalog, batch.thread())
    }

    fn narrow(&mut self, catalog: &Catalog, batch: &Batch, limits: &Limits) {
        let has_thread = self.choices.has_thread(catalog, batch.thread());
        let ThreadState { open, was_passed_over, .. } = slot(&mut self.threads, batch.thread().index());
        *was_passed_over |= !has_thread;
        let is_threadless = batch.thread() == ThreadId::NONE;
        let (is_prompt, wants_earlier) = (limits.min_duration == 0, self.sink.wants_earlier_events());
        for (time, event) in batch {
            if time > limits.to {
                // A call that began in the window may reach the minimum duration only after it.
                open.pass_proven(limits, time, &mut self.calls);
                if open.is_decided() {
                    if has_thread {
                        open.add_wait(limits, time, event, &mut self.calls);
                    }
                    return open.close(limits, time, &mut self.calls);
                }
            }
            match event {
                Event::Enter(method) | Event::Resume(method) => {
                    let is_allowed = has_thread && self.choices.has_method(catalog, method);
                    open.enter(limits, time, &event, is_allowed);
                    if is_prompt {
                        open.pass_proven(limits, time, &mut self.calls);
                    }
                }
                Event::Leave(exit) => open.leave(limits, time, exit, &mut self.calls),
                Event::Wait { .. } if has_thread => open.add_wait(limits, time, event, &mut self.calls),
                Event::Wait { .. } => {}
                _ if time > limits.to => {}
                _ if event.is_of_call() => open.attach(time, &event, &mut self.calls),
                _ if is_threadless
                    && !self.choices.has_process(catalog, process_of(catalog, batch.thread(), &event)) => {}
                _ if time < limits.from => {
                    if wants_earlier
                        && is_of_heap(&event)
                        && self.choices.has_event(catalog, limits, has_thread, &event)
                    {
                        self.earlier.push(time, &event);
                    }
                }
                _ if !self.choices.has_event(catalog, limits, has_thread, &event) => {}
                _ if is_prompt => {
                    open.pass_proven(limits, time, &mut self.calls);
                    self.calls.push(time, &event);
                }
                _ => self.others.push(time, &event),
            }
        }
    }

    /// Passes on the calls that no later event of their thread has decided.
    fn end_threads(&mut self, catalog: &Catalog, ends: &[u64]) -> io::Result<()> {
        for index in 0..self.threads.len() {
            let process = catalog.thread(ThreadId::from_index(index)).process;
            let (limits, end) = (self.limits(catalog, process), ends[process.index()]);
            self.calls.reset(ThreadId::from_index(index));
            if end > limits.to {
                self.threads[index].open.close(&limits, end, &mut self.calls);
            } else {
                self.threads[index].open.pass_proven(&limits, end, &mut self.calls);
            }
            if !self.calls.is_empty() {
                self.sink.events(catalog, &self.calls)?;
            }
        }
        Ok(())
    }
}

impl<S: Sink> Sink for Selector<S> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        if self.is_everything {
            return self.sink.events(catalog, batch);
        }
        let process = catalog.thread(batch.thread()).process;
        if process != ProcessId::NONE && !self.choices.has_process(catalog, process) {
            return Ok(());
        }
        let latest = &mut slot(&mut self.threads, batch.thread().index()).latest;
        *latest = batch.time_range().map_or(0, |(_, last)| last).max(*latest);
        if self.keeps_whole(catalog, batch) {
            self.threads[batch.thread().index()].open.pass_whole(batch);
            return self.sink.events(catalog, batch);
        }
        self.calls.reset(batch.thread());
        self.others.reset(batch.thread());
        self.earlier.reset(batch.thread());
        // Events of no thread belong to the file that is being read.
        let timed_by = if process == ProcessId::NONE {
            ProcessId::from_index(catalog.processes().len())
        } else {
            process
        };
        let mut valued = std::mem::take(&mut self.valued);
        let batch = self.choices.value.as_mut().map_or(batch, |wanted| {
            self.threads[batch.thread().index()].valued.narrow(wanted, batch, &mut valued);
            &valued
        });
        let limits = self.limits(catalog, timed_by);
        self.narrow(catalog, batch, &limits);
        self.valued = valued;
        if !self.earlier.is_empty() {
            self.sink.earlier_events(catalog, &self.earlier, limits.from)?;
        }
        for narrowed in [&self.calls, &self.others].into_iter().filter(|narrowed| !narrowed.is_empty()) {
            self.sink.events(catalog, narrowed)?;
        }
        Ok(())
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        if self.choices.has_process(catalog, process) {
            self.sink.watermark(catalog, process, time_ns)?;
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        if !self.is_everything {
            let latest =
                self.threads.iter().enumerate().map(|(index, it)| (ThreadId::from_index(index), it.latest));
            let ends = process_ends(catalog, latest);
            self.end_threads(catalog, &ends)?;

            let choices = &mut self.choices;
            let processes =
                (0..ends.len()).map(|index| choices.has_process(catalog, ProcessId::from_index(index)));
            self.scope.processes = Some(processes.collect());
            let threads = (0..=catalog.threads().len())
                .map(|index| choices.has_thread(catalog, ThreadId::from_index(index)));
            self.scope.threads = Some(threads.collect());
            let late = (self.threads.iter().enumerate().skip(1)).filter(|(index, state)| {
                state.was_passed_over && self.scope.has_thread(ThreadId::from_index(*index))
            });
            self.scope.late_threads = late.count();
            self.scope.dropped_events = Some(self.choices.dropped_events);
            self.scope.unmatched = unmatched::explain(catalog, &self.choices, &self.scope, &ends);
        }
        self.sink.finish(catalog)
    }

    fn wants_earlier_events(&self) -> bool {
        self.sink.wants_earlier_events()
    }
}
