//! The threads and processes of a report, and whether its trace is whole.

use std::collections::{BTreeSet, HashSet};

use ringtrace_trace::{Catalog, Ending, Event, Note, ProcessId, ThreadId};

use crate::text::counted;
use crate::{ProcessStats, Report, Scope, ThreadStats, add};

#[derive(Debug, Default)]
pub(crate) struct ThreadTotals {
    pub events: u64,
    pub dropped: u64,
    pub calls: u64,
    pub total_ns: u64,
    pub waiting_ns: u64,
    pub samples: u64,
    pub latest: u64,
    /// Method numbers, innermost first.
    pub open_stack: Vec<u32>,
}

/// The process of an event in a batch of `thread`. An event of no thread, as in an MLPD file, is
/// taken to be of the latest process.
pub fn process_of(catalog: &Catalog, thread: ThreadId, event: &Event<'_>) -> ProcessId {
    let thread = match *event {
        Event::Sample { thread, .. } | Event::Counted { thread, .. } if thread != ThreadId::NONE => thread,
        _ => thread,
    };
    match catalog.thread(thread).process {
        ProcessId::NONE => ProcessId::from_index(catalog.processes().len()),
        process => process,
    }
}

pub(crate) fn sample_period_ns(catalog: &Catalog, scope: &Scope) -> u64 {
    let selected = catalog.processes().filter(|(id, _)| scope.has_process(*id));
    let mut rates = selected.map(|(_, process)| u64::from(process.sample_hz)).filter(|&rate| rate > 0);
    rates.next().filter(|&first| rates.all(|rate| rate == first)).map_or(0, |rate| 1_000_000_000 / rate)
}

pub(crate) fn sampler(catalog: &Catalog, scope: &Scope) -> String {
    let selected =
        catalog.processes().filter(|(id, process)| scope.has_process(*id) && !process.sampler.is_empty());
    Vec::from_iter(BTreeSet::from_iter(selected.map(|(_, process)| process.sampler.as_str()))).join(",")
}

/// The problems, or else the advice, that the recorder and the reader left. Each comes once.
pub fn notes_of(catalog: &Catalog, scope: &Scope, is_problem: bool) -> Vec<String> {
    let is_wanted = |(_, note): &(usize, &Note)| {
        note.is_problem == is_problem && (note.process == ProcessId::NONE || scope.has_process(note.process))
    };
    // A problem says where it is. The same advice need not be given for every process.
    let word = |(index, note): (usize, &Note)| {
        let pid = catalog.process(note.process).pid;
        let needs_pid = pid != 0 && catalog.processes().len() > 1 && !note.text.contains(&pid.to_string());
        let places =
            [scope.file_of_note(index).map(String::from), needs_pid.then(|| format!("process {pid}"))];
        let places = places.into_iter().flatten().filter(|_| is_problem);
        places.chain([note.text.clone()]).collect::<Vec<_>>().join(": ")
    };
    let mut seen = HashSet::new();
    let notes = catalog.notes().iter().enumerate();
    notes.filter(is_wanted).map(word).filter(|text| seen.insert(text.clone())).collect()
}

/// The problem of a trace that dropped events.
pub fn dropped_problem(dropped: u64) -> Option<String> {
    (dropped > 0).then(|| {
        format!(
            "The recorder dropped {}, so counts are too low and times may be wrong.",
            counted(dropped, "event")
        )
    })
}

pub(crate) fn summarize(
    catalog: &Catalog,
    scope: &Scope,
    threads: Vec<(ThreadId, ThreadTotals)>,
    ends: &[u64],
    method_places: &[u32],
    report: &mut Report,
) {
    let mut processes = vec![ProcessStats::default(); ends.len()];
    for (id, totals) in threads {
        let thread = catalog.thread(id);
        let process = &mut processes[thread.process.index()];
        report.events += totals.events;
        add(&mut report.dropped_events, totals.dropped);
        process.events += totals.events;
        if id == ThreadId::NONE || !scope.has_thread(id) {
            continue;
        }
        process.threads += 1;
        add(&mut process.calls, totals.calls);
        add(&mut process.total_ns, totals.total_ns);
        report.threads.push(ThreadStats {
            id: id.index(),
            name: thread.name.clone(),
            pid: catalog.process(thread.process).pid,
            os_id: thread.os_id,
            events: totals.events,
            dropped_events: totals.dropped,
            calls: totals.calls,
            total_ns: totals.total_ns,
            running_ns: catalog
                .process(thread.process)
                .has_waits
                .then(|| totals.total_ns.saturating_sub(totals.waiting_ns)),
            samples: totals.samples,
            open_stack: totals
                .open_stack
                .iter()
                .map(|&number| method_places[number as usize] as usize)
                .collect(),
        });
    }

    let (mut first, mut last) = (u64::MAX, 0);
    for (id, process) in catalog.processes().filter(|(id, _)| scope.has_process(*id)) {
        let start_ns = scope.since_start(catalog, id, process.start_ns);
        let duration_ns = ends[id.index()] - process.start_ns;
        (first, last) = (first.min(start_ns), last.max(start_ns.saturating_add(duration_ns)));
        report.processes.push(ProcessStats {
            pid: process.pid,
            parent_pid: process.parent_pid,
            command: process.command.clone(),
            host: process.host.clone(),
            runtime: process.runtime.clone(),
            options: process.options.clone(),
            start_ns,
            duration_ns,
            ending: ending_name(process.ending),
            ending_in_words: describe(process.ending),
            exit_status: if let Ending::Exited(status) = process.ending { Some(status) } else { None },
            signal: if let Ending::Killed(signal) = process.ending { Some(signal) } else { None },
            ..processes[id.index()]
        });
    }
    let (from, to) = scope.window_ns();
    report.duration_ns = last.min(to).saturating_sub(first.max(from));
    report.selection = scope.description().into();
    report.problems.splice(
        ..0,
        notes_of(catalog, scope, true).into_iter().chain(dropped_problem(report.dropped_events)),
    );
    report.notes.splice(..0, notes_of(catalog, scope, false));
    let asked_for_calls = catalog.processes().any(|(id, process)| process.has_calls && scope.has_process(id));
    if asked_for_calls && report.methods.is_empty() && !report.selection.is_empty() {
        report.notes.push("The selectors leave no calls.".into());
    }
}

fn ending_name(ending: Ending) -> &'static str {
    match ending {
        Ending::Finished => "finished",
        Ending::Exited(_) => "exited",
        Ending::Killed(_) => "killed",
        Ending::Replaced => "replaced",
        Ending::Gone => "gone",
        _ => "unknown",
    }
}

fn describe(ending: Ending) -> String {
    match ending {
        Ending::Finished => "still running when the recording ended".into(),
        Ending::Exited(status) => format!("exited with status {status}"),
        Ending::Killed(signal) => match signal_name(signal) {
            Some(name) => format!("killed by signal {signal} (SIG{name})"),
            None => format!("killed by signal {signal}"),
        },
        Ending::Replaced => "replaced its program with exec".into(),
        Ending::Gone => "ended, and the system did not say how".into(),
        _ => "the trace does not say how it ended".into(),
    }
}

/// Linux's numbers, whatever system reads the trace.
fn signal_name(signal: u8) -> Option<&'static str> {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT \
                         STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    NAMES.split(' ').nth(usize::from(signal).checked_sub(1)?)
}
