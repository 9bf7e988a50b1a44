//! Takes out calls that `include`, `exclude` and `min-duration` do not want, whichever front end
//! made them, and notices the slow ones that `snapshot-over` waits for.

use std::collections::HashMap;
use std::time::Duration;

use ringtrace_trace::format::{BATCH_EVENTS, BATCH_WORDS};
use ringtrace_trace::model::Outline;
use ringtrace_trace::options::{Filter, Options};
use ringtrace_trace::{Batch, Catalog, Event, MethodId, ThreadId};

/// A thread that holds back this many events lets them all go, short calls or not.
const MAX_HELD: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
enum Fate {
    Excluded,
    Delivered,
    /// Its enter is in the thread's held events, at these lengths of their columns.
    Held {
        events: usize,
        words: usize,
    },
}

#[derive(Clone, Copy, Debug)]
struct OpenCall {
    fate: Fate,
    /// `None` if it must not cause a snapshot.
    since: Option<u64>,
}

#[derive(Debug, Default)]
struct ThreadCalls {
    open: Vec<OpenCall>,
    /// How many of the open calls are `Held`.
    undecided: usize,
    held: Batch,
}

#[derive(Debug)]
pub(super) struct Pruner {
    filter: Filter,
    min_ns: u64,
    slow_ns: u64,
    /// Once it has touched a thread, it must see all that follows.
    is_active: bool,
    /// By method.
    verdicts: Vec<Option<bool>>,
    threads: HashMap<ThreadId, ThreadCalls>,
    ready: Batch,
    pub(super) saw_slow_call: bool,
}

type Deliver<'a> = &'a mut dyn FnMut(&Batch);

fn nanoseconds(time: Option<Duration>, default: u64) -> u64 {
    time.map_or(default, |time| time.as_nanos() as u64)
}

impl Pruner {
    pub(super) fn new(options: &Options) -> Self {
        let mut pruner = Self {
            filter: Filter::default(),
            min_ns: 0,
            slow_ns: u64::MAX,
            is_active: false,
            verdicts: Vec::new(),
            threads: HashMap::new(),
            ready: Batch::default(),
            saw_slow_call: false,
        };
        pruner.set_options(options);
        pruner
    }

    pub(super) fn set_options(&mut self, options: &Options) {
        self.filter = options.filter.clone();
        self.verdicts.clear();
        self.min_ns = nanoseconds(options.min_duration, 0);
        self.slow_ns = nanoseconds(options.snapshot_over, u64::MAX);
        self.is_active |= !self.filter.is_empty() || self.min_ns > 0 || self.slow_ns < u64::MAX;
    }

    /// What a reader should know of the calls that are not there.
    pub(super) fn explanation(&self) -> Option<String> {
        let least = Duration::from_nanos(self.min_ns);
        (self.min_ns > 0).then(|| {
            format!("Only calls of {least:?} or more were kept, so counts and self times leave out the rest.")
        })
    }

    /// Delivers what is wanted of `batch`, after which its thread has `depth` calls open.
    pub(super) fn pass(&mut self, catalog: &Catalog, batch: &Batch, depth: u64, deliver: Deliver<'_>) {
        if !self.is_active || batch.thread == ThreadId::NONE {
            return deliver(batch);
        }
        let thread = self.threads.entry(batch.thread).or_insert_with(|| {
            let Outline { closed, opened, .. } = batch.outline();
            let earlier = OpenCall { fate: Fate::Delivered, since: None };
            ThreadCalls { open: vec![earlier; (depth + closed - opened) as usize], ..ThreadCalls::default() }
        });
        let mut is_wanted = |method: MethodId| {
            self.verdicts.resize(self.verdicts.len().max(method.index() + 1), None);
            let entry = catalog.method(method);
            *self.verdicts[method.index()]
                .get_or_insert_with(|| self.filter.allows(&entry.name, &catalog.image(entry.image).name))
        };
        self.ready.reset(batch.thread);
        self.ready.is_urgent = batch.is_urgent;
        for (time, event) in batch {
            match event {
                Event::Enter(method) | Event::Resume(method) => {
                    let fate = match is_wanted(method) {
                        false => Fate::Excluded,
                        true if self.min_ns == 0 && thread.undecided == 0 => Fate::Delivered,
                        true => Fate::Held { events: thread.held.len(), words: thread.held.words.len() },
                    };
                    thread.undecided += usize::from(matches!(fate, Fate::Held { .. }));
                    thread.open.push(OpenCall { fate, since: Some(time) });
                    if matches!(fate, Fate::Excluded) {
                        continue;
                    }
                }
                Event::Leave(_) => {
                    let Some(OpenCall { fate, since }) = thread.open.pop() else { continue };
                    let duration = since.map_or(0, |since| time - since);
                    match fate {
                        Fate::Excluded => continue,
                        Fate::Held { events, words } if duration < self.min_ns => {
                            thread.undecided -= 1;
                            thread.discard_call(events, words);
                            if thread.undecided == 0 {
                                thread.release(usize::MAX, &mut self.ready, deliver);
                            }
                            continue;
                        }
                        Fate::Held { .. } => thread.release(usize::MAX, &mut self.ready, deliver),
                        Fate::Delivered => {}
                    }
                    if duration > self.slow_ns {
                        self.saw_slow_call = true;
                        // Its callers are slow for the same reason.
                        thread
                            .open
                            .iter_mut()
                            .filter(|call| matches!(call.fate, Fate::Delivered))
                            .for_each(|call| call.since = None);
                    }
                }
                Event::Value { .. } | Event::Argument { .. }
                    if matches!(thread.open.last(), Some(OpenCall { fate: Fate::Excluded, .. })) =>
                {
                    continue;
                }
                Event::Latency { duration_ns, .. } if duration_ns < self.min_ns => continue,
                _ => {}
            }
            if thread.undecided > 0 { &mut thread.held } else { &mut self.ready }.push(time, &event);
            if thread.held.len() >= MAX_HELD {
                thread.release(usize::MAX, &mut self.ready, deliver);
            }
        }
        deliver(&self.ready);
    }

    /// Delivers the calls that have been open long enough by `now`, or all if `everything`. Gives the
    /// time before which nothing is held back.
    pub(super) fn release(&mut self, now: u64, everything: bool, deliver: Deliver<'_>) -> u64 {
        let mut settled = now;
        for (&id, thread) in self.threads.iter_mut().filter(|(_, thread)| thread.undecided > 0) {
            let young = |call: &OpenCall| match call.fate {
                Fate::Held { events, .. }
                    if !everything && now.saturating_sub(thread.held.times[events]) < self.min_ns =>
                {
                    Some(events)
                }
                _ => None,
            };
            let first_young = thread.open.iter().find_map(young);
            self.ready.reset(id);
            thread.release(first_young.unwrap_or(usize::MAX), &mut self.ready, deliver);
            deliver(&self.ready);
            settled = settled.min(thread.held.times.first().copied().unwrap_or(now));
        }
        settled
    }

    pub(super) fn forget_thread(&mut self, thread: ThreadId) {
        self.threads.remove(&thread);
    }
}

impl ThreadCalls {
    /// Takes a short call out of the held events, and keeps what happened in it that is not its own.
    fn discard_call(&mut self, events: usize, words: usize) {
        let held = &mut self.held;
        let inside = (held.words.len() > words).then(|| {
            let mut inside = Batch::default();
            (inside.codes, inside.times) = (held.codes[events..].into(), held.times[events..].into());
            inside.words = held.words[words..].into();
            inside
        });
        held.codes.truncate(events);
        held.times.truncate(events);
        held.words.truncate(words);
        for (time, event) in inside.iter().flatten() {
            if !matches!(
                event,
                Event::Enter(_) | Event::Resume(_) | Event::Value { .. } | Event::Argument { .. }
            ) {
                held.push(time, &event);
            }
        }
    }

    /// Moves the first `count` held events to `ready`, which is delivered whenever it is full.
    fn release(&mut self, count: usize, ready: &mut Batch, deliver: Deliver<'_>) {
        let count = count.min(self.held.len());
        if count == 0 {
            return;
        }
        let mut word_count = 0;
        for (time, event) in self.held.iter().take(count) {
            if ready.len() >= BATCH_EVENTS || ready.words.len() >= BATCH_WORDS {
                deliver(ready);
                ready.reset(ready.thread);
            }
            let before = ready.words.len();
            ready.push(time, &event);
            word_count += ready.words.len() - before;
        }
        self.held.codes.drain(..count);
        self.held.times.drain(..count);
        self.held.words.drain(..word_count);
        self.undecided = 0;
        for call in self.open.iter_mut().rev().take_while(|call| !matches!(call.fate, Fate::Delivered)) {
            if let Fate::Held { events, words } = call.fate {
                self.undecided += usize::from(events >= count);
                call.fate = if events < count {
                    Fate::Delivered
                } else {
                    Fate::Held { events: events - count, words: words - word_count }
                };
            }
        }
    }
}
