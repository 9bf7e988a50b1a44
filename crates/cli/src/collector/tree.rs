//! What the collector's threads share: the processes that are being drained, the output, and the outcome.

use std::collections::HashSet;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use ringtrace::unstable::collect::{
    Commands, Drained, Flight, Hub, Part, Timebase, unmatched_error, unmatched_patterns,
};
use ringtrace_attach::Observing;
use ringtrace_symbols::Symbolizer;
use ringtrace_trace::format::{Stream, TraceFile};
use ringtrace_trace::options::Options;
use ringtrace_trace::{Catalog, Error, ProcessId, Summary};

use super::naming::Naming;
use super::request::Request;
use super::traced::{Destination, Traced};
use crate::terminal;

/// More than this are only in the trace.
const MAX_PRINTED_PROBLEMS: usize = 20;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What `record` got.
#[derive(Debug, Default)]
pub struct Collected {
    /// Of all processes.
    pub summary: Summary,
    /// How many were recorded.
    pub processes: u64,
    /// Whether one of them had a managed runtime.
    pub has_runtime: bool,
    has_calls: bool,
    /// Data that is lost or missing, though the recording worked.
    pub problems: Vec<String>,
    /// Why the recording failed. A failure of the output has been printed already.
    pub errors: Vec<Error>,
    /// Whether the output failed.
    pub has_failed_output: bool,
    /// The patterns that no process has matched yet; `None` before the first.
    unmatched: Option<Vec<String>>,
    /// The names of the images that `patch` has been tried on.
    pub patched_images: HashSet<String>,
    /// Notes that are about no recorded process.
    remarks: Catalog,
}

impl Collected {
    fn add_problem(&mut self, text: &str) {
        match self.problems.len() {
            _ if self.problems.iter().any(|known| known == text) => {}
            ..MAX_PRINTED_PROBLEMS => self.problems.push(text.into()),
            MAX_PRINTED_PROBLEMS => {
                self.problems.push("There are more problems, which the report lists.".into())
            }
            _ => {}
        }
    }

    /// Puts advice into the trace, unless that has it.
    pub(super) fn remark_once(&mut self, text: &str) {
        if !self.remarks.notes().iter().any(|note| note.text == text) {
            self.remark(false, text.into());
        }
    }

    /// Puts a sentence into the trace.
    pub(super) fn remark(&mut self, is_problem: bool, text: String) {
        if is_problem {
            self.add_problem(&text);
            self.remarks.add_problem(ProcessId::NONE, text);
        } else {
            self.remarks.add_advice(ProcessId::NONE, text);
        }
    }
}

/// What `record` records.
pub enum Subject {
    /// This program, which it has started, and all that follows from it.
    Started(PathBuf),
    /// One process that was running. If it `has_runtime` at work inside, commands can switch calls and allocations.
    Running { has_runtime: bool },
}

/// What commands have made of the samples or the waits.
#[derive(Clone, Copy, Default)]
pub struct Switch {
    pub is_on: bool,
    /// Whether anything takes them, if they are on.
    pub has_source: bool,
}

pub struct Tree {
    pub options: Options,
    pub hub: &'static Hub,
    /// That of the pool.
    pub inode: u64,
    pub subject: Subject,
    /// The process of that.
    pub program_pid: u32,
    requests: Sender<Request>,
    file: TraceFile,
    pub flight: Option<Flight>,
    symbolizer: Arc<Mutex<Symbolizer>>,
    /// One for all processes, so that their times agree.
    timebase: OnceLock<Timebase>,
    /// Those whose drains have not finished, in the order in which they began.
    traced: Mutex<BTreeMap<u64, Arc<Traced>>>,
    none_left: Condvar,
    /// Those that have no drain yet, in the same order.
    unstarted: Mutex<VecDeque<Arc<Traced>>>,
    /// Held while drains are started, so that processes come in that order in the trace too.
    starting: Mutex<()>,
    /// By size: pieces of the pool that processes have left.
    free_pieces: Mutex<HashMap<usize, Vec<u64>>>,
    pub commands: Mutex<Commands>,
    pub samples: Mutex<Switch>,
    pub waits: Mutex<Switch>,
    pub observers: Mutex<Vec<Observing>>,
    /// Connections of processes that have commands of their own, with their ids.
    pub attendants: Mutex<Vec<(u32, UnixStream)>>,
    pub collected: Mutex<Collected>,
}

impl Tree {
    pub fn new(
        options: Options,
        (hub, inode): (&'static Hub, u64),
        file: File,
        path: &Path,
        subject: Subject,
        program_pid: u32,
        requests: Sender<Request>,
    ) -> Self {
        let file = TraceFile::new(file, path.display(), 0);
        let switch = |is_on| Mutex::new(Switch { is_on, has_source: is_on });
        Self {
            samples: switch(options.sample_rate().is_some()),
            waits: switch(options.waits),
            observers: Mutex::default(),
            subject,
            flight: options.flight.map(|size| Flight::new(size, file.clone(), path)),
            options,
            hub,
            inode,
            program_pid,
            requests,
            file,
            symbolizer: Arc::default(),
            timebase: OnceLock::new(),
            traced: Mutex::default(),
            none_left: Condvar::new(),
            unstarted: Mutex::default(),
            starting: Mutex::default(),
            free_pieces: Mutex::default(),
            commands: Mutex::default(),
            attendants: Mutex::default(),
            collected: Mutex::default(),
        }
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.subject, Subject::Running { .. })
    }

    /// Once the watcher has ended, the request is dropped, and with it any socket that it holds.
    pub fn ask(&self, request: Request) {
        let _ = self.requests.send(request);
        self.hub.wake();
    }

    /// Returns once every process that has announced itself is known.
    pub fn hear_all(&self) {
        let (asker, answer) = mpsc::channel();
        self.ask(Request::Hear(asker));
        let _ = answer.recv();
    }

    pub fn add(&self, traced: &Arc<Traced>) {
        lock(&self.traced).insert(traced.number, traced.clone());
        lock(&self.unstarted).push_back(traced.clone());
    }

    /// How many drains have not finished.
    pub fn len(&self) -> usize {
        lock(&self.traced).len()
    }

    /// Makes sure that `traced` has its drain, and all that began before it.
    pub fn start_up_to(&self, traced: &Traced) {
        if traced.has_started() {
            return;
        }
        let _turn = lock(&self.starting);
        let next = || lock(&self.unstarted).pop_front_if(|first| first.number <= traced.number);
        for earlier in std::iter::from_fn(next) {
            let destination = self.flight.as_ref().map_or(Destination::File(&self.file), Destination::Flight);
            let timebase = || *self.timebase.get_or_init(Timebase::calibrate);
            earlier.start(
                &self.options,
                destination,
                Box::new(Naming::new(self.symbolizer.clone(), earlier.outer_pid(), earlier.pid)),
                timebase,
            );
        }
    }

    /// Every process that is being drained.
    pub fn all(&self) -> Vec<Arc<Traced>> {
        let all: Vec<_> = lock(&self.traced).values().cloned().collect();
        all.last().inspect(|last| self.start_up_to(last));
        all
    }

    /// What each adds to a flight snapshot.
    pub fn parts(&self) -> Vec<Part> {
        self.all().iter().filter_map(|traced| traced.with_drain(|drain| drain.part())?).collect()
    }

    /// Takes what a drain leaves, or `None` if it panicked, and the pieces that are free now.
    pub fn retire(&self, traced: &Traced, drained: Option<Drained>, pieces: Vec<(usize, u64)>) {
        pieces
            .into_iter()
            .for_each(|(size, place)| lock(&self.free_pieces).entry(size).or_default().push(place));
        match drained {
            Some(drained) => self.count(drained),
            None => lock(&self.collected)
                .errors
                .push(Error::state(format!("the drain of process {} panicked", traced.pid))),
        }
        lock(&self.traced).remove(&traced.number);
        self.none_left.notify_all();
    }

    fn count(&self, Drained { summary, catalog, error }: Drained) {
        error.inspect(|error| self.fail_output(error));
        let unmatched = unmatched_patterns(&self.options.filter, &catalog);
        let collected = &mut *lock(&self.collected);
        collected.summary.add(summary);
        for (_, process) in catalog.processes() {
            collected.processes += 1;
            collected.has_calls |= process.has_calls;
            collected.has_runtime |= !process.runtime.is_empty();
        }
        collected
            .patched_images
            .extend(catalog.patchings().map(|(_, it)| catalog.image(it.image).name.clone()));
        catalog
            .notes()
            .iter()
            .filter(|note| note.is_problem)
            .for_each(|note| collected.add_problem(&note.text));
        collected
            .unmatched
            .get_or_insert_with(|| unmatched.clone())
            .retain(|pattern| unmatched.contains(pattern));
    }

    /// Offers the processes the pieces that others have left.
    pub fn restock(&self) {
        lock(&self.free_pieces).iter_mut().for_each(|(&size, places)| self.hub.offer_pieces(size, places));
    }

    /// Says once that the output has failed, however many processes find it so.
    pub fn fail_output(&self, error: &dyn std::fmt::Display) {
        if !std::mem::replace(&mut lock(&self.collected).has_failed_output, true) {
            terminal::error(format_args!("{error}; the rest of the run is not recorded"));
        }
    }

    /// Waits for the last drain, and ends the file with what it would not say by itself.
    pub fn finish(&self) {
        drop(self.none_left.wait_while(lock(&self.traced), |traced| !traced.is_empty()));
        let mut collected = lock(&self.collected);
        let mut remarks = std::mem::take(&mut collected.remarks);
        for error in &collected.errors {
            remarks.add_problem(ProcessId::NONE, format!("The recording failed: {error}."));
        }
        if collected.processes == 0 {
            remarks.add_problem(ProcessId::NONE, "No process was recorded.");
        }
        let unmatched =
            unmatched_error(collected.unmatched.as_deref().unwrap_or_default(), collected.has_calls);
        collected.errors.extend(unmatched);
        drop(collected);

        let remarks = Some(&remarks).filter(|remarks| !remarks.notes().is_empty());
        let ended = match (&self.flight, remarks) {
            (Some(flight), _) => flight.finish(remarks),
            (None, Some(remarks)) => Stream::new(self.file.clone()).end(remarks, true),
            (None, None) => self.file.end(),
        };
        if let Err(error) = ended {
            self.fail_output(&error);
        }
    }
}
