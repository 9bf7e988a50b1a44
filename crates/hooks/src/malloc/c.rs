//! The C functions. Each keeps the contract of the one that it hides.
//!
//! None may be inlined: where the library was loaded by `dlopen`, its own calls must reach the
//! program's allocator rather than these.

use std::ffi::c_int;
use std::ptr;

use super::next::{self, Block};
use super::{allocate, bootstrap, deallocate, reallocate};

macro_rules! allocators {
    ($($name:ident($($argument:ident),*) gives $size:expr;)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[inline(never)]
        unsafe extern "C" fn $name($($argument: usize),*) -> Block {
            // SAFETY: the caller's promise is the same.
            allocate($size, || unsafe { next::$name($($argument),*) })
        }
    )*};
}

allocators! {
    malloc(size) gives size;
    calloc(count, size) gives count.wrapping_mul(size);
    memalign(alignment, size) gives size;
    aligned_alloc(alignment, size) gives size;
    valloc(size) gives size;
    pvalloc(size) gives size;
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[inline(never)]
unsafe extern "C" fn posix_memalign(out: *mut Block, alignment: usize, size: usize) -> c_int {
    let mut error = 0;
    // SAFETY: the caller's promise is the same, and on success the result has been written.
    allocate(size, || unsafe {
        error = next::posix_memalign(out, alignment, size);
        if error == 0 { out.read() } else { ptr::null_mut() }
    });
    error
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[inline(never)]
unsafe extern "C" fn free(block: Block) {
    // SAFETY: the caller's promise is the same.
    unsafe { release(block) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn free_sized(block: Block, _size: usize) {
    // SAFETY: the caller promises more than `free` needs.
    unsafe { libc::free(block) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn free_aligned_sized(block: Block, _alignment: usize, _size: usize) {
    // SAFETY: the caller promises more than `free` needs.
    unsafe { libc::free(block) }
}

/// # Safety
/// As for `free`.
#[inline(always)]
pub(super) unsafe fn release(block: Block) {
    if block.is_null() || bootstrap::owns(block) {
        return;
    }
    // SAFETY: the block is the next allocator's.
    deallocate(block.addr(), || unsafe { next::free(block) });
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[inline(never)]
unsafe extern "C" fn realloc(old: Block, size: usize) -> Block {
    if bootstrap::owns(old) {
        // SAFETY: the old block is the early allocator's, and the new one has room.
        unsafe {
            let new = allocate(size, || next::malloc(size));
            if !new.is_null() {
                bootstrap::copy(old, new, size);
            }
            return new;
        }
    }
    // SAFETY: the caller's promise is the same.
    reallocate(old.addr(), size, || unsafe { next::realloc(old, size) })
}

/// Not passed on: glibc's calls `realloc`, and mimalloc's does not.
#[cfg_attr(not(test), unsafe(no_mangle))]
#[inline(never)]
unsafe extern "C" fn reallocarray(old: Block, count: usize, size: usize) -> Block {
    // SAFETY: the caller's promise is that of `realloc`, and `errno` is this thread's.
    unsafe {
        let Some(size) = count.checked_mul(size) else {
            *libc::__errno_location() = libc::ENOMEM;
            return ptr::null_mut();
        };
        libc::realloc(old, size)
    }
}
