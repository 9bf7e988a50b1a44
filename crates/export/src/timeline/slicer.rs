//! Cuts events into slices.

use ringtrace_analysis::process_of;
use ringtrace_trace::model::code;
use ringtrace_trace::{Batch, Catalog, Event, Exit, GcPhase, ManagedEvent, ThreadId, process_ends, slot};

use super::MAX_ROWS;
use super::slice::{Kind, Slice, Track};

/// The calls that a keeper wants to hear of. The others are passed over without a branch.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sieve {
    pub shortest_ns: u64,
    /// Or that began before this.
    pub before_ns: u64,
}

pub(super) trait Keeper {
    fn sieve(&self) -> Sieve;
    fn offer(&mut self, slice: Slice);
}

#[derive(Clone, Copy, Debug, Default)]
struct Frame {
    start_ns: u64,
    code: u32,
}

#[derive(Debug, Default)]
struct Thread {
    /// A root, the open calls, and then room.
    frames: Vec<Frame>,
    depth: usize,
    deepest: usize,
    /// The latest value at each depth, with the start of the call that it was for.
    values: Vec<Option<(u64, i64)>>,
    /// When a call or a wait last began or ended.
    moved_ns: u64,
    latest_ns: u64,
    /// Since when it is stopping the world, and the oldest generation so far.
    pause: Option<(u64, u8)>,
    future_value: Option<i64>,
}

#[derive(Debug, Default)]
pub(super) struct Slicer {
    threads: Vec<Thread>,
}

impl Thread {
    fn call(&self, thread: ThreadId, depth: usize, end_ns: u64, kind: Kind) -> Slice {
        let Frame { start_ns, code } = self.frames[depth];
        let value = self.values.get(depth).copied().flatten().filter(|(start, _)| *start == start_ns);
        Slice {
            track: Track::Calls(thread.0),
            start_ns,
            duration_ns: end_ns.saturating_sub(start_ns),
            row: depth as u32 - 1,
            kind: if code & 1 == 1 && kind == Kind::Returned { Kind::Resumed } else { kind },
            label: code::method(code),
            value: value.map(|(_, value)| value),
        }
    }

    fn record(&mut self, catalog: &Catalog, thread: ThreadId, time: u64, event: Event<'_>) -> Option<Slice> {
        let process = || process_of(catalog, thread, &event).0;
        let instant = |track, kind, label| Slice { track, start_ns: time, kind, label, ..Slice::default() };
        let since =
            |start_ns: u64, slice| Slice { start_ns, duration_ns: time.saturating_sub(start_ns), ..slice };
        let point = |counter: u32, level: f64| Slice {
            value: Some(level.to_bits().cast_signed()),
            ..instant(Track::Counter(process(), counter), Kind::Point, 0)
        };
        let marks = Track::Marks(thread.0);
        match event {
            Event::Value { value } if self.depth <= MAX_ROWS => {
                *slot(&mut self.values, self.depth) = Some((self.frames[self.depth].start_ns, value));
            }
            Event::Wait { kind, duration_ns, .. } if self.depth < MAX_ROWS => {
                let start_ns =
                    time.saturating_sub(duration_ns).max(std::mem::replace(&mut self.moved_ns, time));
                let wait = instant(Track::Calls(thread.0), Kind::Wait, kind as u32);
                self.deepest = self.deepest.max(self.depth + 1);
                return Some(since(start_ns, Slice { row: self.depth as u32, ..wait }));
            }
            Event::Future { has_value, value, .. } => self.future_value = has_value.then_some(value),
            Event::Latency { method, duration_ns, cancelled } => {
                let kind = if cancelled { Kind::Cancelled } else { Kind::Future };
                let future = Slice {
                    value: self.future_value.take(),
                    ..instant(Track::Futures(process()), kind, method.0)
                };
                return Some(since(time.saturating_sub(duration_ns), future));
            }
            Event::Mark { name } => return Some(instant(marks, Kind::Mark, name.0)),
            Event::Dropped { count } => {
                return Some(Slice { value: count.try_into().ok(), ..instant(marks, Kind::Dropped, 0) });
            }
            Event::Managed(ManagedEvent::Throw { class, .. }) => {
                return Some(instant(marks, Kind::Throw, class.0));
            }
            Event::Sample { thread, stack, .. } => {
                return Some(instant(Track::Samples(thread.0), Kind::Sample, catalog.stack(stack).method.0));
            }
            Event::Counter { counter, value } => return Some(point(counter.0, value as f64)),
            Event::CounterFloat { counter, value } if value.is_finite() => {
                return Some(point(counter.0, value));
            }
            Event::Managed(ManagedEvent::GcPhase { phase, generation }) => match GcPhase::from_number(phase)?
            {
                GcPhase::StoppingWorld => self.pause = Some((time, generation)),
                GcPhase::Start => {
                    self.pause = self.pause.map(|(start, oldest)| (start, oldest.max(generation)))
                }
                GcPhase::WorldRestarted => {
                    let (start_ns, oldest) = self.pause.take()?;
                    return Some(since(
                        start_ns,
                        instant(Track::Pauses(process()), Kind::Pause, oldest.into()),
                    ));
                }
                _ => {}
            },
            _ => {}
        }
        None
    }
}

impl Slicer {
    pub fn cut(&mut self, catalog: &Catalog, batch: &Batch, keeper: &mut impl Keeper) {
        let (id, Some((_, last_ns))) = (batch.thread(), batch.time_range()) else { return };
        let thread = slot(&mut self.threads, id.index());
        let is_timed = catalog.process(catalog.thread(id).process).is_timed;
        if !is_timed && !batch.has_records() {
            return;
        }
        let (mut place, mut earlier) = (0, None);
        loop {
            let from = place;
            let sieve = if is_timed { keeper.sieve() } else { Sieve { shortest_ns: u64::MAX, before_ns: 0 } };
            place += thread.skim(&batch.codes[place..], &batch.times[place..], sieve);
            if place > from && is_timed {
                thread.moved_ns = batch.times[place - 1];
            }
            let Some((&code, &time)) = batch.codes.get(place).zip(batch.times.get(place)) else { break };
            if code == code::RECORD {
                let mut events = batch.part(place..place + 1, earlier);
                let slice = events.next().and_then(|(_, event)| thread.record(catalog, id, time, event));
                slice.into_iter().for_each(|slice| keeper.offer(slice));
                earlier = Some(events);
            } else if code >= code::CALL {
                thread.frames.resize(2 * thread.frames.len() + 16, Frame::default());
                continue;
            } else if thread.depth > 0 {
                let kind = match Exit::from_bits(code) {
                    Exit::Return => Kind::Returned,
                    Exit::Exception => Kind::Thrown,
                    Exit::Suspend => Kind::Suspended,
                    _ => Kind::Unseen,
                };
                if thread.depth <= MAX_ROWS && is_timed {
                    keeper.offer(thread.call(id, thread.depth, time, kind));
                }
                (thread.depth, thread.moved_ns) = (thread.depth - 1, time);
            }
            place += 1;
        }
        thread.latest_ns = thread.latest_ns.max(last_ns);
    }

    /// How many rows a thread's calls have needed so far.
    pub fn rows(&self, catalog: &Catalog, id: ThreadId) -> u32 {
        let is_timed = catalog.process(catalog.thread(id).process).is_timed;
        self.threads.get(id.index()).filter(|_| is_timed).map_or(0, |thread| thread.deepest as u32)
    }

    /// When each process ended, by id, or else how far it has come.
    pub fn ends(&self, catalog: &Catalog) -> Vec<u64> {
        process_ends(catalog, (0..).map(ThreadId).zip(self.threads.iter().map(|thread| thread.latest_ns)))
    }

    /// The calls that are open, as lasting until their process's end.
    pub fn open_calls<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = Slice> + 'a {
        let ends = self.ends(catalog);
        (0..).map(ThreadId).zip(&self.threads).flat_map(move |(id, thread)| {
            let process = catalog.thread(id).process;
            let (end_ns, rows) =
                (ends[process.index()], if catalog.process(process).is_timed { MAX_ROWS } else { 0 });
            (1..=thread.depth.min(rows)).map(move |depth| thread.call(id, depth, end_ns, Kind::Open))
        })
    }
}

impl Thread {
    /// Follows calls up to a record, a leave that passes the sieve, or a call that has no room. Gives how many
    /// events that was. Unlike `CallStack`, it takes the same steps for an enter and a leave, which is three
    /// times as fast on real programs.
    fn skim(&mut self, codes: &[u32], times: &[u64], sieve: Sieve) -> usize {
        if self.frames.is_empty() {
            self.frames.resize(4, Frame::default());
        }
        let (frames, mut depth, mut deepest) = (&mut self.frames[..], self.depth, self.deepest);
        let stop = codes.iter().zip(times).position(|(&code, &time)| {
            let (start_ns, is_call) = (frames[depth].start_ns, code >= code::CALL);
            let is_wanted = (time.wrapping_sub(start_ns) >= sieve.shortest_ns) | (start_ns < sieve.before_ns);
            let is_full = depth + 2 >= frames.len();
            if (code == code::RECORD) | !is_call & (is_wanted | (depth == 0)) | is_call & is_full {
                return true;
            }
            frames[depth + 1] = Frame { start_ns: time, code };
            depth = depth + 2 * usize::from(is_call) - 1;
            deepest = deepest.max(depth);
            false
        });
        (self.depth, self.deepest) = (depth, deepest);
        stop.unwrap_or(codes.len())
    }
}
