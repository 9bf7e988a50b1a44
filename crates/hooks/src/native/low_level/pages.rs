//! The right to write to pages of the program's.

use std::ffi::c_int;
use std::io;
use std::ops::Range;

pub(super) const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

/// On Arm it depends on the kernel.
pub(super) fn page_bytes() -> usize {
    // SAFETY: it only reads the auxiliary vector, in which that entry always is.
    if cfg!(target_arch = "x86_64") { 4096 } else { unsafe { libc::getauxval(libc::AT_PAGESZ) as usize } }
}

/// Sets the access to the pages that `addresses` touch.
///
/// # Safety
/// Nothing needs a right to them that `access` lacks.
pub(super) unsafe fn protect(addresses: &Range<usize>, access: c_int) -> io::Result<()> {
    let start = addresses.start / page_bytes() * page_bytes();
    // SAFETY: the caller's promise.
    match unsafe { libc::mprotect(start as _, addresses.end - start, access) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Pages that can be written to until this is dropped. Code among them can still run.
pub(super) struct Writable(Range<usize>, c_int);

impl Writable {
    /// # Safety
    /// `access` is what the pages have now.
    pub(super) unsafe fn new(addresses: Range<usize>, access: c_int) -> io::Result<Self> {
        // SAFETY: it only adds rights.
        unsafe { protect(&addresses, access | READ_WRITE) }.map(|()| Self(addresses, access))
    }
}

impl Drop for Writable {
    fn drop(&mut self) {
        // SAFETY: the pages get back the rights that they had.
        _ = unsafe { protect(&self.0, self.1) };
    }
}
