//! Memory for stubs, and writing to code.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use crate::native::low_level::pages::READ_WRITE;

pub(super) const PAGE: usize = 4096;
/// How far a jump of 32 bits reaches, with a little to spare.
const REACH: usize = (1 << 31) - (1 << 20);
/// Below it, a mapping would let a program's use of a null pointer go unnoticed.
const LOWEST: usize = 1 << 30;
const SEARCH_STEP: usize = 4 << 20;

/// Addresses that are unmapped when this is dropped.
pub(super) struct Mapped(Range<usize>);

impl Mapped {
    fn new(hint: usize, size: usize, access: c_int, file: Option<&File>) -> io::Result<Self> {
        let (flags, file) = file.map_or((libc::MAP_ANONYMOUS, -1), |file| (0, file.as_raw_fd()));
        // SAFETY: without `MAP_FIXED`, a new mapping disturbs nothing.
        match unsafe { libc::mmap(hint as _, size, access, libc::MAP_PRIVATE | flags, file, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self(start as usize..start as usize + size)),
        }
    }

    pub(super) fn of_file(file: &File) -> io::Result<Self> {
        Self::new(0, file.metadata()?.len() as usize, libc::PROT_READ, Some(file))
    }

    /// Fresh memory, all of which is within a jump of all of `image`.
    pub(super) fn near(image: Range<usize>, size: usize) -> io::Result<Self> {
        let size = size.next_multiple_of(PAGE);
        let reach = image.end.saturating_sub(REACH).max(LOWEST)..(image.start + REACH) / PAGE * PAGE;
        // Above an executable is its heap, so that side comes last, and from the far end.
        let below =
            (reach.start..=(image.start / PAGE * PAGE).saturating_sub(size)).rev().step_by(SEARCH_STEP);
        let above = (image.end..=reach.end.saturating_sub(size)).rev().step_by(SEARCH_STEP);
        for hint in below.chain(above) {
            let mapped = Self::new(hint, size, READ_WRITE, None)?;
            if reach.start <= mapped.0.start && mapped.0.end <= reach.end {
                return Ok(mapped);
            }
        }
        Err(io::Error::other("no addresses near it are free"))
    }

    pub(super) fn start(&self) -> usize {
        self.0.start
    }

    pub(super) fn bytes(&self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.0.start as *mut u8, self.0.len())
    }

    /// Keeps what lies before `end` for ever, and gives back the rest.
    pub(super) fn keep_until(mut self, end: usize) {
        self.0.start = end.next_multiple_of(PAGE).min(self.0.end);
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            // SAFETY: the addresses are this value's, and nothing refers to them any more.
            unsafe { libc::munmap(self.0.start as _, self.0.len()) };
        }
    }
}

/// Takes the faults of writing to these pages in one go, where the kernel can.
pub(super) fn prepare_to_write(addresses: &Range<usize>) {
    const MADV_POPULATE_WRITE: c_int = 23;
    let start = addresses.start / PAGE * PAGE;
    // SAFETY: the advice changes no content.
    unsafe { libc::madvise(start as _, addresses.end - start, MADV_POPULATE_WRITE) };
}

/// Copies `bytes` without a call, since the function that would do it may be the one being written.
///
/// # Safety
/// The place is writable, and no other thread uses it.
pub(super) unsafe fn write_code(address: usize, bytes: &[u8]) {
    // SAFETY: the caller's promise.
    unsafe {
        std::arch::asm!(
            "jrcxz 3f",
            "2:",
            "mov al, [rsi + rcx - 1]",
            "mov [rdi + rcx - 1], al",
            "dec rcx",
            "jnz 2b",
            "3:",
            in("rdi") address, in("rsi") bytes.as_ptr(), inout("rcx") bytes.len() => _, out("al") _,
            options(nostack),
        );
    }
}
