//! Which of the runtime's events are recorded. The set can change while the program runs.

use std::ops::BitOr;
use std::sync::atomic::{AtomicU32, Ordering};

use ringtrace::unstable::hook::guard;
use ringtrace_trace::{Event, ManagedEvent};

/// A set of kinds of event. Calls, allocations, samples and snapshots have options of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Events(u32);

// Relaxed throughout: a switch publishes no data, and may take a moment to be seen.
static ENABLED: AtomicU32 = AtomicU32::new(0);

impl Events {
    pub const NONE: Self = Self(0);
    pub const JIT: Self = Self(1);
    pub const CODE_BUFFERS: Self = Self(1 << 1);
    /// Threads, images, assemblies, domains and contexts.
    pub const METADATA: Self = Self(1 << 2);
    /// Classes and their vtables.
    pub const CLASSES: Self = Self(1 << 3);
    pub const THROWS: Self = Self(1 << 4);
    pub const CLAUSES: Self = Self(1 << 5);
    pub const MONITORS: Self = Self(1 << 6);
    /// The phases of collections, and the size of the heap.
    pub const GC: Self = Self(1 << 7);
    pub const MOVES: Self = Self(1 << 8);
    /// The roots of heap snapshots.
    pub const ROOTS: Self = Self(1 << 9);
    /// With `ROOTS`, those of every other collection too.
    pub const ROOTS_ALWAYS: Self = Self(1 << 10);
    pub const ROOT_RANGES: Self = Self(1 << 11);
    pub const HANDLES: Self = Self(1 << 12);
    pub const FINALIZERS: Self = Self(1 << 13);
    pub const COUNTERS: Self = Self(1 << 14);
    /// The bounds of the nursery, and a census after major collections.
    pub const CENSUS: Self = Self(1 << 15);
    /// The names of instance and static fields. Only during init.
    pub const FIELDS: Self = Self(1 << 16);

    /// What every trace has, since it costs next to nothing.
    pub const STANDARD: Self = Self::union(&[Self::METADATA, Self::THROWS, Self::MONITORS, Self::GC]);
    /// What it takes to tell which allocations are still alive.
    pub const SURVIVORS: Self =
        Self::union(&[Self::GC, Self::MOVES, Self::ROOTS, Self::ROOTS_ALWAYS, Self::CENSUS]);
    /// What it takes to explain a heap snapshot.
    pub const RETENTION: Self = Self::union(&[Self::GC, Self::ROOTS, Self::ROOT_RANGES, Self::FIELDS]);

    pub const fn union(mut sets: &[Self]) -> Self {
        let mut bits = 0;
        while let [first, rest @ ..] = sets {
            bits |= first.0;
            sets = rest;
        }
        Self(bits)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn has_any(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether any of them is recorded now.
    #[inline]
    pub fn is_on(self) -> bool {
        Self(ENABLED.load(Ordering::Relaxed)).has_any(self)
    }

    pub fn switch(self, is_on: bool) {
        if is_on {
            ENABLED.fetch_or(self.0, Ordering::Relaxed);
        } else {
            ENABLED.fetch_and(!self.0, Ordering::Relaxed);
        }
    }

    /// Records `event` if any of them is on.
    pub fn emit(self, event: ManagedEvent<'_>) {
        if self.is_on() {
            emit(event);
        }
    }
}

impl BitOr for Events {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Records `event`. Takes no lock and allocates nothing, so the world may be stopped.
pub fn emit(event: ManagedEvent<'_>) {
    if let Some(guard) = guard() {
        guard.emit(&Event::Managed(event));
    }
}

/// As much of `text` as an event has room for.
pub fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(4096)]
}
