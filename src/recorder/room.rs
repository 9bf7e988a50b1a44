//! The slow path: finding a ring, and waiting or dropping when it is full.
//!
//! Callers have set the thread's activity, so nothing here runs twice at once on a thread.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ringtrace_trace::{Exit, MethodId};

use super::gap::Gap;
use super::own_stack::on_own_stack;
use super::thread::Recorder;
use crate::current;
use crate::current::services;
use crate::current::switches::{self, Timing};
use crate::shared::arena::{Arena, MIN_RING_WORDS};
use crate::shared::ring::{Ring, put};
use crate::shared::slots::Slot;
use crate::shared::{text, word};
use crate::sys::{self, KeepErrno, clock};

/// A thread starts with a ring of this size, and gets its full one if that is ever a quarter full.
const FIRST_RING_WORDS: u64 = (128 << 10) / 8;
const WAIT_STEP: Duration = Duration::from_millis(20);
/// How long a drain may make no progress before a waiting thread looks into why.
const PATIENCE_NS: u64 = 500_000_000;
/// The most address space that rings may have taken before a stopped world stops spilling.
const MAX_SPILL_WORDS: u64 = (256 << 20) / 8;
/// How long a thread waits for another to end when there is no ring left.
const CLAIM_PATIENCE_NS: u64 = 1_000_000_000;

/// Only a hint to the thread that set it, so relaxed.
static IS_WORLD_STOPPED: AtomicBool = AtomicBool::new(false);

/// Says that a garbage collector has frozen the other threads. One of them may hold a lock that the drain
/// needs, so until this is taken back, a full ring waits only while the drain makes progress.
pub fn set_world_stopped(stopped: bool) {
    IS_WORLD_STOPPED.store(stopped, Relaxed);
}

pub(crate) fn is_world_stopped() -> bool {
    IS_WORLD_STOPPED.load(Relaxed)
}

/// For the few steps that reach a cancellation point. A signal handler may jump out of the rest, and
/// would leave cancellation off.
fn uncancellably<T>(work: impl FnOnce() -> T) -> T {
    let _uncancellable = sys::Uncancellable::new();
    work()
}

fn full_ring_words() -> u64 {
    switches::ring_words().max(MIN_RING_WORDS)
}

/// What came of a search for room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Room {
    Found,
    /// The event must be counted as dropped.
    Full,
    /// Nothing is recording, so the event is not wanted.
    Unwanted,
}

impl Recorder {
    /// Writes an enter or resume, or notes that it was dropped.
    #[inline(always)]
    pub(crate) fn enter(&self, enter: u64) {
        if !self.try_enter(enter) {
            self.enter_slowly(enter);
        }
    }

    #[inline(always)]
    fn try_enter(&self, enter: u64) -> bool {
        if enter & word::TAG == word::UNTIMED_ENTER {
            return self.producer.write(1, |words| put(&words[0], enter));
        }
        self.producer.write(2, |words| {
            put(&words[0], enter);
            put(&words[1], clock::ticks(false));
        })
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly(&self, enter: u64) {
        match self.make_room(2) {
            Room::Found => drop(self.try_enter(enter)),
            Room::Full => {
                self.drop_events((enter & word::RESUMED == 0).into());
                self.with_gap(|gap| gap.open_call(enter));
            }
            Room::Unwanted => {}
        }
    }

    /// Writes the leave of a call that was entered with `timing`, or notes that it was dropped.
    #[inline(always)]
    pub(crate) fn leave(&self, timing: Timing, exit: Exit) {
        let (words, count) = match (timing, exit) {
            (Timing::Off, _) => return,
            (Timing::Untimed, _) => ([word::UNTIMED_LEAVE | exit as u64, 0], 1),
            (_, Exit::Return) => ([clock::ticks(false), 0], 1),
            _ => ([word::TIMED_LEAVE | exit as u64, clock::ticks(false)], 2),
        };
        if !self.write_words(&words[..count]) {
            self.leave_slowly(&words[..count], exit);
        }
    }

    #[cold]
    #[inline(never)]
    fn leave_slowly(&self, words: &[u64], exit: Exit) {
        match self.make_room(words.len()) {
            Room::Found => drop(self.write_words(words)),
            Room::Full => {
                self.drop_events(matches!(exit, Exit::Return | Exit::Exception).into());
                self.with_gap(|gap| {
                    gap.close_call();
                    self.slot.get().inspect(|slot| slot.note_closed_in_gap(gap.closed));
                });
            }
            Room::Unwanted => {}
        }
    }

    #[inline(always)]
    fn write_words(&self, values: &[u64]) -> bool {
        self.producer
            .write(values.len(), |words| words.iter().zip(values).for_each(|(word, &value)| put(word, value)))
    }

    /// Counts events as lost, and opens a gap: every event takes the slow path until it is closed.
    pub(super) fn drop_events(&self, count: u64) {
        self.producer.pause();
        self.with_gap(|gap| gap.is_open = true);
        self.count_dropped(count);
    }

    /// Counts events as lost. Safe in a signal handler that interrupted a hook.
    pub(super) fn count_dropped(&self, count: u64) {
        let shared = || current::arena().map(|arena| &arena.header().dropped);
        if let Some(counter) = self.slot.get().map(|slot| &slot.dropped).or_else(shared) {
            // A count that the drain reads whenever it likes.
            counter.fetch_add(count, Relaxed);
        }
    }

    /// Finds room for `count` words, which is at most half of the smallest ring.
    #[cold]
    #[inline(never)]
    pub(super) fn make_room(&self, count: usize) -> Room {
        let _errno = KeepErrno::new();
        loop {
            let (arena, slot, ring) = match self.current_ring() {
                Ok(found) => found,
                Err(room) => return room,
            };
            let is_filling = self.producer.backlog(ring) >= ring.capacity() / 4;
            if is_filling && ring.capacity() < full_ring_words() && self.grow(arena, slot) {
                continue;
            }
            if self.close_gap(ring) && self.refill(ring, count) {
                if is_filling {
                    arena.wake_drain();
                }
                return Room::Found;
            }
            arena.wake_drain();
            if switches::drops_when_full() || !self.wait_for_drain(arena, slot) {
                return Room::Full;
            }
        }
    }

    fn refill(&self, ring: Ring<'static>, count: usize) -> bool {
        // SAFETY: the ring is this thread's until it closes it or dies, and arenas are never unmapped.
        unsafe { self.producer.refill(ring, count, ring.capacity() / 8, word::PADDING) }
    }

    /// This thread's ring, claimed now if it has none of the right size.
    fn current_ring(&self) -> Result<(&'static Arena, &'static Slot, Ring<'static>), Room> {
        let known = self.arena.get().filter(|arena| arena.directory().is_accepting());
        let Some(arena) = known.or_else(current::arena_for_events) else {
            self.producer.pause();
            return Err(Room::Unwanted);
        };
        if self.epoch.replace(switches::epoch()) != switches::epoch()
            && let Some(slot) = self.slot.get()
        {
            // The calls of an earlier session's gap are unknown to this one.
            self.with_gap(Gap::clear);
            if slot.capacity.load(Relaxed) > full_ring_words() {
                self.give_up_ring(slot);
            }
        }
        if self.slot.get().is_none() {
            on_own_stack(|| self.claim_first(arena));
        }
        self.slot.get().zip(self.ring.get()).map(|(slot, ring)| (arena, slot, ring)).ok_or(Room::Full)
    }

    fn give_up_ring(&self, slot: &Slot) {
        self.producer.pause();
        self.slot.set(None);
        slot.close();
    }

    fn claim_first(&self, arena: &'static Arena) {
        let start = clock::now_ns();
        loop {
            let claim = || {
                (arena.claim(full_ring_words().min(FIRST_RING_WORDS)))
                    .or_else(|| arena.directory().reuse(|_| true))
                    .or_else(|| arena.claim(MIN_RING_WORDS))
                    .map(|claimed| self.move_into(arena, claimed))
            };
            // An arena that is moving has no drain.
            if arena.unless_moving(claim) != Some(None) {
                return;
            }
            // Rings of dead threads may be about to come back. A thread that has waited in vain once
            // is in a gap, and does not wait again.
            arena.wake_drain();
            let has_waited = self.arena.get().is_some() && self.with_gap(|gap| gap.is_open);
            if switches::drops_when_full() || has_waited || clock::now_ns() - start > CLAIM_PATIENCE_NS {
                return self.arena.set(Some(arena));
            }
            uncancellably(|| std::thread::sleep(Duration::from_millis(1)));
        }
    }

    /// Moves on to a ring of the full size, and says whether there was one.
    #[inline(never)]
    fn grow(&self, arena: &'static Arena, old: &Slot) -> bool {
        // A gap's counts are those of the ring that it began in.
        if self.keeps_ring.get() || self.with_gap(|gap| gap.is_open) {
            return false;
        }
        let grow = || match arena.claim(full_ring_words()) {
            Some(claimed) => {
                self.give_up_ring(old);
                self.move_into(arena, claimed);
            }
            None => self.keeps_ring.set(true),
        };
        on_own_stack(|| arena.unless_moving(grow)).is_some() && !self.keeps_ring.get()
    }

    fn move_into(&self, arena: &'static Arena, (index, slot): (usize, &'static Slot)) {
        let Some(ring) = arena.ring(index, slot) else { return };
        self.producer.attach(ring);
        self.open_slot(slot);
        self.arena.set(Some(arena));
        self.slot.set(Some(slot));
        self.ring.set(Some(ring));
    }

    /// Says whose a claimed slot is, and shows it to the drain.
    pub(super) fn open_slot(&self, slot: &Slot) {
        if self.name.get()[0] == 0 {
            self.name.set(sys::thread_name().0);
        }
        if self.os_id.get() == 0 {
            self.os_id.set(sys::thread_id());
        }
        // `open` publishes these.
        text::store(&slot.name, &self.name.get());
        slot.thread.store(self.id().0, Relaxed);
        slot.os_id.store(self.os_id.get(), Relaxed);
        slot.open();
        if self.is_exiting.get() {
            slot.announce_end();
        }
        self.watch_exit();
    }

    /// Tells the drain what became of the stack in a gap. False while there is too little room.
    fn close_gap(&self, ring: Ring<'static>) -> bool {
        self.with_gap(|gap| {
            if gap.is_open {
                self.write_gap(ring, gap);
            }
            if gap.is_open {
                self.producer.pause();
            }
            !gap.is_open
        })
    }

    /// Writes as much of `gap` as fits.
    fn write_gap(&self, ring: Ring<'static>, gap: &mut Gap) {
        let open_calls = gap.opened.len() as u64 + gap.unnamed;
        let free = ring.capacity() - self.producer.backlog(ring);
        // Asking for an eighth keeps the gaps few and long.
        if switches::drops_when_full() && free < (ring.capacity() / 8).max(open_calls * 2 + 16) {
            return;
        }
        let dropped = self.slot.get().map_or(0, |slot| slot.dropped.load(Relaxed));
        if !(self.refill(ring, 3)
            && self.write_words(&[word::header(word::CONTROL, word::GAP, 2), dropped, gap.closed]))
        {
            return;
        }
        gap.closed = 0;
        let unknown = switches::timing().enter_tag() | word::Key::method(MethodId::NONE).0;
        let calls = gap.opened.iter().copied().chain((0..gap.unnamed).map(|_| unknown));
        // A stack deeper than the ring goes in pieces.
        let written =
            calls.take_while(|enter| self.refill(ring, 2) && self.try_enter(enter | word::RESUMED)).count();
        gap.forget_outermost(written);
    }

    /// Sleeps until the drain takes from the ring or stops. False if waiting is of no use.
    fn wait_for_drain(&self, arena: &'static Arena, slot: &'static Slot) -> bool {
        let (tail, header) = (slot.indices.tail(), arena.header());
        let (mut progress, mut since) = (header.progress.load(Relaxed), clock::now_ns());
        let may_be_stuck = || IS_WORLD_STOPPED.load(Relaxed) || sys::tasks::may_drain_be_stuck();
        let is_stuck = may_be_stuck() && self.with_gap(|gap| gap.is_open);
        while !is_stuck && tail != slot.indices.head() {
            // A full barrier, so that the drain sees the flag or we see its new tail.
            slot.waiting.swap(1, std::sync::atomic::Ordering::SeqCst);
            if slot.indices.tail() != tail || !arena.directory().is_accepting() {
                break;
            }
            arena.wake_drain();
            sys::futex_wait(&slot.waiting, 1, WAIT_STEP);
            let now = clock::now_ns();
            if progress != header.progress.load(Relaxed) {
                (progress, since) = (header.progress.load(Relaxed), now);
            } else if now - since > PATIENCE_NS || arena.hub().is_some_and(|hub| !hub.is_listening()) {
                since = now;
                if arena.is_shared() {
                    uncancellably(|| (services::get().check_on_record)(arena));
                } else if may_be_stuck() {
                    return self.spill(arena, slot);
                }
            }
        }
        !is_stuck
    }

    /// Goes on in a further ring, unless too much is waiting already.
    fn spill(&self, arena: &Arena, slot: &Slot) -> bool {
        let backlog = |(_, slot): (_, &Slot)| slot.indices.head().saturating_sub(slot.indices.tail());
        let has_room = arena.directory().used().map(backlog).sum::<u64>() < MAX_SPILL_WORDS;
        if has_room {
            self.give_up_ring(slot);
        }
        has_room
    }
}
