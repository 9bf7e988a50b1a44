//! Keeping hooks from re-entering, and recording events other than calls.

use std::cell::Cell;
use std::slice;
use std::sync::atomic::AtomicU64;

use ringtrace_trace::model::WordSink;
use ringtrace_trace::{Event, ThreadId};

use super::room::Room;
use super::thread::{Activity, Recorder, SentStack};
use crate::current::switches;
use crate::shared::ring::{Producer, Ring, put};
use crate::shared::word::{self, Key};
use crate::sys::clock;

/// The most words that an event's fields may take. A larger event is counted as dropped.
const MAX_EVENT_WORDS: usize = 1000;
/// A stack goes into the ring in pieces of this many frames.
const STACK_PIECE: usize = 512;

/// The right to record on this thread. While it lives, the thread's hooks do nothing.
pub struct Guard {
    pub(crate) recorder: &'static Recorder,
}

/// Takes the right to record, unless the thread is already inside the tracer.
#[inline(always)]
pub fn guard() -> Option<Guard> {
    let recorder = Recorder::current();
    (recorder.activity.get() == Activity::Program).then(|| {
        recorder.set_activity(Activity::Hook);
        Guard { recorder }
    })
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        self.recorder.set_activity(Activity::Program);
    }
}

/// Where an event's stack comes from.
#[derive(Clone, Copy, Debug)]
pub enum StackSource<'a> {
    /// It has none.
    None,
    /// The calls that `hook_enter` has seen.
    Shadow,
    /// A walk.
    Frames {
        /// Outermost first.
        frames: &'a [Key],
        /// How many of them, from the first on, are those of this thread's previous walk.
        unchanged: usize,
    },
}

/// What goes with an event.
#[derive(Clone, Copy, Debug)]
pub struct Extras<'a> {
    /// Fills its stack field.
    pub stack: StackSource<'a>,
    /// Unless 0, fills its class field with the class that was interned under this key.
    pub class_key: u64,
    /// Whether its time must be ordered with other threads'.
    pub fenced: bool,
}

impl Extras<'_> {
    /// No stack, no class key and no fence.
    pub const NONE: Self = Self { stack: StackSource::None, class_key: 0, fenced: false };
}

/// The words of an item that is being written.
pub(super) struct Cursor<'a>(pub(super) slice::Iter<'a, AtomicU64>);

impl WordSink for Cursor<'_> {
    #[inline(always)]
    fn word(&mut self, value: u64) {
        if let Some(word) = self.0.next() {
            put(word, value);
        }
    }
}

/// An event, measured and ready to be written.
pub(super) struct Item<'a> {
    event: &'a Event<'a>,
    header: u64,
    class_key: u64,
    pub(super) words: usize,
}

impl<'a> Item<'a> {
    #[inline(always)]
    pub(super) fn new(event: &'a Event<'a>, has_stack: bool, class_key: u64) -> Self {
        let mut length = 1 + usize::from(class_key != 0);
        let kind = event.put(&mut length);
        let flags = if has_stack { word::HAS_STACK } else { 0 }
            | if class_key != 0 { word::HAS_CLASS_KEY } else { 0 };
        Self { event, header: word::header(word::EVENT, kind, length) | flags, class_key, words: 1 + length }
    }

    #[inline(always)]
    pub(super) fn write(&self, out: &mut Cursor<'_>, ticks: impl FnOnce() -> u64) {
        out.word(self.header);
        out.word(ticks());
        if self.class_key != 0 {
            out.word(self.class_key);
        }
        self.event.put(out);
    }
}

/// Puts one event into a ring that is empty and has no other producer, which makes the drain know its thread.
pub(crate) fn write_alone(ring: Ring<'_>, event: &Event<'_>, ticks: u64) {
    let (producer, item) = (Producer::new(), Item::new(event, false, 0));
    producer.attach(ring);
    // SAFETY: the producer does not outlive the borrow of the ring.
    if unsafe { producer.refill(ring, item.words, 0, word::PADDING) } {
        producer.write(item.words, |words| item.write(&mut Cursor(words.iter()), || ticks));
    }
}

/// Writes the item that keeps `keep` frames of a ring's stack and adds `frames`.
#[inline(always)]
pub(super) fn write_stack(out: &mut Cursor<'_>, keep: usize, frames: impl ExactSizeIterator<Item = Key>) {
    out.word(word::header(word::CONTROL, word::STACK, 1 + frames.len()));
    out.word(keep as u64);
    frames.for_each(|key| out.word(key.0));
}

impl Guard {
    /// The id that this thread's events bear.
    pub fn thread_id(&self) -> ThreadId {
        self.recorder.id()
    }

    /// Words for front ends to keep their own state of this thread in; zero at first.
    #[inline]
    pub(crate) fn scratch(&self) -> &[Cell<usize>; 4] {
        self.recorder.watch_exit();
        &self.recorder.scratch
    }

    /// The calls that `hook_enter` has seen, outermost first.
    pub(crate) fn open_calls(&self) -> impl ExactSizeIterator<Item = Key> {
        // SAFETY: each use of the frames ends before the next begins.
        let frames = || unsafe { &*self.frames_mut() };
        (0..frames().len()).map(move |index| frames()[index].key)
    }

    /// Counts events that a front end could not record.
    pub fn count_dropped(&self, count: u64) {
        self.recorder.count_dropped(count);
    }

    /// Records an event other than an enter, resume or leave.
    #[inline]
    pub fn emit(&self, event: &Event<'_>) {
        self.emit_with(event, Extras::NONE);
    }

    /// The same, with a stack, a class key or a fence.
    #[inline(always)]
    pub fn emit_with(&self, event: &Event<'_>, extras: Extras<'_>) {
        if !switches::is_recording() {
            return;
        }
        let item = Item::new(event, !matches!(extras.stack, StackSource::None), extras.class_key);
        if item.words > MAX_EVENT_WORDS + 3 {
            return self.recorder.count_dropped(1);
        }
        let mut room = match extras.stack {
            StackSource::None => Room::Found,
            StackSource::Shadow => self.send_shadow_stack(),
            StackSource::Frames { frames, unchanged } => {
                self.send_stack(false, unchanged, frames.len(), |index| frames[index])
            }
        };
        if room == Room::Found {
            room = self.write(item.words, |out| item.write(out, || clock::ticks(extras.fenced)));
        }
        if room == Room::Full {
            self.recorder.drop_events(1);
        }
    }

    #[inline(always)]
    fn write(&self, count: usize, fill: impl FnOnce(&mut Cursor<'_>)) -> Room {
        let producer = &self.recorder.producer;
        let room = if producer.has_room(count) { Room::Found } else { self.recorder.make_room(count) };
        if room == Room::Found {
            producer.write(count, |words| fill(&mut Cursor(words.iter())));
        }
        room
    }

    #[inline(always)]
    fn send_shadow_stack(&self) -> Room {
        // SAFETY: sending the stack does not otherwise use the frames.
        let frames = unsafe { self.frames_mut() };
        let depth = frames.len();
        let mut fresh = 0;
        for frame in frames.iter_mut().rev().take_while(|frame| !frame.is_sent) {
            frame.is_sent = true;
            fresh += 1;
        }
        self.send_stack(true, depth - fresh, depth, |index| frames[index].key)
    }

    /// Brings the drain's copy of this thread's stack up to date, sending only what changed.
    #[inline(always)]
    fn send_stack(
        &self,
        is_shadow: bool,
        unchanged: usize,
        depth: usize,
        key: impl Fn(usize) -> Key,
    ) -> Room {
        let sent = &self.recorder.sent_stack;
        let wanted = SentStack { depth: depth as u32, epoch: switches::epoch(), is_shadow };
        if unchanged >= depth && sent.get() == wanted {
            return Room::Found;
        }
        let is_related = SentStack { depth: wanted.depth, ..sent.get() } == wanted;
        let mut keep = if is_related { unchanged.min(depth).min(sent.get().depth as usize) } else { 0 };
        loop {
            let end = depth.min(keep + STACK_PIECE);
            let room = self.write(2 + end - keep, |out| write_stack(out, keep, (keep..end).map(&key)));
            if room != Room::Found {
                sent.take();
                return room;
            }
            if end == depth {
                sent.set(wanted);
                return room;
            }
            keep = end;
        }
    }
}
