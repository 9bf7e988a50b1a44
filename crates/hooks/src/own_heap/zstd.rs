//! Gives zstd the library's own heap. The linker sends the calls that make a context here.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr;

/// Room for a block's size before it, and the alignment that `malloc` would give.
const HEADER: usize = 16;

/// zstd's `ZSTD_customMem`.
#[repr(C)]
struct Allocator {
    allocate: extern "C" fn(*mut c_void, usize) -> *mut u8,
    free: unsafe extern "C" fn(*mut c_void, *mut u8),
    state: *mut c_void,
}

const OWN: Allocator = Allocator { allocate, free, state: ptr::null_mut() };

unsafe extern "C" {
    safe fn ZSTD_createCCtx_advanced(allocator: Allocator) -> *mut c_void;
    safe fn ZSTD_createDCtx_advanced(allocator: Allocator) -> *mut c_void;
}

extern "C" fn allocate(_: *mut c_void, size: usize) -> *mut u8 {
    let Ok(layout) = Layout::from_size_align(size.saturating_add(HEADER), HEADER) else {
        return ptr::null_mut();
    };
    // SAFETY: the layout is not empty, and the header has the room and the alignment for a size.
    unsafe {
        let header = alloc::alloc(layout);
        if header.is_null() {
            return header;
        }
        header.cast::<usize>().write(layout.size());
        header.add(HEADER)
    }
}

unsafe extern "C" fn free(_: *mut c_void, block: *mut u8) {
    if !block.is_null() {
        // SAFETY: zstd gives back a block from `allocate`, which put the layout's size before it.
        unsafe {
            let header = block.sub(HEADER);
            alloc::dealloc(header, Layout::from_size_align_unchecked(header.cast::<usize>().read(), HEADER));
        }
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __wrap_ZSTD_createCCtx() -> *mut c_void {
    ZSTD_createCCtx_advanced(OWN)
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __wrap_ZSTD_createDCtx() -> *mut c_void {
    ZSTD_createDCtx_advanced(OWN)
}
