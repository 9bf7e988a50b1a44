//! The report as text, and the pieces that it is made of.

mod blocks;
mod methods;
mod overview;
mod page;
mod patching;
mod program;
mod runtime;
mod short_names;
mod slowest;
mod tree;
mod units;
mod waits;

use std::io::{self, Write};

pub use self::blocks::{Block, Row, blocks_of};
pub use self::page::{Page, Table};
pub use self::short_names::shortened;
pub(crate) use self::slowest::{argument, carried};
pub use self::units::{bytes, count, counted, duration, exact_duration, moment, percent, safe};
pub use self::waits::{wait_in_words, wait_label, waker_in_words};
use crate::{Report, Section};

/// What the table of methods is ordered by, largest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Sort {
    /// Running time in a trace with waits, and else self time.
    #[default]
    Usual,
    SelfTime,
    Running,
    Total,
    Calls,
    Median,
    P99,
    Worst,
}

/// How much of a report is shown, and how.
#[derive(Clone, Debug)]
pub struct TextOptions {
    /// Whether to use ANSI colours.
    pub color: bool,
    /// The terminal's columns; with `None`, no name is cut.
    pub width: Option<usize>,
    /// Whether long C++ and Rust names stay whole.
    pub full_names: bool,
    /// The most rows of a table. The call tree gets twice as many.
    pub rows: usize,
    /// The most frames of a stack.
    pub frames: usize,
    /// The most callers under a method, and callees under a slow call.
    pub callers: usize,
    /// What to show after the overview; empty for all that has data.
    pub sections: Vec<Section>,
    /// The order of the methods.
    pub sort: Sort,
    /// Whether to name the flags of `ringtrace report` that would show what is left out.
    pub mentions_flags: bool,
}

impl Default for TextOptions {
    fn default() -> Self {
        Self {
            color: false,
            width: None,
            full_names: false,
            rows: 15,
            frames: 5,
            callers: 2,
            sections: Vec::new(),
            sort: Sort::default(),
            mentions_flags: true,
        }
    }
}

/// Writes the overview, then each section that has data.
pub fn write_text(out: &mut dyn Write, report: &Report, options: &TextOptions) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, out);
    let page = &mut Page::new(&mut out, options);
    overview::summary(page, report)?;
    for section in Section::those_in(&options.sections) {
        write_section(page, report, section)?;
    }
    if !options.sections.is_empty() && !page.has_sections() {
        page.heading("Nothing to show", "the trace has no data for the sections that were asked for")?;
    }
    if page.has_shortened() {
        page.inked(&[])?;
        page.hint(format!("Long names are shortened{}.", page.flag_advice("--full-names")))?;
    }
    if page.has_cut() {
        page.inked(&[])?;
        page.hint(format!(
            "Names are cut to fit the terminal{}.",
            page.flag_advice("not in a pipe, or with --all")
        ))?;
    }
    out.flush()
}

fn write_section(page: &mut Page, report: &Report, section: Section) -> io::Result<()> {
    match section {
        Section::Methods => methods::methods(page, report),
        Section::Tree => tree::calls(page, report),
        Section::Slowest => slowest::slowest(page, report),
        Section::Futures => program::futures(page, report).and_then(|()| slowest::futures(page, report)),
        Section::Waits => waits::waits(page, report),
        Section::Samples => program::samples(page, report),
        Section::Allocations => crate::heap::write_text(page, &report.allocations),
        Section::Gc => runtime::gc(page, report),
        Section::Exceptions => runtime::exceptions(page, report),
        Section::Locks => runtime::locks(page, report),
        Section::Jit => runtime::jit(page, report),
        Section::Marks => program::marks(page, report),
        Section::Counters => program::counters(page, report),
        Section::Metadata => runtime::metadata(page, report),
        Section::Images => methods::images(page, report),
        Section::Patching => patching::patching(page, report),
        Section::Threads => overview::threads(page, report),
        Section::Processes => overview::processes(page, report),
    }
}

/// A function, with its file and line as far as they are known.
pub fn place(name: &str, file: &str, line: u32) -> String {
    match (file.rsplit('/').next(), line) {
        (Some("") | None, _) => name.into(),
        (Some(file), 0) => format!("{name}  {file}"),
        (Some(file), line) => format!("{name}  {file}:{line}"),
    }
}

/// A cell for a time; empty if calls were only counted.
fn timed(report: &Report, nanoseconds: u64) -> String {
    if report.has_times { duration(nanoseconds) } else { String::new() }
}

/// A figure, marked if it is an estimate.
fn marked(is_estimated: bool, figure: String) -> String {
    if is_estimated && !figure.is_empty() { format!("~{figure}") } else { figure }
}

/// A cell that is empty for zero, so that a column of nothing but zeros is not shown.
fn unless_zero(amount: u64, show: fn(u64) -> String) -> String {
    if amount == 0 { String::new() } else { show(amount) }
}

/// A cell for a process id; empty if there is only one process.
fn pid(report: &Report, pid: u32) -> String {
    if report.processes.len() > 1 && pid != 0 { pid.to_string() } else { String::new() }
}

/// A thread's id, with its name if it has one.
fn thread_label(report: &Report, id: usize) -> String {
    let found = report.threads.binary_search_by_key(&id, |thread| thread.id);
    match found.map_or("", |index| &report.threads[index].name) {
        "" => id.to_string(),
        name => format!("{id} {name:.24}"),
    }
}
