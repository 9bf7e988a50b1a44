//! The allocator that serves `dlsym` while the real one is being looked up. It never reuses memory.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const CAPACITY: usize = 256 << 10;
const PAGE: usize = 4096;
/// Room for a block's size, and the least alignment.
const HEADER: usize = 16;

static mut MEMORY: [u8; CAPACITY] = [0; CAPACITY];
/// Relaxed: it hands out zeros that nobody has written.
static USED: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
fn start() -> *mut u8 {
    (&raw mut MEMORY).cast()
}

#[inline(always)]
pub(super) fn owns(block: *mut c_void) -> bool {
    block.addr().wrapping_sub(start().addr()) < CAPACITY
}

/// Copies as much of an owned block as fits.
///
/// # Safety
/// `old` came from here, and `new` has room for `size` bytes.
pub(super) unsafe fn copy(old: *mut c_void, new: *mut c_void, size: usize) {
    // SAFETY: `memalign` put the size before the block.
    unsafe { ptr::copy_nonoverlapping(old, new, size.min(old.cast::<usize>().sub(1).read())) };
}

pub(super) extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    let offset = |used: usize| {
        Some(
            (start().addr() + used + HEADER).checked_next_multiple_of(alignment.max(HEADER))?
                - start().addr(),
        )
    };
    let claim = |used| offset(used)?.checked_add(size).filter(|&end| end < CAPACITY);
    let Some(offset) = USED.fetch_update(Relaxed, Relaxed, claim).ok().and_then(offset) else {
        return ptr::null_mut();
    };
    // SAFETY: the block and the header before it lie in the part that was just claimed.
    unsafe {
        let block = start().add(offset);
        block.cast::<usize>().sub(1).write(size);
        block.cast()
    }
}

pub(super) extern "C" fn malloc(size: usize) -> *mut c_void {
    memalign(HEADER, size)
}

pub(super) extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    malloc(count.saturating_mul(size))
}

pub(super) extern "C" fn valloc(size: usize) -> *mut c_void {
    memalign(PAGE, size.checked_next_multiple_of(PAGE).unwrap_or(usize::MAX))
}

/// Owned blocks are moved before this is reached, and no other block exists yet.
pub(super) extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() { malloc(size) } else { ptr::null_mut() }
}

pub(super) extern "C" fn free(_: *mut c_void) {}

pub(super) unsafe extern "C" fn posix_memalign(
    out: *mut *mut c_void,
    alignment: usize,
    size: usize,
) -> c_int {
    let block = memalign(alignment, size);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller gives a place for the result.
    unsafe { out.write(block) };
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_zeroed_and_apart() {
        let blocks = [
            (malloc(1), 16, 1),
            (memalign(256, 40), 256, 40),
            (calloc(3, 8), 16, 24),
            (valloc(1), PAGE, PAGE),
        ];
        for (block, alignment, size) in blocks {
            assert!(owns(block) && block.addr().is_multiple_of(alignment));
            // SAFETY: the block is ours, and has that size.
            let bytes = unsafe { std::slice::from_raw_parts_mut(block.cast::<u8>(), size) };
            assert!(bytes.iter().all(|&byte| byte == 0));
            bytes.fill(0xff);
        }
        assert!(!owns(ptr::null_mut()) && !owns(start().wrapping_add(CAPACITY).cast()));
    }

    #[test]
    fn a_request_that_cannot_be_met_fails_and_uses_nothing_up() {
        for block in [malloc(CAPACITY), malloc(usize::MAX), calloc(1 << 32, 1 << 32), valloc(usize::MAX)] {
            assert!(block.is_null());
        }
        let mut block = ptr::null_mut();
        // SAFETY: `block` is a place for the result.
        let mut ask = |size| unsafe { posix_memalign(&mut block, 64, size) };
        assert_eq!((ask(CAPACITY), ask(CAPACITY / 2)), (libc::ENOMEM, 0));
    }

    #[test]
    fn a_copy_stops_at_the_end_of_the_shorter_block() {
        let old = malloc(4);
        for (size, expected) in [(2, [7, 7, 1, 1, 1, 1]), (6, [7, 7, 7, 7, 1, 1])] {
            let mut new = [1u8; 6];
            // SAFETY: the old block has 4 bytes, and the new one at least `size`.
            unsafe {
                old.write_bytes(7, 4);
                copy(old, new.as_mut_ptr().cast(), size);
            }
            assert_eq!(new, expected);
        }
    }
}
