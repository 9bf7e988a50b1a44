//! From a ring's words to a batch.

use std::sync::atomic::AtomicU64;

use super::names::Names;
use crate::model::{Table, code};
use crate::shared::ring::get;
use crate::shared::word::{self, Key};
use crate::sys::clock::Timebase;
use crate::{Batch, Event, Exit, StackId, ThreadId};

/// What the drain knows of a thread.
#[derive(Debug)]
pub(super) struct ThreadState {
    pub(super) id: ThreadId,
    /// Calls that are open. A leave when there are none belongs to an enter from before the session.
    pub(super) depth: u64,
    /// Calls that ended in a gap, and are still to be closed.
    pub(super) unseen_leaves: u64,
    pub(super) last_time: u64,
    /// The stack that its events refer to: for each frame, the stack that ends in it.
    stack: Vec<StackId>,
}

impl ThreadState {
    pub(super) fn new(id: ThreadId, start_ns: u64) -> Self {
        Self { id, depth: 0, unseen_leaves: 0, last_time: start_ns, stack: Vec::new() }
    }
}

pub(super) struct Decoder<'a> {
    pub(super) names: &'a mut Names,
    pub(super) thread: &'a mut ThreadState,
    pub(super) batch: &'a mut Batch,
    pub(super) timebase: Timebase,
    pub(super) reported_drops: &'a mut u64,
}

impl Decoder<'_> {
    /// Decodes some of `words`, to make the batch no longer than `limit`, and gives how many.
    #[inline]
    pub(super) fn decode(&mut self, words: &[AtomicU64], limit: usize) -> usize {
        let room = limit.saturating_sub(self.batch.len());
        if self.thread.unseen_leaves > 0 {
            let count = self.thread.unseen_leaves.min(room as u64);
            (0..count).for_each(|_| self.batch.push(self.thread.last_time, &Event::Leave(Exit::Unseen)));
            self.thread.unseen_leaves -= count;
            self.thread.depth -= count;
            return 0;
        }
        let Some(header) = words.first().map(get) else { return 0 };
        if header < word::EVENT {
            return self.calls(words, room);
        }
        // Only a program that has overwritten its ring makes an item that runs past the head.
        let Some(rest) = words.get(1..=word::length(header)) else { return words.len() };
        if header & word::TAG == word::EVENT {
            self.event(header, rest);
        } else {
            self.control(header, rest);
        }
        1 + rest.len()
    }

    /// The hot loop: decodes enters and leaves up to the first other item.
    #[inline(never)]
    fn calls(&mut self, words: &[AtomicU64], room: usize) -> usize {
        let Batch { codes, times, .. } = &mut *self.batch;
        let room = room.min(words.len());
        codes.reserve(room);
        times.reserve(room);
        let (new_codes, new_times) =
            (&mut codes.spare_capacity_mut()[..room], &mut times.spare_capacity_mut()[..room]);
        let (timebase, mut time, mut depth) = (self.timebase, self.thread.last_time, self.thread.depth);
        let (mut read, mut count) = (0, 0);
        while count < room
            && let Some(first) = words.get(read).map(get)
        {
            // A clock that steps back gives calls no duration, rather than a negative one.
            let advance = |ticks: u64| time.max(timebase.to_ns(ticks));
            let code = if first < word::UNTIMED_ENTER {
                (time, read) = (advance(first), read + 1);
                Exit::Return as u32
            } else if first & word::TAG == word::TIMED_ENTER {
                (time, read) = (advance(words.get(read + 1).map_or(0, get)), read + 2);
                new_codes[count].write(self.names.call_code(first));
                new_times[count].write(time);
                (depth, count) = (depth + 1, count + 1);
                continue;
            } else if first < word::UNTIMED_LEAVE {
                new_codes[count].write(self.names.call_code(first));
                new_times[count].write(time);
                (depth, count, read) = (depth + 1, count + 1, read + 1);
                continue;
            } else if first < word::TIMED_ENTER {
                read += 1;
                if first == word::PADDING {
                    continue;
                }
                word::exit(first) as u32
            } else if first < word::EVENT {
                (time, read) = (advance(words.get(read + 1).map_or(0, get)), read + 2);
                word::exit(first) as u32
            } else {
                break;
            };
            if depth > 0 {
                new_codes[count].write(code);
                new_times[count].write(time);
                (depth, count) = (depth - 1, count + 1);
            }
        }
        // SAFETY: `count` places of each were written above.
        unsafe {
            codes.set_len(codes.len() + count);
            times.set_len(times.len() + count);
        }
        (self.thread.last_time, self.thread.depth) = (time, depth);
        read.min(words.len())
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
                    self.thread.stack.last().map_or(0, |stack| stack.0)
                }
                (Some(Table::Class), Some(key)) => self.names.class_of_key(key),
                (Some(table), _) => self.names.local(table, *field as u32),
            }
            .into();
        }
        self.thread.last_time = self.thread.last_time.max(self.timebase.to_ns(ticks));
        self.batch.codes.push(code::RECORD);
        self.batch.times.push(self.thread.last_time);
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
                self.thread.unseen_leaves = get(closed).min(self.thread.depth);
            }
            (word::THREAD, [thread, os_id]) => {
                self.names.sampled_thread(get(thread) as u32, get(os_id) as u32)
            }
            _ => {}
        }
    }

    /// Says how many events were dropped, given the ring's total.
    pub(super) fn report_drops(&mut self, total: u64) {
        if total > *self.reported_drops {
            let count = total - std::mem::replace(self.reported_drops, total);
            self.batch.push(self.thread.last_time, &Event::Dropped { count });
        }
    }
}
