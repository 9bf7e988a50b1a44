//! What is asked for, and what that came to in a trace.

use std::time::Duration;

use ringtrace_trace::options::{Filter, glob_matches};
use ringtrace_trace::{Catalog, Process, ProcessId, Thread, ThreadId};

use crate::text::exact_duration;

/// The part of a trace that is wanted. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// The start of the window, counted from the start of the trace.
    pub from: Option<Duration>,
    /// Its end.
    pub to: Option<Duration>,
    /// Process ids, or patterns for the command line or one of its words.
    pub processes: Vec<String>,
    /// Thread ids of the report, `tid=` and the system's id, or patterns for the name.
    pub threads: Vec<String>,
    /// Patterns for methods and images.
    pub filter: Filter,
    /// Shorter calls are left out.
    pub min_duration: Option<Duration>,
    /// Calls below this many others are left out.
    pub depth: Option<usize>,
    /// A number or a text that a call or a future must carry, or one of its callers.
    pub value: Option<String>,
}

pub(super) fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

pub(super) fn process_matches(pattern: &str, process: &Process) -> bool {
    if let Ok(pid) = pattern.trim().parse::<u32>() {
        return process.pid == pid;
    }
    let matches_word = |word: &String| {
        glob_matches(pattern, word)
            || word.rsplit_once('/').is_some_and(|(_, file)| glob_matches(pattern, file))
    };
    process.command.iter().any(matches_word) || glob_matches(pattern, &process.command.join(" "))
}

pub(super) fn thread_matches(pattern: &str, id: ThreadId, thread: &Thread) -> bool {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    match (number(pattern), pattern.strip_prefix("tid=").and_then(number)) {
        (Some(wanted), _) => wanted == id.index() as u64,
        (_, Some(wanted)) => wanted == thread.os_id,
        _ => glob_matches(pattern, &thread.name),
    }
}

impl Selection {
    /// Whether it depends on the names of threads, which a trace may give only after their events.
    pub fn names_threads(&self) -> bool {
        self.threads.iter().any(|pattern| pattern.trim().trim_start_matches("tid=").parse::<u64>().is_err())
    }

    /// The time that must be read, if not all. It is wider than the window by the minimum duration,
    /// which is as far as a call must be followed to be judged.
    pub fn needed_time(&self) -> Option<(Duration, Duration)> {
        let margin = self.min_duration.unwrap_or_default();
        let (from, to) = (self.from.unwrap_or_default(), self.to.unwrap_or(Duration::MAX));
        self.from.or(self.to).map(|_| (from.saturating_sub(margin), to.saturating_add(margin)))
    }

    pub(super) fn window_ns(&self) -> (u64, u64) {
        (self.from.map_or(0, nanoseconds), self.to.map_or(u64::MAX, nanoseconds))
    }

    pub(super) fn describe(&self) -> String {
        let time = |time| exact_duration(nanoseconds(time));
        let list = |what: &str, patterns: &[String]| {
            (!patterns.is_empty()).then(|| format!("{what} {}", patterns.join(" or ")))
        };
        let parts = [
            self.from.map(|from| format!("from {}", time(from))),
            self.to.map(|to| format!("up to {}", time(to))),
            list("process", &self.processes),
            list("thread", &self.threads),
            list("only", &self.filter.include),
            list("without", &self.filter.exclude),
            self.min_duration.map(|least| format!("calls of {} or more", time(least))),
            self.value.as_ref().map(|value| format!("with the value {value}")),
            self.depth.map(|depth| format!("to depth {depth}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// Where one of several files begins in their catalog.
#[derive(Clone, Debug)]
pub(super) struct FileStart {
    pub name: String,
    pub first_process: ProcessId,
    pub first_note: usize,
}

/// What a [`Selector`](super::Selector) let through. The default is everything, of one file.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub(super) files: Vec<FileStart>,
    /// By id; `None` for all.
    pub(super) processes: Option<Vec<bool>>,
    pub(super) threads: Option<Vec<bool>>,
    pub(super) window_ns: Option<(u64, u64)>,
    pub(super) depth: Option<usize>,
    pub(super) has_min_duration: bool,
    pub(super) filter: Filter,
    pub(super) description: String,
    pub(super) unmatched: Vec<String>,
    pub(super) late_threads: usize,
    pub(super) dropped_events: Option<u64>,
}

impl Scope {
    /// Whether a process was selected.
    pub fn has_process(&self, id: ProcessId) -> bool {
        self.processes.as_ref().is_none_or(|selected| selected.get(id.index()) == Some(&true))
    }

    /// Whether a thread was selected.
    pub fn has_thread(&self, id: ThreadId) -> bool {
        self.threads.as_ref().is_none_or(|selected| selected.get(id.index()) == Some(&true))
    }

    /// The same, for one of its processes alone.
    pub fn only_process(&self, id: ProcessId) -> Self {
        Self { processes: Some((0..=id.index()).map(|index| index == id.index()).collect()), ..self.clone() }
    }

    /// The zero of a process's reported times: when the first process of its file began.
    pub fn origin_ns(&self, catalog: &Catalog, process: ProcessId) -> u64 {
        let files_before = self.files.partition_point(|file| file.first_process <= process);
        let first = self.files[..files_before].last().map(|file| file.first_process);
        catalog.process(first.unwrap_or(ProcessId::from_index(1))).start_ns
    }

    /// The file that the catalog's note with this index came from, if there are several.
    pub(crate) fn file_of_note(&self, index: usize) -> Option<&str> {
        let files_before = self.files.partition_point(|file| file.first_note <= index);
        self.files[..files_before].last().filter(|_| self.files.len() > 1).map(|file| file.name.as_str())
    }

    pub(crate) fn since_start(&self, catalog: &Catalog, process: ProcessId, time: u64) -> u64 {
        time.saturating_sub(self.origin_ns(catalog, process))
    }

    /// The selected window, counted from the start of the trace.
    pub fn window_ns(&self) -> (u64, u64) {
        self.window_ns.unwrap_or((0, u64::MAX))
    }

    /// The depth that calls were kept to, if any.
    pub(crate) fn depth(&self) -> Option<usize> {
        self.depth
    }

    pub(crate) fn filter(&self) -> &Filter {
        &self.filter
    }

    pub(crate) fn has_min_duration(&self) -> bool {
        self.has_min_duration
    }

    /// The selectors in words; empty if there are none.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// How many selected threads got their name only after some of their events had been left out.
    pub fn late_threads(&self) -> usize {
        self.late_threads
    }

    /// How many events were dropped in the selected part; `None` if that is the whole trace.
    pub fn dropped_events(&self) -> Option<u64> {
        self.dropped_events
    }

    /// A sentence for each selector that matched nothing.
    pub fn unmatched(&self) -> &[String] {
        &self.unmatched
    }
}
