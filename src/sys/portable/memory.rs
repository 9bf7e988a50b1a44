//! Memory from the system's allocator, which goes past any that the program has installed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io;

pub(super) use crate::sys::mapping::{Bytes, Mapping};

/// A multiple of every page size.
pub(crate) const ANY_PAGE: usize = 64 << 10;
const ALIGNMENT: usize = 4096;

/// It is aligned by hand, since the allocator would then write the zeros, and so commit every page.
fn layout_for(size: usize) -> Option<Layout> {
    Layout::from_size_align(size.checked_add(ALIGNMENT)?, align_of::<*mut u8>()).ok()
}

pub(crate) fn map(size: usize) -> io::Result<*mut u8> {
    // SAFETY: the layout has a size.
    let block = layout_for(size).map(|layout| unsafe { System.alloc_zeroed(layout) });
    let block = block.filter(|block| !block.is_null()).ok_or(io::ErrorKind::OutOfMemory)?;
    // SAFETY: the block is aligned to a word, so at least one lies before the next multiple, and `size` bytes after it.
    unsafe {
        let base = block.add(ALIGNMENT - block.addr() % ALIGNMENT);
        base.cast::<*mut u8>().sub(1).write(block);
        Ok(base)
    }
}

/// # Safety
/// The two are those of one call of [`map`], and nothing refers into the memory.
pub(crate) unsafe fn unmap(base: *mut u8, size: usize) {
    // SAFETY: `map` has left the block's own address there.
    layout_for(size)
        .inspect(|&layout| unsafe { System.dealloc(base.cast::<*mut u8>().sub(1).read(), layout) });
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every view of the mapping borrows from its owner.
        unsafe { unmap(self.base, self.len) };
    }
}

impl Mapping {
    pub(crate) fn private(len: usize) -> io::Result<Self> {
        Ok(Self { base: map(len)?, len })
    }

    /// Slow paths stay on the program's stack.
    pub(crate) fn stack(_len: usize) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Only attaching needs it.
    ///
    /// # Safety
    /// As on Linux.
    pub(crate) unsafe fn replace(self, _old: Bytes) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Pages are kept, for the next thread.
///
/// # Safety
/// As on Linux.
pub(crate) unsafe fn discard(_bytes: Bytes, _is_shared: bool) -> bool {
    false
}
