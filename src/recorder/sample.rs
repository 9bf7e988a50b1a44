//! Samples, which come from signal handlers and so cannot use the interrupted thread's ring.
//!
//! A handler borrows one of a few spare rings for the length of one sample. A further one is made when
//! all are in use or full.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use ringtrace_trace::model::WordSink;
use ringtrace_trace::{Event, MethodId, StackId, ThreadId};

use super::guard::{Cursor, Item, write_stack};
use super::thread::Recorder;
use super::unseen::untraced;
use crate::current;
use crate::current::switches;
use crate::shared::arena::Arena;
use crate::shared::entry::Entry;
use crate::shared::handoff::Lendable;
use crate::shared::ring::Producer;
use crate::shared::word::{self, Key};
use crate::sys::{self, KeepErrno, clock};

const SPARE_RINGS: usize = 16;
const SPARE_RING_WORDS: u64 = 1 << 17;
/// A deeper stack keeps its innermost frames, under one that stands for the rest.
const MAX_FRAMES: usize = 16_000;

/// Each holds one more than the index of its slot.
static SPARES: [Lendable; SPARE_RINGS] = [const { Lendable(AtomicU64::new(0)) }; SPARE_RINGS];
/// How many of them have been asked for. It only hands out numbers, so it is relaxed.
static SPARES_MADE: AtomicUsize = AtomicUsize::new(0);

/// Starts an armed recording, which a sample cannot do. Not for signal handlers.
pub fn prepare_sampling() {
    current::arena_for_events();
}

/// Whether a sample that falls due now is wanted. Safe in a signal handler.
pub fn wants_samples() -> bool {
    current::arena()
        .is_some_and(|arena| arena.hub().is_none_or(|hub| hub.wants_samples() && !hub.is_orphaned()))
}

/// Says what takes the samples of the recording that runs.
pub fn name_sampler(name: &str) {
    untraced(|| current::push_entry(&Entry::Sampler(name.into())));
}

/// Advice for whoever reads the trace, which a signal handler can leave.
pub struct PreparedNote(Vec<u8>);

impl PreparedNote {
    /// Takes a whole sentence.
    pub fn new(text: String) -> Self {
        Self(Entry::note(false, text).encode())
    }

    /// Adds it to the recording that runs.
    pub fn leave(&self) {
        let _errno = KeepErrno::new();
        current::arena().inspect(|arena| arena.push(&self.0));
    }
}

struct IsOwnThread(Cell<bool>);

crate::arch::zeroed_thread_local!(unsafe IsOwnThread, "ringtrace_is_own_thread");

pub(super) fn exempt_thread() {
    IsOwnThread::current().0.set(true);
}

/// Whether this thread is one of the tracer's own, which are not sampled. Safe in a signal handler.
pub fn is_own_thread() -> bool {
    IsOwnThread::current().0.get()
}

/// In a forked child: the spares are the parent's.
pub(crate) fn forget_spare_rings() {
    SPARES.iter().for_each(|spare| spare.put(0));
    SPARES_MADE.store(0, Ordering::Relaxed);
}

/// Makes a further spare ring, and gives it as borrowed.
fn add_spare(arena: &Arena) -> Option<(&'static Lendable, u64)> {
    let add = || {
        let spare = SPARES.get(SPARES_MADE.fetch_add(1, Ordering::Relaxed))?;
        Some((spare, open_spare(arena, SPARE_RING_WORDS)? as u64 + 1))
    };
    arena.unless_moving(add)?
}

/// Makes a ring that belongs to no thread, and gives the index of its slot.
pub(crate) fn open_spare(arena: &Arena, words: u64) -> Option<usize> {
    let (index, slot) = arena.claim(words)?;
    // `open` publishes it.
    slot.thread.store(0, Ordering::Relaxed);
    slot.open();
    Some(index)
}

/// A sample, as it goes into a spare ring.
pub(crate) struct Sample<'a> {
    pub(crate) thread: ThreadId,
    pub(crate) os_id: u32,
    /// The clock's reading.
    pub(crate) ticks: u64,
    /// Outermost first.
    pub(crate) frames: &'a [Key],
    pub(crate) address: u64,
    /// How many like samples it stands for.
    pub(crate) weight: usize,
}

impl Sample<'_> {
    /// False if there is no room. Safe in a signal handler.
    ///
    /// # Safety
    /// Nothing else writes to the ring with this index meanwhile.
    pub(crate) unsafe fn write(&self, arena: &Arena, index: usize) -> bool {
        let Self { thread, os_id, ticks, frames, address, weight } = *self;
        let Some(ring) = arena.directory().slot(index).and_then(|slot| arena.ring(index, slot)) else {
            return false;
        };
        let event = Event::Sample { thread, stack: StackId::NONE, address };
        let item = Item::new(&event, true, 0);
        let cut = frames.len().saturating_sub(MAX_FRAMES);
        let key = |index| if cut > 0 && index == cut { Key::method(MethodId::NONE) } else { frames[index] };
        let count = 3 + 2 + frames.len() - cut + weight * item.words;
        let producer = Producer::new();
        producer.attach(ring);
        // SAFETY: the caller's promise, and the producer does not outlive the call.
        let is_written = unsafe { producer.refill(ring, count, 0, word::PADDING) }
            && producer.write(count, |words| {
                let out = &mut Cursor(words.iter());
                out.word(word::header(word::CONTROL, word::THREAD, 2));
                out.word(thread.0.into());
                out.word(os_id.into());
                write_stack(out, 0, (cut..frames.len()).map(key));
                (0..weight).for_each(|_| item.write(out, || ticks));
            });
        if producer.backlog(ring) >= ring.capacity() / 4 {
            arena.wake_drain();
        }
        is_written
    }
}

/// Records `weight` like samples of this thread; `frames` are outermost first. Safe in a signal handler.
pub fn emit_sample(frames: &[Key], address: u64, weight: usize) {
    let Some(arena) = current::arena().filter(|_| switches::is_recording()) else { return };
    let _errno = KeepErrno::new();
    let (thread, os_id, ticks) = (Recorder::current().id(), sys::thread_id(), clock::ticks(false));
    let sample = Sample { thread, os_id, ticks, frames, address, weight };
    let write = |(spare, borrowed): (&Lendable, u64)| {
        // SAFETY: the ring is ours until it is put back.
        let is_written = unsafe { sample.write(arena, borrowed as usize - 1) };
        spare.put(borrowed);
        is_written
    };
    let free = SPARES.iter().filter_map(|spare| Some((spare, spare.borrow()?)));
    if !free.chain(std::iter::once_with(|| add_spare(arena)).flatten()).any(write) {
        // A count that the drain reads whenever it likes.
        arena.header().dropped.fetch_add(weight as u64, Ordering::Relaxed);
    }
}
