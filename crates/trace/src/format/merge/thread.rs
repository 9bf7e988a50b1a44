//! One thread whose events come through several streams. They are put in order of time, and their
//! calls on one stack.

use std::collections::VecDeque;

use crate::format::events::follow_stack;
use crate::format::{BATCH_EVENTS, BATCH_WORDS};
use crate::model::code;
use crate::{Batch, Catalog, Error, ErrorKind, Event, Exit, MethodId, Sink, ThreadId};

/// What must be in order of time on a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::format) enum Order {
    AllEvents,
    /// Only calls among themselves, and the other events of each stream among themselves.
    Calls,
}

/// How far a thread has come in the sink.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Delivered {
    depth: usize,
    latest_ns: u64,
    /// When a call last began or ended.
    latest_call_ns: u64,
}

impl Delivered {
    pub(super) fn advance(&mut self, batch: &Batch) {
        self.latest_ns = batch.times.last().copied().unwrap_or(self.latest_ns);
        if let Some(last_call) = batch.codes.iter().rposition(|&code| code != code::RECORD) {
            let outline = batch.outline();
            self.depth = self.depth.saturating_sub(outline.closed as usize) + outline.opened as usize;
            self.latest_call_ns = batch.times[last_call];
        }
    }
}

/// Gathers merged events into batches for the sink.
pub(super) struct Outlet<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) sink: &'a mut dyn Sink,
    pub(super) batch: &'a mut Batch,
    /// How many more suspends and resumes may be made up. They cost time, and no input.
    pub(super) allowance: &'a mut u64,
    /// Whether the process's calls carry times.
    pub(super) is_timed: bool,
    pub(super) order: Order,
    /// Whether an event came too late for its place, and was given a later time.
    pub(super) has_delayed: bool,
}

impl Outlet<'_> {
    #[inline]
    fn push(&mut self, time_ns: u64, code: u32, words: &[u64]) -> Result<(), Error> {
        if self.batch.len() >= BATCH_EVENTS || self.batch.words.len() >= BATCH_WORDS {
            self.flush()?;
        }
        self.batch.codes.push(code);
        self.batch.times.push(time_ns.max(self.batch.times.last().copied().unwrap_or(0)));
        self.batch.words.extend_from_slice(words);
        Ok(())
    }

    fn make_up(&mut self, time_ns: u64, code: u32) -> Result<(), Error> {
        let refuse = || Error::new(ErrorKind::Format, "the calls of two streams of one thread do not nest");
        *self.allowance = self.allowance.checked_sub(1).ok_or_else(refuse)?;
        self.push(time_ns, code, &[])
    }

    fn flush(&mut self) -> Result<(), Error> {
        if !self.batch.is_empty() {
            self.sink.events(self.catalog, self.batch)?;
        }
        self.batch.reset(self.batch.thread);
        Ok(())
    }
}

/// One stream's part of a thread.
#[derive(Default)]
struct Lane {
    stream: u32,
    held: VecDeque<Batch>,
    /// How many events, and how many words, of the first held batch are delivered.
    cursor: (usize, usize),
    /// How many of its calls are on the thread's stack.
    depth: usize,
    /// The methods of its open calls that have made way for another lane's, innermost first.
    suspended: Vec<u32>,
    /// Whether it is settled that its events go on this thread, or on `apart`.
    is_placed: bool,
    /// Whether it has calls that were open before the streams were merged, whose methods are unknown.
    lacks_methods: bool,
    /// The thread that takes its events instead, if they came too late to be merged.
    apart: Option<ThreadId>,
}

#[derive(Default)]
pub(super) struct MergedThread {
    lanes: Vec<Lane>,
    /// The calls that are open in the sink, outermost first: the lane and method of each.
    stack: Vec<(usize, u32)>,
    latest_ns: u64,
    latest_call_ns: u64,
}

/// About how much memory a batch takes while it is held.
pub(super) fn memory(batch: &Batch) -> usize {
    2 * size_of::<Batch>() + batch.len() * 12 + size_of_val(&batch.words[..])
}

impl MergedThread {
    /// A thread that `stream` has had to itself so far.
    pub(super) fn new(stream: u32, Delivered { depth, latest_ns, latest_call_ns }: Delivered) -> Self {
        let (is_placed, lacks_methods) = (depth > 0 || latest_call_ns > 0, depth > 0);
        let lanes = vec![Lane { stream, depth, is_placed, lacks_methods, ..Lane::default() }];
        Self { lanes, stack: vec![(0, 0); depth], latest_ns, latest_call_ns }
    }

    fn lane_of(&self, stream: u32) -> Option<usize> {
        self.lanes.iter().position(|lane| lane.stream == stream)
    }

    /// Gives `stream` a part in this thread, unless it has one.
    pub(super) fn admit(&mut self, stream: u32) -> bool {
        let is_new = self.lane_of(stream).is_none();
        self.lanes.extend(is_new.then(|| Lane { stream, ..Lane::default() }));
        is_new
    }

    /// Offers the methods of the innermost calls that `stream` has open before its next batch.
    pub(super) fn learn_methods(&mut self, stream: u32, methods: impl FnOnce() -> Vec<MethodId>) {
        let lane = &mut self.lanes[0];
        if lane.stream == stream && std::mem::take(&mut lane.lacks_methods) {
            let on_stack = self.stack.iter_mut().filter(|(lane, _)| *lane == 0).map(|(_, method)| method);
            for (unknown, method) in on_stack.rev().chain(&mut lane.suspended).zip(methods().iter().rev()) {
                *unknown = method.0;
            }
        }
    }

    /// Keeps a batch until its turn, and gives `None`. But a stream may begin too late in the file for
    /// `order` to be kept. Its part is then a thread of its own, which `new_thread` makes, and the batch
    /// is for the caller to deliver there.
    pub(super) fn hold(
        &mut self,
        stream: u32,
        batch: &Batch,
        is_timed: bool,
        order: Order,
        new_thread: impl FnOnce() -> ThreadId,
    ) -> Option<ThreadId> {
        let Some(lane) = self.lane_of(stream).map(|lane| &mut self.lanes[lane]) else {
            return Some(batch.thread);
        };
        if !lane.is_placed {
            let first = |is_call| batch.codes.iter().position(|&code| (code != code::RECORD) == is_call);
            let is_before = |index: Option<usize>, time_ns| index.is_some_and(|it| batch.times[it] < time_ns);
            let is_late = match order {
                Order::AllEvents => is_before(if is_timed { Some(0) } else { first(false) }, self.latest_ns),
                Order::Calls => is_timed && is_before(first(true), self.latest_call_ns),
            };
            lane.is_placed = order == Order::AllEvents || first(true).is_some();
            lane.apart = is_late.then(new_thread);
        }
        if lane.apart.is_none() {
            lane.held.push_back(batch.clone());
        }
        lane.apart
    }

    pub(super) fn held(&self) -> impl Iterator<Item = &Batch> {
        self.lanes.iter().flat_map(|lane| &lane.held)
    }

    /// The time of a lane's next event, and its rank among others of the same time. Calls stay nested
    /// if the innermost ends first, and one further out last.
    fn next_of(&self, index: usize) -> Option<(u64, u8, usize)> {
        let lane = &self.lanes[index];
        let batch = lane.held.front()?;
        let rank = match batch.codes[lane.cursor.0] < code::RECORD {
            true if self.stack.last().is_some_and(|call| call.0 == index) => 0,
            true => 2,
            false => 1,
        };
        Some((batch.times[lane.cursor.0], rank, index))
    }

    /// Delivers the events before `limit_ns`, and gives the memory that this freed.
    pub(super) fn release(&mut self, limit_ns: u64, out: &mut Outlet<'_>) -> Result<usize, Error> {
        let mut freed = 0;
        loop {
            let nexts = || (0..self.lanes.len()).filter_map(|index| self.next_of(index));
            let Some((_, _, index)) = nexts().min().filter(|next| next.0 < limit_ns) else { break };
            let until_ns =
                nexts().filter(|next| next.2 != index).fold(limit_ns, |time, next| time.min(next.0));
            let Some(batch) = self.lanes[index].held.pop_front() else { break };
            if self.deliver_whole(index, &batch, until_ns, out)?
                || self.deliver_run(index, &batch, until_ns, out)?
            {
                freed += memory(&batch);
            } else {
                self.lanes[index].held.push_front(batch);
            }
        }
        self.lanes.iter_mut().filter(|lane| lane.held.is_empty()).for_each(|lane| lane.held.shrink_to_fit());
        out.flush().map(|()| freed)
    }

    /// Passes a batch on as it is, if no other lane has a part in its time or its stack.
    fn deliver_whole(
        &mut self,
        index: usize,
        batch: &Batch,
        until_ns: u64,
        out: &mut Outlet<'_>,
    ) -> Result<bool, Error> {
        let lane = &mut self.lanes[index];
        let Some((first_ns, last_ns)) = batch.time_range() else { return Ok(true) };
        let has_stack = lane.depth == self.stack.len() && lane.suspended.is_empty();
        if lane.cursor.0 > 0 || !has_stack || first_ns < self.latest_ns || last_ns >= until_ns {
            return Ok(false);
        }
        let mut opened = Vec::new();
        follow_stack(&mut opened, batch);
        let mut delivered =
            Delivered { depth: lane.depth, latest_ns: last_ns, latest_call_ns: self.latest_call_ns };
        delivered.advance(batch);
        self.stack.truncate(delivered.depth - opened.len());
        self.stack.extend(opened.into_iter().map(|method| (index, method)));
        (lane.depth, self.latest_call_ns, self.latest_ns) =
            (delivered.depth, delivered.latest_call_ns, last_ns);
        out.flush()?;
        out.sink.events(out.catalog, batch)?;
        Ok(true)
    }

    /// Delivers a lane's next event, and those after it up to `until_ns`. Gives whether that was all of
    /// the batch.
    fn deliver_run(
        &mut self,
        index: usize,
        batch: &Batch,
        until_ns: u64,
        out: &mut Outlet<'_>,
    ) -> Result<bool, Error> {
        let (mut next, mut word) = std::mem::take(&mut self.lanes[index].cursor);
        loop {
            let (code, time_ns) = (batch.codes[next], batch.times[next]);
            let length = if code == code::RECORD { 1 + (batch.words[word] >> 8) as usize } else { 0 };
            let words = &batch.words[word..word + length];
            if words.first().is_none_or(|&header| Event::OF_CALL.contains(&(header as u8))) {
                self.deliver_in_call(index, time_ns, code, words, out)?;
            } else {
                let earliest_ns = if out.order == Order::AllEvents { self.latest_ns } else { 0 };
                out.has_delayed |= time_ns < earliest_ns && words[0] as u8 != Event::DROPPED;
                out.push(time_ns.max(earliest_ns), code, words)?;
            }
            self.latest_ns = self.latest_ns.max(time_ns);
            (next, word) = (next + 1, word + length);
            match batch.times.get(next) {
                None => return Ok(true),
                Some(&time_ns) if time_ns >= until_ns => break,
                Some(_) => {}
            }
        }
        self.lanes[index].cursor = (next, word);
        Ok(false)
    }

    /// Delivers an event that begins a call, or that ends or belongs to its lane's innermost one.
    fn deliver_in_call(
        &mut self,
        index: usize,
        time_ns: u64,
        code: u32,
        words: &[u64],
        out: &mut Outlet<'_>,
    ) -> Result<(), Error> {
        let earliest_ns =
            if out.is_timed && out.order == Order::Calls { self.latest_call_ns } else { self.latest_ns };
        // A repair only repeats its lane's latest time.
        out.has_delayed |= out.is_timed && time_ns < earliest_ns && !code::is_repair(code);
        let time_ns = time_ns.max(earliest_ns);
        self.latest_call_ns = time_ns;

        // Without times nothing says who called whom across lanes, so each has the stack in turn.
        while !out.is_timed
            && self.stack.len() > self.lanes[index].depth
            && let Some((lane, method)) = self.stack.pop()
        {
            self.lanes[lane].depth -= 1;
            self.lanes[lane].suspended.push(method);
            out.make_up(time_ns, Exit::Suspend as u32)?;
        }
        while let Some(method) = self.lanes[index].suspended.pop() {
            self.lanes[index].depth += 1;
            self.stack.push((index, method));
            out.make_up(time_ns, code::call(method, true))?;
        }

        if code >= code::CALL {
            self.lanes[index].depth += 1;
            self.stack.push((index, code::method(code)));
            return out.push(time_ns, code, words);
        }
        let is_leave = code < code::RECORD;
        if self.lanes[index].depth == 0 {
            return if is_leave { Ok(()) } else { out.push(time_ns, code, words) };
        }
        // Another lane's calls may lie on top, as when a span outlives the C function that began it.
        // They make way, and go on afterwards.
        let own = self.stack.iter().rposition(|call| call.0 == index).unwrap_or(0);
        let above = own + 1..self.stack.len();
        above.clone().try_for_each(|_| out.make_up(time_ns, Exit::Suspend as u32))?;
        out.push(time_ns, code, words)?;
        self.stack[above].iter().try_for_each(|call| out.make_up(time_ns, code::call(call.1, true)))?;
        if is_leave {
            self.lanes[index].depth -= 1;
            self.stack.remove(own);
        }
        Ok(())
    }
}
