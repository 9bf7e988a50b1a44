//! Samples, which come from signal handlers and so cannot use the interrupted thread's ring.
//!
//! A handler borrows one of a few spare rings for the length of one sample. A further one is made when
//! all are in use or full.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use ringtrace_trace::model::WordSink;
use ringtrace_trace::{Event, StackId};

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
use crate::sys::{self, KeepErrno};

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
    let spare = SPARES.get(SPARES_MADE.fetch_add(1, Ordering::Relaxed))?;
    let (index, slot) = arena.claim(SPARE_RING_WORDS)?;
    // `open` publishes it.
    slot.thread.store(0, Ordering::Relaxed);
    slot.open();
    Some((spare, index as u64 + 1))
}

/// Records `weight` like samples of this thread; `frames` are outermost first. Safe in a signal handler.
pub fn emit_sample(frames: &[Key], address: u64, weight: usize) {
    let Some(arena) = current::arena().filter(|_| switches::is_recording()) else { return };
    let _errno = KeepErrno::new();
    let thread = Recorder::current().id();
    let event = Event::Sample { thread, stack: StackId::NONE, address };
    let item = Item::new(&event, true, 0);
    let cut = frames.len().saturating_sub(MAX_FRAMES);
    let key = |index| {
        if cut > 0 && index == cut { Key::method(ringtrace_trace::MethodId::NONE) } else { frames[index] }
    };
    let count = 3 + 2 + frames.len() - cut + weight * item.words;

    let write = |(spare, borrowed): (&Lendable, u64)| {
        let index = borrowed as usize - 1;
        let Some(ring) = arena.directory().slot(index).and_then(|slot| arena.ring(index, slot)) else {
            return false;
        };
        let producer = Producer::new();
        producer.attach(ring);
        // SAFETY: the ring is ours until it is put back, and the producer does not outlive that.
        let is_written = unsafe { producer.refill(ring, count, 0, word::PADDING) }
            && producer.write(count, |words| {
                let out = &mut Cursor(words.iter());
                out.word(word::header(word::CONTROL, word::THREAD, 2));
                out.word(thread.0.into());
                out.word(sys::thread_id().into());
                write_stack(out, 0, (cut..frames.len()).map(key));
                (0..weight).for_each(|_| item.write(out, false));
            });
        if producer.backlog(ring) >= ring.capacity() / 4 {
            arena.wake_drain();
        }
        spare.put(borrowed);
        is_written
    };
    let free = SPARES.iter().filter_map(|spare| Some((spare, spare.borrow()?)));
    if !free.chain(std::iter::once_with(|| add_spare(arena)).flatten()).any(write) {
        // A count that the drain reads whenever it likes.
        arena.header().dropped.fetch_add(weight as u64, Ordering::Relaxed);
    }
}
