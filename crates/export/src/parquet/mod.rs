//! Parquet: one row for each call, allocation, sample and completed future.

mod table;

use std::io::{self, Write};

use ringtrace_trace::{Batch, Catalog, ClassId, Event, Exit, MethodId, Sink, StackId, ThreadId};

use crate::facts::{self, slot};
use crate::{Exporter, Labels};
use table::Table;

/// A row holds ids; they become text when its group is written.
#[derive(Clone, Copy)]
struct Row {
    thread: ThreadId,
    /// On the clock of the events.
    time_ns: u64,
    method: MethodId,
    what: What,
}

#[derive(Clone, Copy)]
enum What {
    Call(Call),
    Future { duration_ns: u64, cancelled: bool },
    Allocation { bytes: u64, class: ClassId, stack: StackId },
    Sample { stack: StackId },
    Problem { index: usize },
}

#[derive(Clone, Copy)]
struct Call {
    caller: MethodId,
    depth: u32,
    duration_ns: u64,
    self_ns: u64,
    value: Option<i64>,
    /// `None` if it was still open when the trace ended.
    exit: Option<Exit>,
    is_resumed: bool,
}

struct OpenCall {
    method: MethodId,
    start_ns: u64,
    callees_ns: u64,
    value: Option<i64>,
    is_resumed: bool,
}

#[derive(Default)]
struct ThreadState {
    calls: Vec<OpenCall>,
    latest_ns: u64,
    /// When a call last began or ended. With a minimum duration, other events may run ahead of calls.
    latest_call_ns: u64,
}

impl ThreadState {
    fn close(&mut self, thread: ThreadId, time_ns: u64, exit: Option<Exit>) -> Option<Row> {
        self.latest_call_ns = self.latest_call_ns.max(time_ns);
        let OpenCall { method, start_ns, callees_ns, value, is_resumed } = self.calls.pop()?;
        let duration_ns = self.latest_call_ns - start_ns;
        let caller = self.calls.last_mut().map_or(MethodId::NONE, |caller| {
            caller.callees_ns += duration_ns;
            caller.method
        });
        let (depth, self_ns) = (self.calls.len() as u32, duration_ns - callees_ns);
        let call = Call { caller, depth, duration_ns, self_ns, value, exit, is_resumed };
        Some(Row { thread, time_ns: start_ns, method, what: What::Call(call) })
    }
}

pub(crate) struct Parquet<W: Write + Send> {
    table: Table<W>,
    threads: Vec<ThreadState>,
    dropped_events: u64,
}

impl<W: Write + Send> Parquet<W> {
    pub fn new(out: W, labels: Labels) -> io::Result<Self> {
        Ok(Self { table: Table::new(out, labels)?, threads: Vec::new(), dropped_events: 0 })
    }
}

impl<W: Write + Send> Sink for Parquet<W> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let thread = batch.thread();
        let state = slot(&mut self.threads, thread.index());
        for (time_ns, event) in batch {
            state.latest_ns = state.latest_ns.max(time_ns);
            let row = match event {
                Event::Enter(method) | Event::Resume(method) => {
                    state.latest_call_ns = state.latest_call_ns.max(time_ns);
                    let (start_ns, is_resumed) = (state.latest_call_ns, matches!(event, Event::Resume(_)));
                    state.calls.push(OpenCall { method, start_ns, callees_ns: 0, value: None, is_resumed });
                    None
                }
                Event::Leave(exit) => state.close(thread, time_ns, Some(exit)),
                Event::Value { value } => {
                    if let Some(call) = state.calls.last_mut() {
                        call.value = Some(value);
                    }
                    None
                }
                Event::Latency { method, duration_ns, cancelled } => {
                    let what = What::Future { duration_ns, cancelled };
                    Some(Row { thread, time_ns: time_ns.saturating_sub(duration_ns), method, what })
                }
                Event::Alloc { size, class, stack, .. } => {
                    let what = What::Allocation { bytes: size, class, stack };
                    Some(Row { thread, time_ns, method: catalog.stack(stack).method, what })
                }
                Event::Sample { thread, stack, .. } => Some(Row {
                    thread,
                    time_ns,
                    method: catalog.stack(stack).method,
                    what: What::Sample { stack },
                }),
                Event::Dropped { count } => {
                    self.dropped_events = self.dropped_events.saturating_add(count);
                    None
                }
                _ => None,
            };
            if let Some(row) = row {
                self.table.push(catalog, row)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        let ends = facts::thread_ends(catalog, self.threads.iter().map(|state| state.latest_ns));
        for (index, state) in self.threads.iter_mut().enumerate() {
            while let Some(row) = state.close(ThreadId::from_index(index), ends[index], None) {
                self.table.push(catalog, row)?;
            }
        }
        self.table.finish(catalog, facts::problems(catalog, self.dropped_events))
    }
}

impl<W: Write + Send> Exporter for Parquet<W> {}
