//! Follows the calls that are open on a thread, for sinks that need more than single events.
//!
//! The report has a stack of its own, since its loop is tuned around what each frame holds.

use std::ops::{Deref, DerefMut};

use crate::{Batch, Catalog, Event, Exit, MethodId, ThreadId, slot};

/// A call that has begun and not ended.
#[derive(Clone, Debug, Default)]
pub struct OpenCall<T> {
    /// What was called.
    pub method: MethodId,
    /// When it began, on the clock of the events.
    pub start_ns: u64,
    /// Whether it began with a `Resume`, and so is no new call.
    pub is_resumed: bool,
    /// What the stack's owner keeps for it.
    pub data: T,
    callees_ns: u64,
}

impl<T> OpenCall<T> {
    /// The event that began it.
    pub fn event(&self) -> Event<'static> {
        if self.is_resumed { Event::Resume(self.method) } else { Event::Enter(self.method) }
    }
}

/// A call that has just left the stack.
#[derive(Clone, Debug)]
pub struct EndedCall<T> {
    /// The call as it was while open.
    pub call: OpenCall<T>,
    /// How it left; `None` if only the end of the trace ended it.
    pub exit: Option<Exit>,
    /// Its time, with that of its callees.
    pub duration_ns: u64,
    /// Its time without them.
    pub self_ns: u64,
    /// `NONE` for an outermost call.
    pub caller: MethodId,
    /// How many calls are open around it.
    pub depth: usize,
}

/// What an event did to a [`CallStack`].
#[derive(Debug)]
pub enum Move<'a, T> {
    /// This call began. Its `data` is the default.
    Began(&'a mut OpenCall<T>),
    /// This call ended.
    Ended(EndedCall<T>),
    /// The event was no enter, resume or leave.
    Stayed,
}

/// One thread's open calls, outermost first, each with a `T` of the owner's.
#[derive(Clone, Debug, Default)]
pub struct CallStack<T> {
    calls: Vec<OpenCall<T>>,
    /// When a call last began or ended. Earlier times are raised to it, so no duration is negative.
    latest_ns: u64,
}

impl<T: Default> CallStack<T> {
    /// Takes the thread's next event.
    #[inline(always)]
    pub fn follow(&mut self, time_ns: u64, event: &Event<'_>) -> Move<'_, T> {
        match *event {
            Event::Enter(method) | Event::Resume(method) => {
                self.latest_ns = self.latest_ns.max(time_ns);
                let (start_ns, is_resumed) = (self.latest_ns, matches!(event, Event::Resume(_)));
                let depth = self.calls.len();
                self.calls.push(OpenCall { method, start_ns, is_resumed, ..OpenCall::default() });
                Move::Began(&mut self.calls[depth])
            }
            Event::Leave(exit) => self.end(time_ns, Some(exit)).map_or(Move::Stayed, Move::Ended),
            _ => Move::Stayed,
        }
    }

    /// When a call last began or ended.
    pub fn latest_ns(&self) -> u64 {
        self.latest_ns
    }

    /// Takes a wait that ends at `time_ns`, and gives its start and end, moved so that it nests in the open calls.
    pub fn place_wait(&mut self, time_ns: u64, duration_ns: u64) -> (u64, u64) {
        let start_ns = time_ns.saturating_sub(duration_ns).max(self.latest_ns);
        self.latest_ns = self.latest_ns.max(time_ns);
        (start_ns, self.latest_ns)
    }

    /// Ends the innermost call, if there is one.
    #[inline(always)]
    pub fn end(&mut self, time_ns: u64, exit: Option<Exit>) -> Option<EndedCall<T>> {
        self.latest_ns = self.latest_ns.max(time_ns);
        let call = self.calls.pop()?;
        let duration_ns = self.latest_ns - call.start_ns;
        let caller = self.calls.last_mut().map_or(MethodId::NONE, |caller| {
            caller.callees_ns += duration_ns;
            caller.method
        });
        let (self_ns, depth) = (duration_ns - call.callees_ns, self.calls.len());
        Some(EndedCall { call, exit, duration_ns, self_ns, caller, depth })
    }
}

impl<T> Deref for CallStack<T> {
    type Target = [OpenCall<T>];

    fn deref(&self) -> &Self::Target {
        &self.calls
    }
}

impl<T> DerefMut for CallStack<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.calls
    }
}

/// A [`CallStack`] for each thread of a trace.
#[derive(Debug, Default)]
pub struct CallStacks<T> {
    /// By thread id, each with the time of the thread's latest event.
    threads: Vec<(CallStack<T>, u64)>,
}

impl<T: Default> CallStacks<T> {
    /// The stack that is to follow `batch`.
    pub fn of(&mut self, batch: &Batch) -> &mut CallStack<T> {
        let (stack, latest_ns) = slot(&mut self.threads, batch.thread().index());
        *latest_ns = batch.time_range().map_or(0, |(_, last)| last).max(*latest_ns);
        stack
    }

    /// For the end of a trace: each thread with its stack, and the time at which its process ended.
    pub fn at_end(&mut self, catalog: &Catalog) -> impl Iterator<Item = (ThreadId, &mut CallStack<T>, u64)> {
        let ids = || (0..).map(ThreadId::from_index);
        let ends = process_ends(catalog, ids().zip(self.threads.iter().map(|thread| thread.1)));
        let threads = ids().zip(&mut self.threads);
        threads.map(move |(id, (stack, _))| (id, stack, ends[catalog.thread(id).process.index()]))
    }
}

/// When each process ended, by id: as it says, or else at the `latest` event of its threads.
pub fn process_ends(catalog: &Catalog, latest: impl Iterator<Item = (ThreadId, u64)>) -> Vec<u64> {
    let stated = catalog.processes().map(|(_, process)| process.end_ns.max(process.start_ns));
    let mut ends: Vec<u64> = std::iter::once(0).chain(stated).collect();
    for (thread, time) in latest {
        let end = &mut ends[catalog.thread(thread).process.index()];
        *end = time.max(*end);
    }
    ends
}
