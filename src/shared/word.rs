//! What the words in a ring mean. The top three bits of an item's first word say what it is:
//!
//! | Bits | Item | Rest of the word | Further words |
//! |---|---|---|---|
//! | `00x` | timed return | the clock | |
//! | `010` | untimed enter | key | |
//! | `011` | untimed leave, or padding | how it left | |
//! | `100` | timed enter | key | the clock |
//! | `101` | timed leave | how it left | the clock |
//! | `110` | event | kind, length, flags | the clock, a class key if flagged, fields |
//! | `111` | control | kind, length | fields |
//!
//! The commonest item is a bare clock reading, so that it takes no instruction to build.

use std::hash::Hasher;

use ringtrace_trace::{Exit, MethodId};

pub(crate) const TAG_SHIFT: u32 = 61;
pub(crate) const UNTIMED_ENTER: u64 = 0b010 << TAG_SHIFT;
pub(crate) const UNTIMED_LEAVE: u64 = 0b011 << TAG_SHIFT;
pub(crate) const TIMED_ENTER: u64 = 0b100 << TAG_SHIFT;
pub(crate) const TIMED_LEAVE: u64 = 0b101 << TAG_SHIFT;
pub(crate) const EVENT: u64 = 0b110 << TAG_SHIFT;
pub(crate) const CONTROL: u64 = 0b111 << TAG_SHIFT;
pub(crate) const TAG: u64 = 0b111 << TAG_SHIFT;
pub(crate) const PADDING: u64 = UNTIMED_LEAVE | 1 << 8;

/// On an enter: the call began earlier.
pub(crate) const RESUMED: u64 = 1 << 60;
/// In a key: it is a method id, not an address.
const DIRECT: u64 = 1 << 59;
const KEY: u64 = RESUMED - 1;

/// On an event: its stack is the one that `STACK` items have built.
pub(crate) const HAS_STACK: u64 = 1 << 32;
/// On an event: its class is given by a key.
pub(crate) const HAS_CLASS_KEY: u64 = 1 << 33;

/// Control: how many frames of the ring's stack stay, then frames to put on them.
pub(crate) const STACK: u8 = 1;
/// Control: the ring's total of dropped events, then how many open calls ended among them.
pub(crate) const GAP: u8 = 2;
/// Control, in a borrowed ring: the id and system id of a thread that may have no ring of its own.
pub(crate) const THREAD: u8 = 3;

/// The first word of an event or control item that has `length` more.
#[inline(always)]
pub(crate) const fn header(tag: u64, kind: u8, length: usize) -> u64 {
    tag | (length as u64) << 8 | kind as u64
}

#[inline(always)]
pub(crate) fn length(header: u64) -> usize {
    (header >> 8) as u16 as usize
}

#[inline(always)]
pub(crate) fn exit(word: u64) -> Exit {
    Exit::from_bits(word as u32)
}

/// What a hook knows a method by, with no lookup.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Key(pub(crate) u64);

impl Key {
    /// Native code, or whatever was given to `intern_method`.
    #[inline(always)]
    pub const fn address(address: usize) -> Self {
        Self(address as u64 & (DIRECT - 1))
    }

    /// A method that is already defined.
    #[inline(always)]
    pub const fn method(method: MethodId) -> Self {
        Self(DIRECT | method.0 as u64)
    }

    /// The address, if it is one.
    #[inline(always)]
    pub const fn as_address(self) -> Option<usize> {
        if self.0 & DIRECT == 0 { Some(self.0 as usize) } else { None }
    }

    /// The method, if it is one.
    #[inline(always)]
    pub const fn as_method(self) -> Option<MethodId> {
        if self.0 & DIRECT == 0 { None } else { Some(MethodId(self.0 as u32)) }
    }

    #[inline(always)]
    pub(crate) const fn of_word(word: u64) -> Self {
        Self(word & KEY)
    }
}

/// Multiplying by it spreads near keys far apart.
pub(crate) const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// Hashes one word. The keys are the program's own addresses, so there is no attacker to resist.
#[derive(Default)]
pub(crate) struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u32(&mut self, word: u32) {
        self.write_u64(word.into());
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * u128::from(SPREAD);
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
