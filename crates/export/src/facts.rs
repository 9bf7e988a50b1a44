//! What every format says about a trace, in the same words.

use std::path::Path;

use ringtrace_analysis::{Scope, dropped_problem, notes_of};
use ringtrace_trace::{Catalog, Exit, ProcessId, ThreadId};

/// How to make an export smaller.
pub(crate) const NARROW_IT: &str =
    "narrow it with --from and --to, --thread, --include, --min-duration or --depth";

/// Why the trace is incomplete; empty if it is whole.
pub(crate) fn problems(catalog: &Catalog, dropped_events: u64) -> Vec<String> {
    let mut problems = notes_of(catalog, &Scope::default(), true);
    problems.extend(dropped_problem(dropped_events));
    problems
}

/// For each thread, given the time of its latest event, when the calls that it left open end: with
/// its process, as in a report.
pub(crate) fn thread_ends(catalog: &Catalog, latest_ns: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut process_ends = Vec::new();
    let processes: Vec<_> = latest_ns
        .enumerate()
        .map(|(index, latest_ns)| {
            let process = catalog.thread(ThreadId::from_index(index)).process;
            let end: &mut u64 = slot(&mut process_ends, process.index());
            *end = latest_ns.max(*end).max(catalog.process(process).end_ns);
            process
        })
        .collect();
    processes.iter().map(|process| process_ends[process.index()]).collect()
}

/// The file name of a process's program; for a managed one, of its assembly.
pub(crate) fn program_name(catalog: &Catalog, process: ProcessId) -> &str {
    let command = &catalog.process(process).command;
    let mut names = command.iter().map(|word| Path::new(word).file_name().and_then(|name| name.to_str()));
    let program = names.next().flatten().unwrap_or("[unknown]");
    let assembly = names.flatten().find(|name| name.ends_with(".exe") || name.ends_with(".dll"));
    assembly.filter(|_| program.starts_with("mono")).unwrap_or(program)
}

/// The first process's program, to name an export by.
pub(crate) fn title(catalog: &Catalog) -> &str {
    match catalog.processes().next() {
        Some((id, first)) if !first.command.is_empty() => program_name(catalog, id),
        _ => catalog.images().find(|(_, image)| image.is_main).map_or("Trace", |(_, image)| &image.name),
    }
}

pub(crate) fn thread_name(catalog: &Catalog, thread: ThreadId) -> &str {
    match catalog.thread(thread).name.as_str() {
        "" => "thread",
        name => name,
    }
}

pub(crate) fn exit_name(exit: Exit) -> &'static str {
    match exit {
        Exit::Return => "return",
        Exit::Exception => "exception",
        Exit::Suspend => "suspend",
        _ => "unseen",
    }
}

/// The entry of a table that is indexed by id, which grows to hold it.
#[inline]
pub(crate) fn slot<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index >= table.len() {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}
