//! Mapped memory, and a place for some that is mapped at its first use.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{io, ptr};

/// Mapped memory, before it is given a type.
pub(crate) type Bytes = *mut [u8];

/// A range of address space, which is unmapped when this is dropped. Each back end adds the ways to make and drop one.
#[derive(Debug)]
pub(crate) struct Mapping {
    pub(super) base: *mut u8,
    pub(super) len: usize,
}

// SAFETY: it is an address range that belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: its methods only give that range, or are system calls, which the kernel serializes.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(crate) fn bytes(&self) -> Bytes {
        ptr::slice_from_raw_parts_mut(self.base, self.len)
    }

    /// The mapping as one word: its address, plus the logarithm of its length, which is a power of two.
    pub(crate) fn into_word(self) -> usize {
        debug_assert!(self.len.is_power_of_two());
        let this = std::mem::ManuallyDrop::new(self);
        this.base.expose_provenance() | this.len.ilog2() as usize
    }

    /// # Safety
    /// The word is from [`into_word`](Self::into_word), and is not used again.
    pub(crate) unsafe fn from_word(word: usize) -> Self {
        let bytes = bytes_of_word(word);
        Self { base: bytes.cast(), len: bytes.len() }
    }
}

fn bytes_of_word(word: usize) -> Bytes {
    ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(word & !63), 1 << (word & 63))
}

/// A place for a mapping that is made at first use, by any thread or signal handler. All zeros is an
/// empty one. The word's release pairs with each acquire of it. The kernel has made the address valid for
/// every thread anyway, but ThreadSanitizer takes mapping for a write.
#[derive(Debug, Default)]
#[repr(transparent)]
pub(crate) struct MappingCell(AtomicUsize);

impl MappingCell {
    pub(crate) const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub(crate) fn get(&self) -> Option<Bytes> {
        Some(self.0.load(Acquire)).filter(|&word| word != 0).map(bytes_of_word)
    }

    /// If two threads both map, the mapping of one is undone.
    pub(crate) fn get_or_map(&self, map: impl FnOnce() -> io::Result<Mapping>) -> io::Result<Bytes> {
        if let Some(bytes) = self.get() {
            return Ok(bytes);
        }
        let new = map()?.into_word();
        let kept = self.0.compare_exchange(0, new, Release, Acquire).err().inspect(|_| {
            // SAFETY: the word was not stored.
            drop(unsafe { Mapping::from_word(new) });
        });
        Ok(bytes_of_word(kept.unwrap_or(new)))
    }

    /// Empties the cell.
    ///
    /// # Safety
    /// No view of the mapping is in use.
    pub(crate) unsafe fn take(&self) -> Option<Mapping> {
        // SAFETY: the cell had the only copy of the word.
        Some(self.0.swap(0, Acquire))
            .filter(|&word| word != 0)
            .map(|word| unsafe { Mapping::from_word(word) })
    }
}

impl Drop for MappingCell {
    fn drop(&mut self) {
        // SAFETY: every view borrows from the cell's owner.
        drop(unsafe { self.take() });
    }
}
