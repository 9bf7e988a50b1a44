//! The threads of a file, and their open calls.

use ringtrace_trace::{Catalog, MethodId, ProcessId, StackId, Thread, ThreadId};
use rustc_hash::FxHashMap;

use super::names::Names;

/// How far down a leave looks for its enter. Mono writes leaves that have none, and each would
/// otherwise cost the whole depth.
const MAX_SEARCH: usize = 1024;

struct Frame {
    key: u64,
    method: MethodId,
    /// `NONE` until an event needs it.
    stack: StackId,
}

/// One thread from start to end.
pub struct Life {
    pub id: ThreadId,
    /// Of its latest event.
    pub time: u64,
    pub end: Option<u64>,
    frames: Vec<Frame>,
}

impl Life {
    #[inline]
    pub fn enter(&mut self, key: u64, method: MethodId) {
        self.frames.push(Frame { key, method, stack: StackId::NONE });
    }

    /// Closes the call of `key`, and gives the number of calls above it that go with it.
    #[inline]
    pub fn leave(&mut self, key: u64) -> Option<usize> {
        let above = self.frames.iter().rev().take(MAX_SEARCH).position(|frame| frame.key == key)?;
        self.frames.truncate(self.frames.len() - above - 1);
        Some(above)
    }

    /// The stack of its open calls.
    pub fn stack(&mut self, names: &mut Names<'_>) -> StackId {
        let known = self.frames.iter().rposition(|frame| frame.stack != StackId::NONE);
        let mut stack = known.map_or(StackId::NONE, |depth| self.frames[depth].stack);
        for frame in &mut self.frames[known.map_or(0, |depth| depth + 1)..] {
            stack = names.push_frame(stack, frame.method);
            frame.stack = stack;
        }
        stack
    }
}

/// The threads that bore one id, which is a `pthread_t` and soon reused.
#[derive(Default)]
struct Bearers {
    /// Indices of lives, in order.
    lives: Vec<usize>,
    /// A name that came before the thread that it is for.
    next_name: Option<String>,
}

pub struct Threads {
    process: ProcessId,
    pub lives: Vec<Life>,
    by_key: FxHashMap<u64, Bearers>,
}

impl Threads {
    pub fn new(process: ProcessId) -> Self {
        Self { process, lives: Vec::new(), by_key: FxHashMap::default() }
    }

    /// The latest life of `key`; a new one if it `is_starting` after an end.
    pub fn current(&mut self, catalog: &mut Catalog, key: u64, is_starting: bool) -> usize {
        let bearers = self.by_key.entry(key).or_default();
        if let Some(&life) = bearers.lives.last()
            && !(is_starting && self.lives[life].end.is_some())
        {
            return life;
        }
        let id = catalog.add_thread(Thread::with(|thread| {
            (thread.process, thread.os_id) = (self.process, key);
            thread.name = bearers.next_name.take().unwrap_or_default();
        }));
        bearers.lives.push(self.lives.len());
        self.lives.push(Life { id, time: 0, end: None, frames: Vec::new() });
        self.lives.len() - 1
    }

    /// The thread that bore `key` at `time`, if the file has come that far.
    pub fn at(&self, key: u64, time: u64) -> Option<ThreadId> {
        let lives = &self.by_key.get(&key)?.lives;
        let ended = lives.partition_point(|&life| self.lives[life].end.is_some_and(|end| end < time));
        Some(self.lives[*lives.get(ended)?].id)
    }

    pub fn name(&mut self, catalog: &mut Catalog, key: u64, time: u64, name: &str) {
        match self.at(key, time) {
            Some(id) => catalog.rename_thread(id, name),
            None => self.by_key.entry(key).or_default().next_name = Some(name.into()),
        }
    }

    /// Gives names that no later thread claimed to the last bearer of their id.
    pub fn finish(&self, catalog: &mut Catalog) {
        for bearers in self.by_key.values() {
            if let (Some(name), Some(&life)) = (&bearers.next_name, bearers.lives.last()) {
                catalog.rename_thread(self.lives[life].id, name);
            }
        }
    }
}
