//! Shares out the kernel's switch records among the drains of a tree.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::shared::word::Key;
use crate::sys::clock::now_ns;
use crate::sys::perf::{Buffer, Events, check_filters};
use crate::sys::process::Stat;
use crate::sys::switches::{self, Switch, Turn};
use crate::sys::tasks::{says_gone, thread_ids};

/// More than this do not wait for a drain, but are counted as lost. Their waits fit into one chunk.
const MAX_WAITING: usize = 1 << 18;
/// How long the records of a process wait for it to get a drain.
const UNCLAIMED_NS: u64 = 1_000_000_000;

#[derive(Default)]
struct Inbox {
    /// The number of the feed that takes them, or 0.
    feed: u64,
    switches: Vec<Switch>,
    lost: u64,
}

#[derive(Default)]
struct Shared {
    buffers: Vec<Buffer>,
    /// Those of another process, whose threads share the buffers.
    events: Events,
    /// By process id.
    inboxes: HashMap<u32, Inbox>,
    feeds: u64,
    fullness: f32,
}

impl Shared {
    fn poll(&mut self) {
        // A thread may move to a processor whose buffer has been read. With one limit for all of them,
        // none of its records is taken without those before it.
        let (now, mut switches, mut lost) = (now_ns(), Vec::new(), 0);
        self.fullness = 0.0;
        for buffer in &mut self.buffers {
            let (missed, fullness) = switches::read(buffer, now, &mut switches);
            (lost, self.fullness) = (lost + missed, self.fullness.max(fullness));
        }
        switches.sort_by_key(|switch| switch.time_ns);
        for switch in switches {
            let inbox = self.inboxes.entry(switch.pid).or_default();
            if inbox.switches.len() < MAX_WAITING {
                inbox.switches.push(switch);
            } else {
                inbox.lost += 1;
            }
        }
        self.inboxes.retain(|_, inbox| {
            // Nothing says whose they were.
            inbox.lost += lost;
            inbox.feed != 0 || inbox.switches.first().is_some_and(|first| now - first.time_ns < UNCLAIMED_NS)
        });
    }
}

/// The switch records of some processes. Its clones are the same one.
#[derive(Clone)]
pub struct Switches(Arc<Mutex<Shared>>);

impl Switches {
    fn new(buffers: Vec<Buffer>) -> Self {
        Self(Arc::new(Mutex::new(Shared { buffers, ..Shared::default() })))
    }

    /// Those of the programs that the calling thread starts from now on.
    pub fn of_children() -> io::Result<Self> {
        check_filters(true).and_then(|()| switches::of_children()).map(Self::new)
    }

    /// Those of this process.
    pub(crate) fn of_this_process() -> io::Result<Self> {
        check_filters(false)?;
        let (threads, mut buffers) = (thread_ids("self")?, Vec::new());
        for &thread in &threads {
            match switches::of_thread(thread, threads.len()) {
                Err(error) if says_gone(&error) => {}
                opened => buffers.extend(opened?),
            }
        }
        Ok(Self::new(buffers))
    }

    /// Those of another process, from when they are [started](Self::start).
    pub fn of_process(pid: u32) -> io::Result<Self> {
        let (events, buffers) = switches::of_process(pid)?;
        Ok(Self(Arc::new(Mutex::new(Shared { buffers, events, ..Shared::default() }))))
    }

    /// Starts them. The threads that are blocked already count as having blocked now.
    pub fn start(&self, pid: u32) {
        let (shared, time_ns) = (&mut *self.lock(), now_ns());
        shared.events.enable();
        let is_blocked = |thread: &u32| {
            Stat::read(format_args!("{pid}/task/{thread}"))
                .is_ok_and(|it| matches!(it.field(3), Some("S" | "D")))
        };
        let blocked = thread_ids(pid).unwrap_or_default().into_iter().filter(is_blocked);
        let inbox = shared.inboxes.entry(pid).or_default();
        inbox.switches.extend(blocked.map(|thread| Switch { time_ns, pid, thread, turn: Turn::Blocks }));
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Empties the kernel's buffers, which idle drains do not.
    pub fn poll(&self) {
        self.lock().poll();
    }

    /// Whether records wait for the drain of this process.
    pub fn has_news(&self, pid: u32) -> bool {
        self.lock().inboxes.get(&pid).is_some_and(|inbox| !inbox.switches.is_empty())
    }

    /// The records of one process. An earlier feed for the same id gets no more.
    pub fn feed(&self, pid: u32) -> Feed {
        let shared = &mut *self.lock();
        shared.feeds += 1;
        shared.inboxes.entry(pid).or_default().feed = shared.feeds;
        Feed { switches: self.clone(), pid, number: shared.feeds, stacks: None }
    }
}

/// The switch records of one process.
pub struct Feed {
    switches: Switches,
    pub(super) pid: u32,
    number: u64,
    pub(super) stacks: Option<ReadStack>,
}

/// Takes the stack pointer and next instruction of a blocked thread, and gives its frames, outermost first.
pub type ReadStack = Box<dyn FnMut([u64; 2]) -> Vec<Key> + Send>;

impl Feed {
    /// Has the stacks of the longer waits read from outside, for a process that does not tell them.
    #[must_use]
    pub fn with_stacks(mut self, stacks: ReadStack) -> Self {
        self.stacks = Some(stacks);
        self
    }

    /// The new ones in order of time, how many were lost, and the share of the fullest buffer that was in use.
    pub(super) fn take(&self) -> (Vec<Switch>, u64, f32) {
        let shared = &mut *self.switches.lock();
        shared.poll();
        match shared.inboxes.get_mut(&self.pid).filter(|inbox| inbox.feed == self.number) {
            Some(inbox) => {
                (std::mem::take(&mut inbox.switches), std::mem::take(&mut inbox.lost), shared.fullness)
            }
            None => Default::default(),
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.switches.lock().inboxes.retain(|_, inbox| inbox.feed != self.number);
    }
}
