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
