//! The library's own memory, which comes from glibc by a name that no hook replaces.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;

/// What `malloc` always gives.
const NATURAL_ALIGNMENT: usize = 16;

unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut c_void;
    fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    fn __libc_memalign(alignment: usize, size: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

struct OwnHeap;

#[cfg_attr(not(test), global_allocator)]
static OWN_HEAP: OwnHeap = OwnHeap;

/// An allocator that stands in for glibc's may align a small block only to its size.
fn is_natural(alignment: usize, size: usize) -> bool {
    alignment <= NATURAL_ALIGNMENT && alignment <= size
}

// SAFETY: each method hands its request to the C allocator, in a form that honours the alignment.
unsafe impl GlobalAlloc for OwnHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (alignment, size) = (layout.align(), layout.size());
        // SAFETY: neither has preconditions but a power of two.
        unsafe {
            if is_natural(alignment, size) { __libc_malloc(size) } else { __libc_memalign(alignment, size) }
        }
        .cast()
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those of `alloc`, and a block has `size` bytes.
        unsafe {
            if is_natural(layout.align(), layout.size()) {
                return __libc_calloc(1, layout.size()).cast();
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the block is from this allocator.
        unsafe { __libc_free(block.cast()) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block is from this allocator, and the caller vouches for the new layout.
        unsafe {
            if is_natural(layout.align(), size) {
                return __libc_realloc(block.cast(), size).cast();
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
