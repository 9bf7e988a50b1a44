//! Prints each thread's calls in order. It holds only as many lines as it takes to fold repeats.

mod fold;
mod print;

use std::io::{self, Write};

use ringtrace_trace::{
    Batch, CallStack, CallStacks, Catalog, ClassId, EndedCall, EndedFuture, Event, Exit, ManagedEvent, Move,
    Sink, ThreadId, with_source_name,
};

use self::fold::{Label, Line, MAX_PERIOD};
use self::print::{Printer, call_text};
use crate::text::{argument, carried, counted, duration, wait_in_words};
use crate::{Argument, Selection, futures, slot};

/// A call with more lines than this is printed before it ends, and is not folded.
const MAX_HELD_LINES: usize = 200;
/// What a call carries is cut after about this many bytes.
const MAX_DETAILS: usize = 1000;

#[derive(Default)]
struct Open {
    details: String,
    /// The lines inside it that are not yet printed.
    lines: Vec<Line>,
    /// Whether its own line is.
    is_printed: bool,
}

impl Open {
    fn add_detail(&mut self, detail: &str) {
        if self.details.len() < MAX_DETAILS {
            self.details.extend([if self.details.is_empty() { "" } else { ", " }, detail]);
        }
    }
}

/// A sink that writes the calls, indented, with their values, waits and allocations.
pub struct Replay<W: Write> {
    printer: Printer<W>,
    stacks: CallStacks<Open>,
    /// By thread: the lines outside any call that are not yet printed.
    outermost: Vec<Vec<Line>>,
    /// With a minimum duration, only waits keep their place among the calls.
    has_min_duration: bool,
    counted_calls: u64,
}

/// One thread while its events are taken.
struct Turn<'a, W: Write> {
    printer: &'a mut Printer<W>,
    catalog: &'a Catalog,
    thread: ThreadId,
    stack: &'a mut CallStack<Open>,
    outermost: &'a mut Vec<Line>,
}

impl<W: Write> Turn<'_, W> {
    fn innermost(&mut self) -> &mut Vec<Line> {
        self.stack.last_mut().map_or(self.outermost, |call| &mut call.data.lines)
    }

    fn add(&mut self, line: Line) -> io::Result<()> {
        let lines = self.innermost();
        fold::push(lines, line);
        // The latest few may yet turn out to be a repeat.
        let is_long = lines.iter().map(|line| line.size).sum::<usize>() > MAX_HELD_LINES;
        if is_long { self.print_all_but(2 * MAX_PERIOD) } else { Ok(()) }
    }

    /// Prints the open calls and all that is held, but for the last `kept` lines of the innermost.
    fn print_all_but(&mut self, kept: usize) -> io::Result<()> {
        self.printer.turn_to(self.catalog, self.thread)?;
        let printed = self.stack.iter().rposition(|call| call.data.is_printed).map_or(0, |last| last + 1);
        for depth in printed..self.stack.len() {
            let before = depth
                .checked_sub(1)
                .map_or(&mut *self.outermost, |caller| &mut self.stack[caller].data.lines);
            self.printer.lines(self.catalog, depth, &std::mem::take(before))?;
            let call = &mut self.stack[depth];
            let text = call_text(self.catalog, call.method, &std::mem::take(&mut call.data.details));
            self.printer.row(Some(call.start_ns), None, depth, &format!("{text} {{"))?;
            call.data.is_printed = true;
        }
        let (depth, lines) = (self.stack.len(), self.innermost());
        let due: Vec<_> = lines.drain(..lines.len().saturating_sub(kept)).collect();
        self.printer.lines(self.catalog, depth, &due)
    }

    fn end(
        &mut self,
        EndedCall { mut call, exit, duration_ns, depth, .. }: EndedCall<Open>,
    ) -> io::Result<()> {
        match exit {
            Some(Exit::Return) => {}
            Some(Exit::Exception) => call.data.add_detail("ended by an exception"),
            Some(Exit::Suspend) => call.data.add_detail("suspended"),
            Some(_) => call.data.add_detail("its end was not seen"),
            None => call.data.add_detail("had not ended"),
        }
        let Open { details, lines, is_printed } = call.data;
        if !is_printed {
            return self.add(Line::new(Label::Call(call.method, details), call.start_ns, duration_ns, lines));
        }
        self.printer.turn_to(self.catalog, self.thread)?;
        self.printer.lines(self.catalog, depth + 1, &lines)?;
        let text = call_text(self.catalog, call.method, &details);
        self.printer.row(None, Some(duration_ns), depth, &format!("}} {text}"))
    }

    fn take(&mut self, time: u64, event: Event<'_>) -> io::Result<()> {
        let catalog = self.catalog;
        let instant = |text| (Label::Instant(text), time, 0);
        let (label, start_ns, amount) = match event {
            Event::Value { value } => return self.add_detail(&format!("value = {value}")),
            Event::Argument { role, name, value } => {
                return self.add_detail(&argument(&Argument::new(role, name, value)));
            }
            Event::Wait { kind, duration_ns, name, .. } => {
                let (start_ns, end_ns) = self.stack.place_wait(time, duration_ns);
                (Label::Timed(format!("· {}", wait_in_words(kind, name))), start_ns, end_ns - start_ns)
            }
            Event::Alloc { size, class: ClassId::NONE, .. } => (Label::Allocation(String::new()), time, size),
            Event::Alloc { size, class, .. } => {
                (Label::Allocation(format!(" of {}", catalog.class(class).name)), time, size)
            }
            Event::Mark { name } => instant(format!("· mark {}", catalog.method(name).name)),
            Event::Dropped { count } => instant(format!("· {} dropped here", counted(count, "event"))),
            Event::Managed(ManagedEvent::Throw { class, .. }) => {
                instant(format!("· throws {}", catalog.class(class).name))
            }
            _ => match EndedFuture::of(&event) {
                // One that never had to wait has said all in its one poll.
                Some(future) if future.latency_ns / 2 > future.busy_ns => {
                    instant(future_text(catalog, &future))
                }
                _ => return Ok(()),
            },
        };
        self.add(Line::new(label, start_ns, amount, Vec::new()))
    }

    fn add_detail(&mut self, detail: &str) -> io::Result<()> {
        self.stack.last_mut().into_iter().for_each(|call| call.data.add_detail(detail));
        Ok(())
    }
}

fn future_text(catalog: &Catalog, future: &EndedFuture<'_>) -> String {
    let about = futures::describe(catalog, future);
    let details: Vec<_> = carried(about.value, &about.arguments).collect();
    let (name, end) = (call_text(catalog, future.method, &details.join(", ")), duration(about.latency_ns));
    let child = about.awaited.first().map_or(String::new(), |child| {
        format!(", {} awaiting {}", duration(child.total_ns), with_source_name(&child.name))
    });
    format!("· {name} {} after {end}{child}", if about.cancelled { "is cancelled" } else { "completes" })
}

impl<W: Write> Replay<W> {
    /// For the events that `selection` lets through.
    pub fn new(out: W, selection: &Selection) -> Self {
        Self {
            printer: Printer::new(out),
            stacks: CallStacks::default(),
            outermost: Vec::new(),
            has_min_duration: selection.min_duration.is_some_and(|least| !least.is_zero()),
            counted_calls: 0,
        }
    }

    /// What a reader should know of the lines that are not there.
    pub fn remark(&self) -> Option<String> {
        match self.counted_calls {
            0 if self.printer.has_printed() => None,
            0 => Some("there are no calls to show".into()),
            calls => Some(format!(
                "calls that were only counted have no line, and there are {}",
                crate::text::count(calls)
            )),
        }
    }
}

impl<W: Write + Send> Sink for Replay<W> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let (thread, stack) = (batch.thread(), self.stacks.of(batch));
        let outermost = slot(&mut self.outermost, thread.index());
        let mut turn = Turn { printer: &mut self.printer, catalog, thread, stack, outermost };
        let process = catalog.process(catalog.thread(thread).process);
        for (time, event) in batch {
            // With `counts` a call repeats the time of whatever came last, which must not decide what is folded.
            let time = if process.has_calls && !process.is_timed { 0 } else { time };
            let is_idle = turn.stack.is_empty();
            match (turn.stack.follow(time, &event), event) {
                (Move::Began(call), Event::Resume(_)) => call.data.add_detail("resumed"),
                (Move::Began(_), _) => {}
                (Move::Ended(ended), _) => turn.end(ended)?,
                (_, Event::Counted { calls, .. }) => crate::add(&mut self.counted_calls, calls),
                (_, Event::Wait { .. }) if self.has_min_duration && is_idle => {}
                (_, Event::Alloc { .. } | Event::Mark { .. } | Event::Managed(_))
                    if self.has_min_duration => {}
                _ => turn.take(time, event)?,
            }
        }
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        for (thread, stack, end_ns) in self.stacks.at_end(catalog) {
            let outermost = slot(&mut self.outermost, thread.index());
            let mut turn = Turn { printer: &mut self.printer, catalog, thread, stack, outermost };
            while let Some(ended) = turn.stack.end(end_ns, None) {
                turn.end(ended)?;
            }
        }
        // A short replay, as of one request, is all still here, and so comes in order of time.
        let threads = self.outermost.iter().enumerate();
        let mut held: Vec<_> =
            threads.flat_map(|(thread, lines)| lines.iter().map(move |line| (thread, line))).collect();
        held.sort_by_key(|(_, line)| line.start_ns);
        for (thread, line) in held {
            self.printer.turn_to(catalog, ThreadId::from_index(thread))?;
            self.printer.lines(catalog, 0, std::slice::from_ref(line))?;
        }
        self.printer.out.flush()
    }
}
