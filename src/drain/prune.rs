//! Takes out calls that `include`, `exclude` and `min-duration` do not want, whichever front end
//! made them, and notices the slow ones that `snapshot-over` waits for.

use std::collections::HashMap;
use std::time::Duration;

use ringtrace_trace::format::{BATCH_EVENTS, BATCH_WORDS};
use ringtrace_trace::model::Outline;
use ringtrace_trace::options::{Filter, Options};
use ringtrace_trace::{
    Batch, CallStack, Catalog, EndedCall, Event, MethodId, Move, OpenCall, ThreadId, slot,
};

/// A thread that holds back this many events lets them all go, short calls or not.
const MAX_HELD: usize = 1 << 20;

/// An open call counts as stuck no sooner than this, since idle threads look the same.
const LEAST_STUCK_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, Default)]
enum Fate {
    Excluded,
    #[default]
    Delivered,
    /// Its enter is in the thread's held events, at this place.
    Held(Place),
}

/// A place in a batch: how many events come before it, and how many words of records.
#[derive(Clone, Copy, Debug, Default)]
struct Place {
    events: usize,
    words: usize,
}

impl Place {
    fn end_of(batch: &Batch) -> Self {
        Self { events: batch.len(), words: batch.words.len() }
    }
}

#[derive(Debug, Default)]
struct ThreadCalls {
    open: CallStack<Fate>,
    /// How many of the open calls are `Held`.
    undecided: usize,
    /// So many of the outermost calls must not cause a flight snapshot.
    excused: usize,
    /// The depth of the outermost open call that has a value, such as a request.
    valued: Option<usize>,
    /// Since when the thread was stuck, as last reported.
    reported_stuck: u64,
    /// The held events that go with a short call: enters, resumes and values. They are kept apart from
    /// the others, so that a call is discarded by cutting off the end, however much happened in it.
    held: Batch,
    others: Batch,
    /// For each event of `held`, how many of `others` come before it.
    others_before: Vec<usize>,
}

/// A filter, and what it has said of each method.
#[derive(Debug, Default)]
struct Verdicts {
    filter: Filter,
    by_method: Vec<Option<bool>>,
}

impl Verdicts {
    #[inline]
    fn allows(&mut self, catalog: &Catalog, method: MethodId) -> bool {
        *slot(&mut self.by_method, method.index()).get_or_insert_with(|| {
            let entry = catalog.method(method);
            self.filter.allows(&entry.name, &catalog.image(entry.image).name)
        })
    }
}

#[derive(Debug)]
pub(super) struct Pruner {
    min_ns: u64,
    slow_ns: u64,
    /// Under `adaptive`: the calls that `min-duration` took out, which are still to be counted.
    short_calls: Option<HashMap<(ThreadId, MethodId), u64>>,
    /// Once it has touched a thread, it must see all that follows.
    is_active: bool,
    verdicts: Verdicts,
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
            min_ns: 0,
            slow_ns: u64::MAX,
            short_calls: None,
            is_active: false,
            verdicts: Verdicts::default(),
            threads: HashMap::new(),
            ready: Batch::default(),
            saw_slow_call: false,
        };
        pruner.set_options(options);
        pruner
    }

    pub(super) fn set_options(&mut self, options: &Options) {
        self.verdicts = Verdicts { filter: options.filter.clone(), by_method: Vec::new() };
        self.min_ns = nanoseconds(options.min_duration, 0);
        self.slow_ns = nanoseconds(options.snapshot_over, u64::MAX);
        if options.adaptive {
            self.short_calls.get_or_insert_default();
        }
        self.is_active |= !options.filter.is_empty() || self.min_ns > 0 || self.slow_ns < u64::MAX;
    }

    /// What a reader should know of the calls that are not there.
    pub(super) fn explanation(&self) -> Option<String> {
        let least = Duration::from_nanos(self.min_ns);
        (self.min_ns > 0).then(|| match self.short_calls {
            Some(_) => {
                format!("Only calls of {least:?} or more were kept one by one. The rest were counted.")
            }
            None => format!(
                "Only calls of {least:?} or more were kept, so counts and self times leave out the rest."
            ),
        })
    }

    /// Whether the filter lets the calls of `method` through.
    #[inline]
    pub(super) fn wants(&mut self, catalog: &Catalog, method: MethodId) -> bool {
        self.verdicts.allows(catalog, method)
    }

    pub(super) fn has_short_calls(&self) -> bool {
        self.short_calls.as_ref().is_some_and(|calls| !calls.is_empty())
    }

    /// The calls that were taken out for being short, since this was last asked.
    pub(super) fn take_short_calls(&mut self) -> Vec<(ThreadId, MethodId, u64)> {
        let calls = self.short_calls.iter_mut().flat_map(HashMap::drain);
        calls.map(|((thread, method), calls)| (thread, method, calls)).collect()
    }

    /// Delivers what is wanted of `batch`, after which its thread has `depth` calls open.
    pub(super) fn pass(&mut self, catalog: &Catalog, batch: &Batch, depth: u64, deliver: Deliver<'_>) {
        if !self.is_active || batch.thread == ThreadId::NONE {
            return deliver(batch);
        }
        let thread = self.threads.entry(batch.thread).or_insert_with(|| {
            let Outline { closed, opened, .. } = batch.outline();
            let mut thread =
                ThreadCalls { excused: (depth + closed - opened) as usize, ..Default::default() };
            // These were delivered before there was anything to prune.
            (0..thread.excused).for_each(|_| _ = thread.open.follow(0, &Event::Resume(MethodId::NONE)));
            thread
        });
        self.ready.reset(batch.thread);
        self.ready.is_urgent = batch.is_urgent;
        for (time, event) in batch {
            let is_value = event.is_of_call();
            if matches!(event, Event::Value { .. } | Event::Argument { .. }) {
                thread.valued = thread.valued.or(thread.open.len().checked_sub(1));
            }
            let goes_with_call = match thread.open.follow(time, &event) {
                Move::Began(call) if !self.verdicts.allows(catalog, call.method) => {
                    call.data = Fate::Excluded;
                    continue;
                }
                Move::Began(call) => {
                    if self.min_ns > 0 || thread.undecided > 0 {
                        call.data = Fate::Held(Place::end_of(&thread.held));
                        thread.undecided += 1;
                    }
                    true
                }
                Move::Ended(EndedCall { call, duration_ns, depth, .. }) => {
                    let is_excused = depth < thread.excused;
                    thread.excused = thread.excused.min(depth);
                    thread.valued = thread.valued.filter(|&valued| valued < depth);
                    match call.data {
                        Fate::Excluded => continue,
                        Fate::Delivered => {}
                        Fate::Held(place) => {
                            let is_short = duration_ns < self.min_ns;
                            thread.decide(place, is_short, &mut self.ready, deliver);
                            if is_short {
                                if let Some(short_calls) =
                                    self.short_calls.as_mut().filter(|_| !call.is_resumed)
                                {
                                    *short_calls.entry((batch.thread, call.method)).or_default() += 1;
                                }
                                continue;
                            }
                        }
                    }
                    if duration_ns > self.slow_ns && !is_excused {
                        self.saw_slow_call = true;
                        // Its callers are slow for the same reason.
                        thread.excused = depth;
                    }
                    false
                }
                Move::Stayed => match (event, thread.open.last().map(|call| call.data)) {
                    (_, Some(Fate::Excluded)) if is_value => continue,
                    (
                        Event::Latency { duration_ns, .. } | Event::Future { latency_ns: duration_ns, .. },
                        _,
                    ) => {
                        if duration_ns < self.min_ns {
                            continue;
                        }
                        self.saw_slow_call |= duration_ns > self.slow_ns;
                        false
                    }
                    (Event::Leave(_), _) => continue,
                    _ => is_value,
                },
            };
            if thread.undecided == 0 {
                self.ready.push(time, &event);
            } else if goes_with_call {
                thread.held.push(time, &event);
                thread.others_before.push(thread.others.len());
            } else {
                thread.others.push(time, &event);
            }
            if thread.held.len() + thread.others.len() >= MAX_HELD {
                thread.release(None, &mut self.ready, deliver);
            }
        }
        deliver(&self.ready);
    }

    /// Delivers the calls that have been open long enough by `now`, or all if `everything`. Gives the
    /// time before which nothing is held back.
    pub(super) fn release(&mut self, now: u64, everything: bool, deliver: Deliver<'_>) -> u64 {
        let mut settled = now;
        for (&id, thread) in self.threads.iter_mut().filter(|(_, thread)| thread.undecided > 0) {
            let young = |call: &OpenCall<Fate>| match call.data {
                Fate::Held(place) if !everything && now.saturating_sub(call.start_ns) < self.min_ns => {
                    Some(place)
                }
                _ => None,
            };
            let first_young = thread.open.iter().find_map(young);
            self.ready.reset(id);
            thread.release(first_young, &mut self.ready, deliver);
            deliver(&self.ready);
            settled = settled.min(thread.held.times.first().copied().unwrap_or(now));
        }
        settled
    }

    /// Takes a call that is stuck at `now` for a slow one. Gives whether another may yet be.
    pub(super) fn watch_open_calls(&mut self, now: u64) -> bool {
        let mut may_get_stuck = false;
        for thread in self.threads.values_mut().filter(|_| self.slow_ns < u64::MAX) {
            let is_open =
                thread.open.iter().skip(thread.excused).any(|it| !matches!(it.data, Fate::Excluded));
            // A request is stuck even if it keeps calling. Any other call is while its thread calls nothing.
            let since = thread.valued.map_or(thread.open.latest_ns(), |depth| thread.open[depth].start_ns);
            if !is_open || since == thread.reported_stuck {
                continue;
            }
            if now.saturating_sub(since) > self.slow_ns.max(LEAST_STUCK_NS) {
                (thread.reported_stuck, self.saw_slow_call) = (since, true);
            } else {
                may_get_stuck = true;
            }
        }
        may_get_stuck
    }

    pub(super) fn forget_thread(&mut self, thread: ThreadId) {
        self.threads.remove(&thread);
    }
}

impl ThreadCalls {
    /// Settles a held call that has just ended. A short one is taken out, though not what happened in it.
    fn decide(&mut self, enter: Place, is_short: bool, ready: &mut Batch, deliver: Deliver<'_>) {
        self.undecided -= 1;
        if is_short {
            self.held.codes.truncate(enter.events);
            self.held.times.truncate(enter.events);
            self.held.words.truncate(enter.words);
            self.others_before.truncate(enter.events);
        }
        if !is_short || self.undecided == 0 {
            self.release(None, ready, deliver);
        }
    }

    /// Moves the held events before a place, or else all, to `ready`, which is delivered whenever it is full.
    fn release(&mut self, until: Option<Place>, ready: &mut Batch, deliver: Deliver<'_>) {
        let until = until.unwrap_or(Place::end_of(&self.held));
        let other_count = self.others_before.get(until.events).copied().unwrap_or(self.others.len());
        if until.events + other_count == 0 {
            return;
        }
        // Gives the number of words that the event takes.
        let mut pass = |(time, event): (u64, Event<'_>)| {
            if ready.len() >= BATCH_EVENTS || ready.words.len() >= BATCH_WORDS {
                deliver(ready);
                ready.reset(ready.thread);
            }
            let before = ready.words.len();
            ready.push(time, &event);
            ready.words.len() - before
        };
        let (mut others, mut passed) = (self.others.iter(), Place::default());
        let mut held = self.held.iter().take(until.events);
        for events in self.others_before.drain(..until.events).chain([other_count]) {
            let words: usize = others.by_ref().take(events - passed.events).map(&mut pass).sum();
            passed = Place { events, words: passed.words + words };
            held.next().map(&mut pass);
        }
        for (batch, gone) in [(&mut self.held, until), (&mut self.others, passed)] {
            batch.codes.drain(..gone.events);
            batch.times.drain(..gone.events);
            batch.words.drain(..gone.words);
        }
        self.others_before.iter_mut().for_each(|before| *before -= other_count);

        let held_calls = self.open.iter_mut().rev().filter(|call| matches!(call.data, Fate::Held(_)));
        for call in held_calls.take(std::mem::take(&mut self.undecided)) {
            call.data = match call.data {
                Fate::Held(Place { events, words }) if events >= until.events => {
                    self.undecided += 1;
                    Fate::Held(Place { events: events - until.events, words: words - until.words })
                }
                _ => Fate::Delivered,
            };
        }
    }
}

#[cfg(test)]
mod tests;
