//! Memory straight from the kernel, which is safe to ask for inside `malloc` or a signal handler.

use std::{io, ptr};

use super::thread::KeepErrno;
pub(super) use crate::sys::mapping::{Bytes, Mapping};

pub(super) const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
/// A multiple of every page size.
pub(crate) const ANY_PAGE: usize = 64 << 10;

/// The address that `mmap` or the like gave, or its error.
pub(super) fn checked(base: *mut libc::c_void) -> io::Result<*mut u8> {
    if base == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(base.cast()) }
}

pub(crate) fn map(size: usize) -> io::Result<*mut u8> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping disturbs nothing.
    checked(unsafe { libc::mmap(ptr::null_mut(), size, READ_WRITE, flags, -1, 0) })
}

/// # Safety
/// The range is one that was mapped, and nothing refers into it.
pub(crate) unsafe fn unmap(base: *mut u8, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(base.cast(), size) };
}

/// Whether the word at `address` can be read now. The kernel copies a signal mask in before it looks at
/// what to do with it, so an invalid request fails with `EFAULT` for a bad address and `EINVAL` for a good one.
#[cold]
pub(crate) fn is_readable(address: usize) -> bool {
    let _errno = KeepErrno::new();
    // SAFETY: the request is invalid, so it changes nothing.
    let failed = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1isize, address, 0usize, 8usize) } == -1;
    failed && io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every view of the mapping borrows from its owner. This detaches a segment too.
        unsafe { unmap(self.base, self.len) };
    }
}

impl Mapping {
    /// Zeroed memory of this process's own, which a core dump leaves out.
    pub(crate) fn private(len: usize) -> io::Result<Self> {
        let mapping = Self { base: map(len)?, len };
        if len > ANY_PAGE * 4 {
            mapping.advise(libc::MADV_DONTDUMP);
            // A huge page would make a little use cost 2 MiB.
            mapping.advise(libc::MADV_NOHUGEPAGE);
        }
        Ok(mapping)
    }

    /// A stack, above a guard that turns an overflow into a fault.
    pub(crate) fn stack(len: usize) -> io::Result<Self> {
        let mapping = Self { base: map(len)?, len };
        // SAFETY: the page is the first of this mapping, and nothing refers into it yet.
        unsafe { libc::mprotect(mapping.base.cast(), 1, libc::PROT_NONE) };
        Ok(mapping)
    }

    pub(super) fn advise(&self, advice: i32) {
        // SAFETY: the pages are this mapping's, and no advice that is given changes their content.
        unsafe { libc::madvise(self.base.cast(), self.len, advice) };
    }

    /// Puts these pages in the place of `old`, in one step: no thread ever finds that unmapped.
    ///
    /// # Safety
    /// `old` is a whole mapping, which is only viewed as atomics.
    pub(crate) unsafe fn replace(self, old: Bytes) -> io::Result<()> {
        if old.len() != self.len {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: the caller's promise. Nothing refers to this mapping, since it is given by value.
        checked(unsafe { libc::mremap(self.base.cast(), self.len, self.len, flags, old.cast::<u8>()) })?;
        std::mem::forget(self);
        Ok(())
    }
}

/// Frees the pages of `bytes`, which read as zeros afterwards.
///
/// # Safety
/// They are mapped, and are only ever viewed as atomics.
pub(crate) unsafe fn discard(bytes: Bytes, is_shared: bool) -> bool {
    let advice = if is_shared { libc::MADV_REMOVE } else { libc::MADV_DONTNEED };
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(bytes.cast(), bytes.len(), advice) == 0 }
}
