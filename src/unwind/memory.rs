//! Reads from a stack that cannot fault, even when unwind tables are wrong.
//!
//! The thread's stack bounds would not do: asking for them allocates and locks, and coroutines and
//! signal handlers run elsewhere. So the kernel is asked about each page, once.

const PAGE: usize = 4096;

/// Remembers up to `PAGES` readable pages.
pub(super) struct Memory<const PAGES: usize> {
    readable: [usize; PAGES],
}

impl<const PAGES: usize> Memory<PAGES> {
    pub const fn new() -> Self {
        Self { readable: [usize::MAX; PAGES] }
    }

    #[inline]
    pub fn read(&mut self, address: usize) -> Option<usize> {
        let page = address / PAGE;
        let known = &mut self.readable[page % PAGES];
        if !address.is_multiple_of(size_of::<usize>()) || (*known != page && !is_readable(address)) {
            return None;
        }
        *known = page;
        // SAFETY: the word is aligned, so it lies within the page, which is readable.
        Some(unsafe { load(address) })
    }
}

/// Reads a word that may belong to any frame, so that neither the compiler nor a sanitizer minds.
///
/// # Safety
/// The word must be readable.
#[inline(always)]
pub(super) unsafe fn load(address: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        let word;
        // SAFETY: the caller's promise.
        unsafe {
            std::arch::asm!(
                "mov {}, [{}]", lateout(reg) word, in(reg) address,
                options(nostack, readonly, preserves_flags),
            );
        }
        word
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller's promise.
    unsafe {
        (address as *const usize).read_volatile()
    }
}

/// The kernel copies a signal mask in before it looks at what to do with it, so an invalid request
/// fails with `EFAULT` for a bad address and `EINVAL` for a good one.
#[cold]
fn is_readable(address: usize) -> bool {
    // SAFETY: the request is invalid, so it changes nothing but `errno`, which is put back.
    unsafe {
        let errno = libc::__errno_location();
        let saved = *errno;
        let failed = libc::syscall(libc::SYS_rt_sigprocmask, -1isize, address, 0usize, 8usize) == -1;
        failed && std::mem::replace(&mut *errno, saved) == libc::EINVAL
    }
}
