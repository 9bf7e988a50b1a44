//! Process and thread numbers that viewers can tell apart.

use ringtrace_trace::{Catalog, ProcessId, ThreadId, slot};
use rustc_hash::FxHashSet;

/// Above every number that Linux gives out.
const FIRST_SPARE: i32 = 10_000_000;

/// Keeps the system's number where it is unique. Viewers would merge two threads that bear the
/// same one, as after `exec`, after reuse, or on two machines.
#[derive(Default)]
pub(super) struct Numbering {
    processes: Numbers,
    threads: Numbers,
}

impl Numbering {
    pub fn pid(&mut self, catalog: &Catalog, process: ProcessId) -> i32 {
        self.processes.of(process.index(), catalog.process(process).pid.into())
    }

    pub fn tid(&mut self, catalog: &Catalog, thread: ThreadId) -> i32 {
        self.threads.of(thread.index(), catalog.thread(thread).os_id)
    }

    pub fn has_process(&self, process: ProcessId) -> bool {
        self.processes.has(process.index())
    }

    pub fn has_thread(&self, thread: ThreadId) -> bool {
        self.threads.has(thread.index())
    }
}

#[derive(Default)]
struct Numbers {
    given: Vec<Option<i32>>,
    taken: FxHashSet<i32>,
    spares_used: i32,
}

impl Numbers {
    fn has(&self, index: usize) -> bool {
        matches!(self.given.get(index), Some(Some(_)))
    }

    #[inline]
    fn of(&mut self, index: usize, wanted: u64) -> i32 {
        *slot(&mut self.given, index).get_or_insert_with(|| {
            if (1..FIRST_SPARE as u64).contains(&wanted) && self.taken.insert(wanted as i32) {
                return wanted as i32;
            }
            self.spares_used += 1;
            FIRST_SPARE + self.spares_used
        })
    }
}
