//! From a ring's words to a batch.

use std::hint::select_unpredictable as select;
use std::sync::atomic::AtomicU64;

use ringtrace_trace::format::BATCH_WORDS;
use ringtrace_trace::model::{Outline, Table, code};
use ringtrace_trace::{Batch, Event, Exit, StackId, ThreadId};

use super::names::Names;
use crate::shared::ring::{Ring, get};
use crate::shared::word::{self, Key};
use crate::sys::clock::Timebase;
use crate::sys::prefetch_once;

/// How far ahead of the decoder a ring is fetched, and how many events are decoded before more is.
const WORDS_AHEAD: u64 = 512;
const EVENTS_A_STEP: usize = 64;
const WORDS_A_LINE: u64 = 8;

/// Fetches the cache lines of a ring from `from` to `to`, and gives where it stopped. A plain load would leave them in this
/// core's cache until the next lap. If the producer's core is far away, taking each back doubles the cost of its events.
fn prefetch(ring: Ring<'_>, mut from: u64, to: u64) -> u64 {
    while from < to {
        prefetch_once(&ring.words[(from & (ring.capacity() - 1)) as usize]);
        from += WORDS_A_LINE;
    }
    from
}

/// What the drain knows of a thread.
#[derive(Debug)]
pub(super) struct ThreadState {
    pub(super) id: ThreadId,
    /// Calls that are open. A leave when there are none belongs to an enter from before the session.
    pub(super) depth: u64,
    /// Calls that ended in a gap, and are still to be closed.
    pub(super) unseen_leaves: u64,
    /// Calls of the current gap that were closed without waiting for its end.
    closed_early: u64,
    pub(super) last_time: u64,
    /// The stack that its events refer to: for each frame, the stack that ends in it.
    stack: Vec<StackId>,
}

impl ThreadState {
    pub(super) fn new(id: ThreadId, start_ns: u64) -> Self {
        Self { id, depth: 0, unseen_leaves: 0, closed_early: 0, last_time: start_ns, stack: Vec::new() }
    }

    /// How many open calls have ended, given how many have in the current gap.
    pub(super) fn left_to_close(&self, closed_in_gap: u64) -> u64 {
        closed_in_gap.saturating_sub(self.closed_early).min(self.depth)
    }
}

/// Fills one batch.
pub(super) struct Decoder<'a> {
    names: &'a mut Names,
    thread: &'a mut ThreadState,
    batch: &'a mut Batch,
    timebase: Timebase,
    reported_drops: &'a mut u64,
    /// The thread's depth when the batch began, and the least that it has been since.
    first_depth: u64,
    lowest_depth: u64,
    repairs: u64,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(
        names: &'a mut Names,
        thread: &'a mut ThreadState,
        batch: &'a mut Batch,
        timebase: Timebase,
        reported_drops: &'a mut u64,
    ) -> Self {
        batch.reset(thread.id);
        let depth = thread.depth;
        Self {
            names,
            thread,
            batch,
            timebase,
            reported_drops,
            first_depth: depth,
            lowest_depth: depth,
            repairs: 0,
        }
    }

    /// Decodes a ring from `position` until `head`, or until the batch has `limit` events. Gives the
    /// new position, and whether all is done.
    pub(super) fn fill(&mut self, ring: Ring<'_>, mut position: u64, head: u64, limit: usize) -> (u64, bool) {
        let is_done = |position, decoder: &Self| position >= head && decoder.thread.unseen_leaves == 0;
        let mut fetched = position;
        while !is_done(position, self) && self.batch.len() < limit && self.batch.words.len() < BATCH_WORDS {
            if self.thread.unseen_leaves > 0 {
                self.thread.unseen_leaves -= 1;
                self.leave(Exit::Unseen);
            } else {
                fetched = prefetch(ring, fetched, head.min(position + WORDS_AHEAD));
                let room = EVENTS_A_STEP.min(limit - self.batch.len());
                position += self.decode(ring.readable(position, head), room) as u64;
            }
        }
        (position, is_done(position, self))
    }

    pub(super) fn finish(self) {
        let (closed, opened) = (self.first_depth - self.lowest_depth, self.thread.depth - self.lowest_depth);
        self.batch.outline = Some(Outline { closed, opened, repairs: self.repairs });
    }

    /// Decodes at least one item and at most `room` events from `words`, and gives how many it took.
    #[inline]
    fn decode(&mut self, words: &[AtomicU64], room: usize) -> usize {
        let first = get(&words[0]);
        let run = match first & word::TAG {
            word::EVENT => self.plain_blocks(words, room),
            word::CONTROL => 0,
            word::UNTIMED_ENTER | word::UNTIMED_LEAVE => self.plain_calls::<false>(words, room),
            _ => self.plain_calls::<true>(words, room),
        };
        if run > 0 {
            return run;
        }
        let length = match first & word::TAG {
            word::EVENT | word::CONTROL => word::length(first),
            word::TIMED_ENTER | word::TIMED_LEAVE => 1,
            _ => 0,
        };
        // Only a program that has overwritten its ring makes an item that runs past the head.
        let Some(rest) = words.get(1..1 + length) else { return words.len() };
        match first & word::TAG {
            word::EVENT => self.event(first, rest),
            word::CONTROL => self.control(first, rest),
            _ if first == word::PADDING => {}
            word::TIMED_ENTER | word::UNTIMED_ENTER => {
                rest.iter().for_each(|ticks| self.advance(get(ticks)));
                let code = self.names.call_code(first);
                self.thread.depth += 1;
                self.push(code);
            }
            word::TIMED_LEAVE | word::UNTIMED_LEAVE => {
                rest.iter().for_each(|ticks| self.advance(get(ticks)));
                self.leave(word::exit(first));
            }
            _ => {
                self.advance(first);
                self.leave(Exit::Return);
            }
        }
        1 + length
    }

    /// The hot loop: takes enters that the cache knows, and returns that stay above the lowest depth,
    /// up to the first item that is neither. It calls nothing, so all of it stays in registers.
    #[inline(never)]
    fn plain_calls<const TIMED: bool>(&mut self, words: &[AtomicU64], room: usize) -> usize {
        let Batch { codes, times, .. } = &mut *self.batch;
        let room = room.min(words.len());
        codes.reserve(room);
        times.reserve(room);
        let places =
            codes.spare_capacity_mut()[..room].iter_mut().zip(&mut times.spare_capacity_mut()[..room]);
        let (Some(cache), timebase) = (self.names.cache(), self.timebase) else { return 0 };
        let (mut time, mut height) = (self.thread.last_time, self.thread.depth - self.lowest_depth);
        let (mut rest, mut count) = (words, 0);
        for (code_place, time_place) in places {
            // The last word is left to the caller, which saves a check for an enter's second.
            let [first, second, ..] = rest else { break };
            let first = get(first);
            // A real program's enters and returns come in no order that the processor could predict.
            let is_enter = if TIMED { first.cast_signed() < 0 } else { first != word::UNTIMED_LEAVE };
            let (known, code) = cache.place_of(select(is_enter, first, 0));
            let is_plain_enter = (known == first) & (TIMED | (first.cast_signed() > 0));
            let is_plain_return = (height > 0) & (!TIMED | (first < word::UNTIMED_ENTER));
            if !select(is_enter, is_plain_enter, is_plain_return) {
                break;
            }
            height = height + 2 * u64::from(is_enter) - 1;
            rest = &rest[1 + usize::from(TIMED & is_enter)..];
            if TIMED {
                time = timebase.advance(time, select(is_enter, get(second), first));
            }
            let code = select(is_enter, code, Exit::Return as u32);
            code_place.write(code);
            time_place.write(time);
            count += 1;
        }
        // SAFETY: `count` places of each were written above.
        unsafe {
            codes.set_len(codes.len() + count);
            times.set_len(times.len() + count);
        }
        (self.thread.last_time, self.thread.depth) = (time, self.lowest_depth + height);
        words.len() - rest.len()
    }

    /// The same for allocations and frees of plain blocks, as long as the stack stays the same.
    #[inline(never)]
    fn plain_blocks(&mut self, words: &[AtomicU64], room: usize) -> usize {
        const ALLOC: u64 = word::header(word::EVENT, Event::ALLOC, 5) | word::HAS_STACK;
        const FREE: u64 = word::header(word::EVENT, Event::FREE, 2);
        let Batch { codes, times, words: fields, .. } = &mut *self.batch;
        let (stack, timebase) = (self.thread.stack.last().copied().unwrap_or_default(), self.timebase);
        let (mut rest, mut time) = (words, self.thread.last_time);
        for _ in 0..room.min(BATCH_WORDS.saturating_sub(fields.len()) / 5) {
            let ticks;
            (ticks, rest) = match rest {
                [header, ticks, address, after @ ..] if get(header) == FREE => {
                    fields.extend([Batch::header(Event::FREE, 1), get(address)]);
                    (ticks, after)
                }
                [header, ticks, address, size, class, _, after @ ..]
                    if get(header) == ALLOC && get(class) == 0 =>
                {
                    fields.extend([
                        Batch::header(Event::ALLOC, 4),
                        get(address),
                        get(size),
                        0,
                        stack.0.into(),
                    ]);
                    (ticks, after)
                }
                _ => break,
            };
            time = timebase.advance(time, get(ticks));
            times.push(time);
        }
        codes.resize(times.len(), code::RECORD);
        self.thread.last_time = time;
        words.len() - rest.len()
    }

    #[inline]
    fn advance(&mut self, ticks: u64) {
        self.thread.last_time = self.timebase.advance(self.thread.last_time, ticks);
    }

    #[inline]
    fn push(&mut self, code: u32) {
        self.repairs += u64::from(code::is_repair(code));
        self.batch.codes.push(code);
        self.batch.times.push(self.thread.last_time);
    }

    fn leave(&mut self, exit: Exit) {
        if let Some(depth) = self.thread.depth.checked_sub(1) {
            (self.thread.depth, self.lowest_depth) = (depth, self.lowest_depth.min(depth));
            self.push(exit as u32);
        }
    }

    #[inline]
    fn event(&mut self, header: u64, mut rest: &[AtomicU64]) {
        let mut next = || rest.split_off_first().map_or(0, get);
        let (kind, ticks) = (header as u8, next());
        let class_key = (header & word::HAS_CLASS_KEY != 0).then(next);
        let Some(tables) = Event::tables(kind) else { return };
        let words = &mut self.batch.words;
        words.push(Batch::header(kind, rest.len()));
        let start = words.len();
        words.extend(rest.iter().map(get));
        for (field, table) in words[start..].iter_mut().zip(tables) {
            *field = match (*table, class_key) {
                (None, _) => continue,
                (Some(Table::Stack), _) if header & word::HAS_STACK != 0 => {
                    let stack = self.thread.stack.last().copied().unwrap_or_default();
                    // Only the samplers' spare rings have no thread.
                    if self.thread.id == ThreadId::NONE { self.names.sampled_stack(stack).0 } else { stack.0 }
                }
                (Some(Table::Class), Some(key)) => self.names.class_of_key(key),
                (Some(table), _) => self.names.local(table, *field as u32),
            }
            .into();
        }
        self.advance(ticks);
        self.push(code::RECORD);
    }

    fn control(&mut self, header: u64, rest: &[AtomicU64]) {
        match (header as u8, rest) {
            (word::STACK, [keep, frames @ ..]) => {
                let stack = &mut self.thread.stack;
                stack.truncate(get(keep) as usize);
                for frame in frames {
                    stack.push(
                        self.names.stack(stack.last().copied().unwrap_or_default(), Key::of_word(get(frame))),
                    );
                }
            }
            (word::GAP, [dropped, closed]) => {
                self.report_drops(get(dropped));
                self.thread.unseen_leaves = self.thread.left_to_close(get(closed));
                self.thread.closed_early = 0;
            }
            (word::THREAD, [thread, os_id]) => {
                self.names.sampled_thread(get(thread) as u32, get(os_id) as u32)
            }
            _ => {}
        }
    }

    /// Has the next `fill` close the calls that have ended in a gap, since its thread may never write
    /// again. False if there are none.
    pub(super) fn close_early(&mut self, closed_in_gap: u64) -> bool {
        self.thread.unseen_leaves = self.thread.left_to_close(closed_in_gap);
        self.thread.closed_early += self.thread.unseen_leaves;
        self.thread.unseen_leaves > 0
    }

    /// Says how many events were dropped, given the ring's total.
    pub(super) fn report_drops(&mut self, total: u64) {
        if total > *self.reported_drops {
            let count = total - std::mem::replace(self.reported_drops, total);
            self.batch.push(self.thread.last_time, &Event::Dropped { count });
        }
    }
}
