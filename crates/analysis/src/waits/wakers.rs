//! Finds the thread that ended a wait. Threads' events come in no set order, so that waits for a watermark.

use std::sync::{Arc, OnceLock};

use ringtrace_trace::{Catalog, ProcessId, StackId, ThreadId};
use rustc_hash::FxHashMap;

use crate::calls::Calls;
use crate::site::{Site, skip_way_to_wait};
use crate::{Waker, slot};

/// Without watermarks, a process's events are matched once it has this many. So many wakes are remembered too.
const MAX_PENDING: usize = 1 << 17;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Wake {
    pub thread: ThreadId,
    pub stack: StackId,
    pub call_path: u32,
}

impl Wake {
    pub fn describe(&self, catalog: &Catalog, calls: &Calls) -> Waker {
        // A traced call has its name even where it was inlined.
        let call = [Site::CallPath(self.call_path), Site::Stack(self.stack)].into_iter().find_map(|site| {
            let mut names = site.names(catalog, calls);
            skip_way_to_wait(&mut names).then(|| names[0].to_owned())
        });
        Waker { thread: self.thread.index(), thread_name: catalog.thread(self.thread).name.clone(), call }
    }
}

/// Filled in later, if the wake is found.
pub(crate) type Answer = Arc<OnceLock<Wake>>;

#[derive(Debug)]
enum Pending {
    Wake(Wake),
    Wait { start: u64, answer: Answer },
}

#[derive(Debug, Default)]
struct Process {
    /// Each with its time and its object.
    pending: Vec<(u64, u64, Pending)>,
    /// By object, with its time.
    latest: FxHashMap<u64, (u64, Wake)>,
}

#[derive(Debug, Default)]
pub(crate) struct Wakers(Vec<Process>);

impl Wakers {
    pub fn add_wake(&mut self, process: ProcessId, time: u64, object: u64, wake: Wake) {
        self.add(process, (time, object, Pending::Wake(wake)));
    }

    pub fn ask(&mut self, process: ProcessId, start: u64, end: u64, object: u64) -> Answer {
        let answer = Answer::default();
        self.add(process, (end, object, Pending::Wait { start, answer: answer.clone() }));
        answer
    }

    fn add(&mut self, process: ProcessId, event: (u64, u64, Pending)) {
        let pending = &mut slot(&mut self.0, process.index()).pending;
        pending.push(event);
        if pending.len() >= MAX_PENDING {
            self.settle(process, u64::MAX);
        }
    }

    /// Answers the waits that ended before `time`.
    pub fn settle(&mut self, process: ProcessId, time: u64) {
        let Some(Process { pending, latest }) = self.0.get_mut(process.index()) else { return };
        if latest.len() >= MAX_PENDING {
            latest.clear();
        }
        pending.sort_by_key(|event| event.0);
        for (time, object, event) in pending.drain(..pending.partition_point(|event| event.0 < time)) {
            match (event, latest.get(&object)) {
                (Pending::Wake(wake), _) => _ = latest.insert(object, (time, wake)),
                (Pending::Wait { start, answer }, Some(&(woken, wake))) if woken >= start => {
                    _ = answer.set(wake)
                }
                _ => {}
            }
        }
    }
}
