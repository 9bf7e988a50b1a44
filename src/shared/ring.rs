//! A single-producer, single-consumer ring of words.
//!
//! Positions count words from the start and never wrap. A run of words that is published together
//! never straddles the end of the buffer; the producer pads instead.

use std::cell::Cell;
use std::mem::offset_of;

use crossbeam_utils::CachePadded;

use crate::sync::{AtomicU64, Ordering};

/// How far each side has come.
#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Indices {
    /// The end of what is published. Written by the producer alone.
    head: CachePadded<AtomicU64>,
    /// The end of what is consumed. Written by the consumer alone.
    tail: CachePadded<AtomicU64>,
}

impl Indices {
    /// The end of what is published.
    #[inline]
    pub(crate) fn head(&self) -> u64 {
        // Pairs with the store in `Producer::publish`: the words before the head are written.
        self.head.load(Ordering::Acquire)
    }

    /// The end of what is consumed.
    #[inline]
    pub(crate) fn tail(&self) -> u64 {
        // Pairs with the store in `release`: the words before the tail have been read.
        self.tail.load(Ordering::Acquire)
    }

    /// Makes a ring that nobody uses yet begin, empty, at `position`.
    pub(crate) fn begin_at(&self, position: u64) {
        self.head.store(position, Ordering::Relaxed);
        self.tail.store(position, Ordering::Relaxed);
    }

    /// Hands the words before `position` back to the producer. For the consumer only.
    pub(crate) fn release(&self, position: u64) {
        // Pairs with the load in `tail`, so that the producer cannot overwrite a word being read.
        self.tail.store(position, Ordering::Release);
    }
}

/// A view of one ring.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ring<'a> {
    pub(crate) indices: &'a Indices,
    /// A power of two of them.
    pub(crate) words: &'a [AtomicU64],
}

impl<'a> Ring<'a> {
    pub(crate) fn capacity(&self) -> u64 {
        self.words.len() as u64
    }

    /// The words from `from` up to `head` or the end of the buffer, whichever comes first.
    pub(crate) fn readable(&self, from: u64, head: u64) -> &'a [AtomicU64] {
        let rest = &self.words[(from & (self.capacity() - 1)) as usize..];
        &rest[..head.saturating_sub(from).min(rest.len() as u64) as usize]
    }
}

/// The writing side. All zeros is a producer without a ring, which never has room.
#[derive(Debug)]
pub(crate) struct Producer {
    position: Cell<u64>,
    /// Words before this position are free and lie in one piece: the cached view of the tail.
    limit: Cell<u64>,
    /// Where position 0 would be if the current lap went back that far.
    origin: Cell<*const AtomicU64>,
    head: Cell<*const AtomicU64>,
}

impl Producer {
    /// Where these fields are, for assembly that does what `write` does.
    pub(crate) const POSITION_LIMIT_ORIGIN_HEAD: [usize; 4] = [
        offset_of!(Self, position),
        offset_of!(Self, limit),
        offset_of!(Self, origin),
        offset_of!(Self, head),
    ];

    pub(crate) const fn new() -> Self {
        let null = std::ptr::null();
        Self { position: Cell::new(0), limit: Cell::new(0), origin: Cell::new(null), head: Cell::new(null) }
    }

    /// Takes over `ring` from its previous producer. There is no room until `refill`.
    pub(crate) fn attach(&self, ring: Ring<'_>) {
        self.position.set(ring.indices.head());
        self.pause();
    }

    /// Makes every write fail until the next `refill`.
    pub(crate) fn pause(&self) {
        self.limit.set(0);
    }

    /// Whether `count` words can be written now.
    #[inline(always)]
    pub(crate) fn has_room(&self, count: usize) -> bool {
        self.position.get() + count as u64 <= self.limit.get()
    }

    /// How many words of `ring` are not yet consumed.
    pub(crate) fn backlog(&self, ring: Ring<'_>) -> u64 {
        self.position.get().wrapping_sub(ring.indices.tail()).min(ring.capacity())
    }

    /// Looks for room for `count` words, filling the end of the buffer with `padding` if they do
    /// not fit there. Grants no more than `stride` beyond them, so that the caller comes back.
    ///
    /// # Safety
    /// `ring` is the attached ring, has no other producer, and outlives every use of the room.
    pub(crate) unsafe fn refill(&self, ring: Ring<'_>, count: usize, stride: u64, padding: u64) -> bool {
        let capacity = ring.capacity();
        let free_end = self.position.get() + capacity - self.backlog(ring);
        self.head.set(&*ring.indices.head);
        loop {
            let position = self.position.get();
            let lap_start = position & !(capacity - 1);
            let lap_end = lap_start + capacity;
            self.origin.set(ring.words.as_ptr().wrapping_sub(lap_start as usize));
            self.limit.set(free_end.min(lap_end).min(position + count as u64 + stride));
            if self.has_room(count) {
                return true;
            }
            let rest = (lap_end - position) as usize;
            let can_wrap = count as u64 <= capacity && rest < count;
            if !(can_wrap && self.write(rest, |words| words.iter().for_each(|word| put(word, padding)))) {
                self.pause();
                return false;
            }
        }
    }

    /// Has `fill` write `count` words with [`put`], and publishes them. False if there is no room.
    #[inline(always)]
    pub(crate) fn write(&self, count: usize, fill: impl FnOnce(&[AtomicU64])) -> bool {
        debug_assert!(count > 0);
        let position = self.position.get();
        let end = position + count as u64;
        if end > self.limit.get() {
            return false;
        }
        let first = self.origin.get().wrapping_add(position as usize);
        // SAFETY: only `refill` raises the limit, to the end of the buffer at most, and its caller
        // keeps the ring alive.
        fill(unsafe { std::slice::from_raw_parts(first, count) });
        self.publish(end);
        true
    }

    #[inline(always)]
    fn publish(&self, end: u64) {
        self.position.set(end);
        // SAFETY: there was room, so `refill` has set the pointer to a ring that is alive.
        let head = unsafe { &*self.head.get() };
        // Pairs with the load in `Indices::head`.
        head.store(end, Ordering::Release);
    }
}

/// Writes a word of a ring. The head and tail order it, so this is a plain store.
#[inline(always)]
pub(crate) fn put(word: &AtomicU64, value: u64) {
    word.store(value, Ordering::Relaxed);
}

/// Reads a word of a ring. The head and tail order it, so this is a plain load.
#[inline(always)]
pub(crate) fn get(word: &AtomicU64) -> u64 {
    word.load(Ordering::Relaxed)
}
