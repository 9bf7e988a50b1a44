//! The mappings that the library's heaps are made of.
//!
//! In a program built with ThreadSanitizer, the sanitizer sees this library's `memcpy` but not its
//! atomics, and would report races on this memory. So it is told to leave the memory alone. That cannot
//! be undone, so the addresses are then never given back, or races of the program's could hide there.

use std::ptr;

use ringtrace::unstable::os::thread_sanitizer;

/// The alignment that every mapping has.
pub(super) const PAGE: usize = 4096;

pub(crate) fn has_thread_sanitizer() -> bool {
    thread_sanitizer().is_some()
}

/// Fresh pages of zeros, or null.
pub(crate) fn map(size: usize) -> *mut u8 {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new private mapping disturbs nothing.
    let pages = unsafe { libc::mmap(ptr::null_mut(), size, access, kind, -1, 0) };
    if pages == libc::MAP_FAILED {
        return ptr::null_mut();
    }
    if let Some(ignore_races) = thread_sanitizer() {
        // SAFETY: it takes a file, a line, a range and a description, and only notes them.
        unsafe { ignore_races(c"ringtrace".as_ptr(), 0, pages, size, c"the tracer's heap".as_ptr()) };
    }
    pages.cast()
}

/// Says whether the addresses were given back. The memory behind them is in any case.
///
/// # Safety
/// The pages are from [`map`], and nothing needs their contents.
pub(super) unsafe fn unmap(pages: *mut u8, size: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        if has_thread_sanitizer() {
            libc::madvise(pages.cast(), size, libc::MADV_DONTNEED);
            return false;
        }
        libc::munmap(pages.cast(), size) == 0
    }
}

/// Changes a mapping's size without copying, if that is allowed.
///
/// # Safety
/// The pages are a whole mapping from [`map`], which may move.
pub(super) unsafe fn remap(pages: *mut u8, old_size: usize, size: usize) -> Option<*mut u8> {
    // SAFETY: the caller's promise.
    let remap = || unsafe { libc::mremap(pages.cast(), old_size, size, libc::MREMAP_MAYMOVE) };
    thread_sanitizer().is_none().then(remap).filter(|&moved| moved != libc::MAP_FAILED).map(<*mut _>::cast)
}

/// Where dlmalloc gets its memory.
pub(super) struct Pages;

// SAFETY: `alloc` gives fresh zeros of the size asked for, and the rest report truly what they did.
// dlmalloc gives back only what it got here and no longer uses.
#[allow(clippy::not_unsafe_ptr_arg_deref, reason = "the trait's methods are not unsafe")]
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        (map(size), size, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, pages: *mut u8, old_size: usize, size: usize) -> bool {
        self.free(pages.wrapping_add(size), old_size - size)
    }

    fn free(&self, pages: *mut u8, size: usize) -> bool {
        // SAFETY: as above. If the addresses are to stay, so must dlmalloc's notes in them.
        thread_sanitizer().is_none() && unsafe { unmap(pages, size) }
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        PAGE
    }
}
