//! One process that has several streams: its entries in the catalog, and its events while they wait.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::thread::{Delivered, MergedThread, Order, Outlet, memory};
use crate::options::Options;
use crate::{Batch, Catalog, Ending, Error, Note, Process, ProcessId, Thread, ThreadId};

#[derive(Default)]
pub(super) struct MergedProcess {
    /// `NONE` until a stream has defined it.
    pub(super) id: ProcessId,
    pub(super) streams: Vec<u32>,
    /// What each stream says of it.
    accounts: BTreeMap<u32, Process>,
    pub(super) threads: HashMap<ThreadId, MergedThread>,
    /// The latest thread to bear each of the system's ids.
    by_os_id: HashMap<u64, ThreadId>,
    notes: HashSet<Note>,
    /// The threads that hold events, and the memory that those take.
    waiting: BTreeSet<ThreadId>,
    pub(super) held_bytes: usize,
    /// The latest watermark that the sink was given.
    pub(super) watermark_ns: u64,
}

impl MergedProcess {
    /// Takes over a process that `stream` has had to itself so far, if it has defined one.
    pub(super) fn new(catalog: &Catalog, stream: u32, id: ProcessId, delivered: &[Delivered]) -> Self {
        let mut merged = Self { id, streams: vec![stream], ..Self::default() };
        if id != ProcessId::NONE {
            merged.accounts.insert(stream, catalog.process(id).clone());
            merged.notes.extend(catalog.notes().iter().filter(|note| note.process == id).cloned());
            for (thread, entry) in catalog.threads().filter(|(_, thread)| thread.process == id) {
                let delivered = delivered.get(thread.index()).copied().unwrap_or_default();
                merged.threads.insert(thread, MergedThread::new(stream, delivered));
                merged.by_os_id.insert(entry.os_id, thread);
            }
        }
        merged
    }

    pub(super) fn define(&mut self, catalog: &mut Catalog, stream: u32, process: Process) -> ProcessId {
        if self.id == ProcessId::NONE {
            self.id = catalog.add_process(process.clone());
        }
        self.accounts.insert(stream, process);
        if let Some(whole) = self.accounts.values().cloned().reduce(combine) {
            // The start stays, since a sink may already count its times from it.
            catalog.update_process(self.id, |old| {
                *old = Process { start_ns: old.start_ns, start_unix_ns: old.start_unix_ns, ..whole };
            });
        }
        self.id
    }

    /// The catalog's id for a thread that is new to `stream`. A stream defines each thread once, so a
    /// system id that it defines again has passed to a later thread.
    pub(super) fn add_thread(&mut self, catalog: &mut Catalog, stream: u32, thread: Thread) -> ThreadId {
        if let Some(&known) = self.by_os_id.get(&thread.os_id)
            && self.threads.get_mut(&known).is_some_and(|known| known.admit(stream))
        {
            self.offer_name(catalog, known, &thread.name);
            return known;
        }
        let os_id = thread.os_id;
        let id = catalog.add_thread(thread);
        self.by_os_id.insert(os_id, id);
        self.threads.insert(id, MergedThread::new(stream, Delivered::default()));
        id
    }

    /// Renames a thread, unless the name says less than the one it has. A runtime that was not told
    /// the name has only the kernel's: at most 15 bytes, and the program's name by default.
    pub(super) fn offer_name(&self, catalog: &mut Catalog, thread: ThreadId, name: &str) {
        let (old, command) = (&catalog.thread(thread).name, &catalog.process(self.id).command);
        let program = command.first().and_then(|path| path.rsplit('/').next()).unwrap_or("");
        let is_cut_from = |whole: &str| name == whole || name.len() == 15 && whole.starts_with(name);
        if old.is_empty() || !(name.is_empty() || is_cut_from(old) || is_cut_from(program)) {
            catalog.rename_thread(thread, name);
        }
    }

    /// Adds a note, unless a stream has said the same.
    pub(super) fn add_note(&mut self, catalog: &mut Catalog, note: Note) {
        if self.notes.insert(note.clone()) {
            catalog.add_note(note);
        }
    }

    /// Keeps a batch until its turn. Otherwise gives the thread under which to deliver it now.
    pub(super) fn hold(
        &mut self,
        catalog: &mut Catalog,
        stream: u32,
        batch: &Batch,
        order: Order,
    ) -> Option<ThreadId> {
        let Some(thread) = self.threads.get_mut(&batch.thread) else { return Some(batch.thread) };
        let apart = thread.hold(stream, batch, catalog.process(self.id).is_timed, order, || {
            let entry = catalog.thread(batch.thread).clone();
            let text = format!(
                "Two runtimes recorded the thread with system id {}. Their events lie too far apart in the \
                 trace to be put in order, so it is shown as two threads.",
                entry.os_id
            );
            catalog.add_note(Note { process: self.id, is_problem: false, text });
            catalog.add_thread(entry)
        });
        if apart.is_none() {
            self.waiting.insert(batch.thread);
            self.held_bytes += memory(batch);
        }
        apart
    }

    /// A time before which half of the held batches end.
    pub(super) fn middle_of_held(&self) -> u64 {
        let batches = self.waiting.iter().flat_map(|thread| self.threads[thread].held());
        let mut ends: Vec<u64> = batches.filter_map(|batch| Some(batch.time_range()?.1)).collect();
        ends.sort_unstable();
        ends.get(ends.len() / 2).map_or(u64::MAX, |end| end + 1)
    }

    /// Delivers the events before `limit_ns`, and gives the memory that this freed.
    pub(super) fn release(&mut self, limit_ns: u64, out: &mut Outlet<'_>) -> Result<usize, Error> {
        let before = self.held_bytes;
        for id in std::mem::take(&mut self.waiting) {
            let Some(thread) = self.threads.get_mut(&id) else { continue };
            out.batch.reset(id);
            self.held_bytes -= thread.release(limit_ns, out)?;
            self.waiting.extend(thread.held().next().map(|_| id));
        }
        Ok(before - self.held_bytes)
    }
}

/// What two streams say of their process, as one.
fn combine(a: Process, b: Process) -> Process {
    let certainty = |ending| match ending {
        Ending::Unknown => 0,
        Ending::Finished => 1,
        Ending::Gone => 2,
        Ending::Replaced => 3,
        Ending::Exited(_) | Ending::Killed(_) => 4,
    };
    let both =
        Some(&b.options).filter(|&more| *more != a.options).map(|more| format!("{},{more}", a.options));
    let options = both.and_then(|both| Options::parse(both.trim_matches(',')).ok());
    Process {
        end_ns: a.end_ns.max(b.end_ns),
        ending: std::cmp::max_by_key(b.ending, a.ending, |&ending| certainty(ending)),
        options: options.map_or(a.options, |options| options.to_string()),
        has_calls: a.has_calls || b.has_calls,
        is_timed: a.is_timed || b.is_timed,
        has_allocations: a.has_allocations || b.has_allocations,
        alloc_sample_bytes: if a.has_allocations { a.alloc_sample_bytes } else { b.alloc_sample_bytes },
        sample_hz: a.sample_hz.max(b.sample_hz),
        runtime: if a.runtime.is_empty() { b.runtime } else { a.runtime },
        has_waits: a.has_waits || b.has_waits,
        is_adaptive: a.is_adaptive || b.is_adaptive,
        sampler: if a.sampler.is_empty() { b.sampler } else { a.sampler },
        clock_cost_ps: a.clock_cost_ps.max(b.clock_cost_ps),
        resident: if a.resident.len() < b.resident.len() { b.resident } else { a.resident },
        ..a
    }
}
