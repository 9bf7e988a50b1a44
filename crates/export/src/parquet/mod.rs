//! Parquet: one row for each call, allocation, sample, wait, completed future and run of counted calls.

mod dictionary;
mod group;
mod table;

use std::io::{self, Write};

use ringtrace_trace::{
    Batch, CallStacks, Catalog, ClassId, EndedCall, Event, Exit, MethodId, Move, OpenCall, Sink, StackId,
    ThreadId, WaitKind, slot,
};

use crate::facts;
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
    Counted { calls: u64 },
    Future { duration_ns: u64, cancelled: bool, value: Option<i64> },
    Wait { duration_ns: u64, kind: WaitKind, name: usize, stack: StackId },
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

impl Row {
    fn of_call(thread: ThreadId, ended: EndedCall<Option<i64>>) -> Self {
        let EndedCall { call, exit, duration_ns, self_ns, caller, depth } = ended;
        let OpenCall { method, start_ns, is_resumed, data: value, .. } = call;
        let call = Call { caller, depth: depth as u32, duration_ns, self_ns, value, exit, is_resumed };
        Self { thread, time_ns: start_ns, method, what: What::Call(call) }
    }
}

pub(crate) struct Parquet<W: Write + Send> {
    table: Table<W>,
    /// Each call has its latest value.
    stacks: CallStacks<Option<i64>>,
    /// By thread: the value of the future whose latency comes next.
    future_values: Vec<Option<i64>>,
    dropped_events: u64,
}

impl<W: Write + Send> Parquet<W> {
    pub fn new(out: W, labels: Labels) -> io::Result<Self> {
        Ok(Self {
            table: Table::new(out, labels)?,
            stacks: CallStacks::default(),
            future_values: Vec::new(),
            dropped_events: 0,
        })
    }
}

impl<W: Write + Send> Sink for Parquet<W> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let thread = batch.thread();
        let stack = self.stacks.of(batch);
        for (time_ns, event) in batch {
            if let Move::Ended(ended) = stack.follow(time_ns, &event) {
                self.table.push(catalog, Row::of_call(thread, ended))?;
            }
            let row = match event {
                Event::Value { value } => {
                    if let Some(call) = stack.last_mut() {
                        call.data = Some(value);
                    }
                    None
                }
                Event::Wait { stack: frames, kind, duration_ns, name, .. } => {
                    let what =
                        What::Wait { duration_ns, kind, name: self.table.wait_name(name), stack: frames };
                    let method = stack.last().map_or(MethodId::NONE, |call| call.method);
                    Some(Row { thread, time_ns: time_ns.saturating_sub(duration_ns), method, what })
                }
                Event::Future { has_value, value, .. } => {
                    *slot(&mut self.future_values, thread.index()) = has_value.then_some(value);
                    None
                }
                Event::Latency { method, duration_ns, cancelled } => {
                    let value = self.future_values.get_mut(thread.index()).and_then(Option::take);
                    let what = What::Future { duration_ns, cancelled, value };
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
                Event::Counted { thread, method, calls } => {
                    Some(Row { thread, time_ns, method, what: What::Counted { calls } })
                }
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
        for (thread, stack, end_ns) in self.stacks.at_end(catalog) {
            while let Some(ended) = stack.end(end_ns, None) {
                self.table.push(catalog, Row::of_call(thread, ended))?;
            }
        }
        self.table.finish(catalog, facts::problems(catalog, self.dropped_events))
    }
}

impl<W: Write + Send> Exporter for Parquet<W> {}
