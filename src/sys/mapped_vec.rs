//! A vector for hooks, which may run inside `malloc` or a signal handler.

use std::mem::offset_of;
use std::ops::{Deref, DerefMut};
use std::ptr;

use super::{KeepErrno, map, unmap};

/// A vector that never calls `malloc`. All zeros is an empty one. It has no destructor, so that it
/// can live in thread-local storage: call [`free`](Self::free).
#[derive(Debug)]
pub struct MappedVec<T> {
    items: *mut T,
    len: usize,
    capacity: usize,
}

impl<T: Copy> Default for MappedVec<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Copy> MappedVec<T> {
    /// Where these fields are, for assembly that pushes and pops.
    pub(crate) const ITEMS_LEN_CAPACITY: [usize; 3] =
        [offset_of!(Self, items), offset_of!(Self, len), offset_of!(Self, capacity)];
    const FIRST_BYTES: usize = 16 << 10;
    const MAX_BYTES: usize = 128 << 20;

    /// An empty one, with no memory.
    pub const fn new() -> Self {
        Self { items: ptr::null_mut(), len: 0, capacity: 0 }
    }

    /// Appends `item`. False if that would pass 128 MiB, or the system has no memory.
    #[inline(always)]
    pub fn push(&mut self, item: T) -> bool {
        if self.is_full() && !self.grow() {
            return false;
        }
        // SAFETY: the index is below the capacity.
        unsafe { self.items.add(self.len).write(item) };
        self.len += 1;
        true
    }

    /// Whether the next push needs more memory.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len == self.capacity
    }

    /// Takes the last item off.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the item was written by `push`.
        Some(unsafe { self.items.add(self.len).read() })
    }

    /// Keeps at most the first `len` items.
    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Keeps no items.
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Empties it and returns its memory.
    pub fn free(&mut self) {
        if self.capacity != 0 {
            // SAFETY: this is the mapping that `grow` made, and `&mut self` excludes every borrow.
            unsafe { unmap(self.items.cast(), self.capacity * size_of::<T>()) };
        }
        *self = Self::new();
    }

    /// Where the next item would go.
    pub fn spare_address(&self) -> usize {
        self.items.wrapping_add(self.len).expose_provenance()
    }

    /// Doubles the room. False where `push` would be.
    #[cold]
    pub fn grow(&mut self) -> bool {
        const { assert!(size_of::<T>() != 0 && align_of::<T>() <= 4096) };
        let _errno = KeepErrno::new();
        let capacity = (self.capacity * 2).max(Self::FIRST_BYTES.div_ceil(size_of::<T>()));
        let bytes = capacity * size_of::<T>();
        let Some(Ok(items)) = (bytes <= Self::MAX_BYTES).then(|| map(bytes)) else {
            return false;
        };
        let len = self.len;
        // SAFETY: the new mapping is larger than the items, and apart from them.
        unsafe { ptr::copy_nonoverlapping(self.as_ptr(), items.cast(), len) };
        self.free();
        *self = Self { items: items.cast(), len, capacity };
        true
    }
}

impl<T> Deref for MappedVec<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items were written by `push`.
        if self.len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.items, self.len) } }
    }
}

impl<T> DerefMut for MappedVec<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and the borrow is unique.
        if self.len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.items, self.len) } }
    }
}
