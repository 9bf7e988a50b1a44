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

/// How a call ended; `None` stands for one that was open when the trace did.
pub(crate) fn exit_name(exit: Option<Exit>) -> &'static str {
    match exit {
        Some(Exit::Return) => "return",
        Some(Exit::Exception) => "exception",
        Some(Exit::Suspend) => "suspend",
        Some(_) => "unseen",
        None => "open",
    }
}
