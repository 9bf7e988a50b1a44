//! Writes the lines of a replay.

use std::io::{self, Write};

use ringtrace_trace::{Catalog, MethodId, ThreadId, with_source_name};

use super::fold::{Label, Line};
use crate::text::{bytes, count, duration, moment, safe};

/// Deeper lines say their depth instead of moving further to the right.
const MAX_INDENT: usize = 40;

pub(super) struct Printer<W: Write> {
    pub out: io::BufWriter<W>,
    /// The thread of the latest line.
    thread: Option<ThreadId>,
    origin_ns: u64,
    is_timed: bool,
}

pub(super) fn call_text(catalog: &Catalog, method: MethodId, details: &str) -> String {
    let name = with_source_name(&catalog.method(method).name);
    if details.is_empty() { name.into() } else { format!("{name}  [{details}]") }
}

impl<W: Write> Printer<W> {
    pub fn new(out: W) -> Self {
        Self { out: io::BufWriter::with_capacity(1 << 16, out), thread: None, origin_ns: 0, is_timed: true }
    }

    pub fn has_printed(&self) -> bool {
        self.thread.is_some()
    }

    /// Says whose lines follow, unless that is known.
    pub fn turn_to(&mut self, catalog: &Catalog, id: ThreadId) -> io::Result<()> {
        match self.thread.replace(id) {
            Some(latest) if latest == id => return Ok(()),
            Some(_) => {}
            None => writeln!(self.out, "{:>12}  {:>8}  call", "start", "took")?,
        }
        let (thread, first) = (catalog.thread(id), catalog.processes().next());
        let process = catalog.process(thread.process);
        self.origin_ns = first.map_or(0, |(_, first)| first.start_ns.min(process.start_ns));
        self.is_timed = process.is_timed || !process.has_calls;
        let name = format!("{} {}", id.index(), safe(&thread.name));
        writeln!(self.out, "# thread {}, pid {}", name.trim_end(), process.pid)
    }

    pub fn row(
        &mut self,
        start_ns: Option<u64>,
        took_ns: Option<u64>,
        depth: usize,
        text: &str,
    ) -> io::Result<()> {
        let start =
            start_ns.filter(|_| self.is_timed).map(|time| moment(time.saturating_sub(self.origin_ns)));
        let (start, took) = (start.unwrap_or_default(), took_ns.filter(|_| self.is_timed).map(duration));
        let level = if depth > MAX_INDENT { format!("({depth}) ") } else { String::new() };
        let (took, indent) = (took.unwrap_or_default(), 2 * depth.min(MAX_INDENT));
        writeln!(self.out, "{start:>12}  {took:>8}  {:indent$}{level}{}", "", safe(text))
    }

    pub fn lines(&mut self, catalog: &Catalog, depth: usize, lines: &[Line]) -> io::Result<()> {
        for Line { label, start_ns, amount, repeats, children, .. } in lines {
            let (took_ns, text) = match label {
                Label::Call(method, details) => (Some(*amount), call_text(catalog, *method, details)),
                Label::Timed(text) => (Some(*amount), text.clone()),
                Label::Instant(text) => (None, text.clone()),
                Label::Allocation(class) => (None, format!("· allocates {}{class}", bytes(*amount))),
                Label::Cycle => (Some(*amount), "in turn".into()),
            };
            let times = if *repeats > 1 { format!("{}× ", count(*repeats)) } else { String::new() };
            let brace = if children.is_empty() { "" } else { " {" };
            self.row(Some(*start_ns), took_ns, depth, &format!("{times}{text}{brace}"))?;
            if !children.is_empty() {
                self.lines(catalog, depth + 1, children)?;
                self.row(None, None, depth, "}")?;
            }
        }
        Ok(())
    }
}
