//! Memory straight from the kernel, which is safe to ask for inside `malloc` or a signal handler.

use std::ops::{Deref, DerefMut, Range};
use std::{io, ptr};

use super::signals::with_signals_blocked;
use super::thread::KeepErrno;

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn map(size: usize, protection: i32) -> io::Result<*mut u8> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping disturbs nothing.
    match unsafe { libc::mmap(ptr::null_mut(), size, protection, flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        base => Ok(base.cast()),
    }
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

/// How much address space can be taken without crowding the program.
pub(crate) fn address_space_allowance() -> usize {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    let is_all_charged =
        std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"));
    (limit.rlim_cur as usize / 16).min(if is_all_charged { 512 << 20 } else { usize::MAX })
}

/// A range of address space.
#[derive(Debug)]
pub(crate) struct Mapping {
    base: *mut u8,
    len: usize,
    /// Its System V id, if it is shared.
    id: Option<i32>,
}

// SAFETY: it is an address range that belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: its methods are system calls, which the kernel serializes.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Inaccessible until `open`.
    pub(crate) fn private(len: usize) -> io::Result<Self> {
        let mapping = Self { base: map(len, libc::PROT_NONE)?, len, id: None };
        mapping.advise(0..len, libc::MADV_DONTDUMP);
        // A huge page would make each thread's first event cost 2 MiB.
        mapping.advise(0..len, libc::MADV_NOHUGEPAGE);
        Ok(mapping)
    }

    /// The same, but another process of this user can attach it. System V memory needs no
    /// descriptor, no room in `/dev/shm` and no file size limit, and goes with its last user.
    pub(crate) fn shared(len: usize) -> io::Result<Self> {
        with_signals_blocked(|| {
            // SAFETY: creating a segment disturbs nothing.
            let id = unsafe {
                libc::shmget(libc::IPC_PRIVATE, len, libc::IPC_CREAT | libc::SHM_NORESERVE | 0o600)
            };
            if id < 0 {
                return Err(io::Error::last_os_error());
            }
            let mapping = Self::attach(id);
            // SAFETY: the segment is ours. Linux lets others attach it while we still do.
            unsafe { libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()) };
            let mapping = mapping?;
            // SAFETY: the range is this mapping, and nothing refers into it yet.
            unsafe { libc::mprotect(mapping.base.cast(), len, libc::PROT_NONE) };
            Ok(mapping)
        })
    }

    /// A shared mapping, all of it accessible.
    pub(crate) fn attach(id: i32) -> io::Result<Self> {
        let len = Self::status(id)?.shm_segsz;
        // SAFETY: the kernel picks a free address.
        let base = unsafe { libc::shmat(id, ptr::null(), 0) };
        if base as isize == -1 {
            return Err(io::Error::last_os_error());
        }
        let mapping = Self { base: base.cast(), len, id: Some(id) };
        mapping.advise(0..len, libc::MADV_DONTDUMP);
        Ok(mapping)
    }

    fn status(id: i32) -> io::Result<libc::shmid_ds> {
        // SAFETY: the struct is plain integers.
        let mut status: libc::shmid_ds = unsafe { std::mem::zeroed() };
        // SAFETY: `status` is a valid place for the result.
        if unsafe { libc::shmctl(id, libc::IPC_STAT, &mut status) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(status)
    }

    pub(crate) fn base(&self) -> *mut u8 {
        self.base
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn id(&self) -> Option<i32> {
        self.id
    }

    /// How many processes have a shared mapping attached, this one included.
    pub(crate) fn users(&self) -> u64 {
        self.id.and_then(|id| Self::status(id).ok()).map_or(u64::MAX, |status| status.shm_nattch as _)
    }

    /// Makes the pages that hold `range` accessible.
    pub(crate) fn open(&self, range: Range<usize>) -> bool {
        let start = range.start & !(page_size() - 1);
        // SAFETY: the pages are in this mapping, and granting access breaks no reference.
        range.end <= self.len
            && unsafe { libc::mprotect(self.base.wrapping_add(start).cast(), range.end - start, READ_WRITE) }
                == 0
    }

    /// Frees the pages that lie wholly in `range`; they read as zeros afterwards.
    pub(crate) fn discard(&self, range: Range<usize>) {
        let page = page_size();
        let advice = if self.id.is_some() { libc::MADV_REMOVE } else { libc::MADV_DONTNEED };
        self.advise(range.start.next_multiple_of(page)..range.end & !(page - 1), advice);
    }

    fn advise(&self, range: Range<usize>, advice: i32) {
        if !range.is_empty() && range.end <= self.len {
            // SAFETY: the pages are in this mapping, which is only ever viewed as atomics.
            unsafe { libc::madvise(self.base.wrapping_add(range.start).cast(), range.len(), advice) };
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: every view of the mapping borrows from it. This detaches a shared one too.
        unsafe { libc::munmap(self.base.cast(), self.len) };
    }
}

/// A vector that never calls `malloc`. All zeros is an empty one. It has no destructor, so that it
/// can live in thread-local storage: call [`free`](Self::free).
#[derive(Debug)]
pub struct MappedVec<T> {
    items: *mut T,
    len: usize,
    capacity: usize,
}

impl<T: Copy> Default for MappedVec<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Copy> MappedVec<T> {
    const FIRST_BYTES: usize = 16 << 10;
    const MAX_BYTES: usize = 128 << 20;

    /// An empty one, with no memory.
    pub const fn new() -> Self {
        Self { items: ptr::null_mut(), len: 0, capacity: 0 }
    }

    /// Appends `item`. False if that would pass 128 MiB, or the system has no memory.
    #[inline(always)]
    pub fn push(&mut self, item: T) -> bool {
        if self.is_full() && !self.grow() {
            return false;
        }
        // SAFETY: the index is below the capacity.
        unsafe { self.items.add(self.len).write(item) };
        self.len += 1;
        true
    }

    /// Whether the next push needs more memory.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.len == self.capacity
    }

    /// Takes the last item off.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        // SAFETY: the item was written by `push`.
        Some(unsafe { self.items.add(self.len).read() })
    }

    /// Keeps at most the first `len` items.
    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Keeps no items.
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Empties it and returns its memory.
    pub fn free(&mut self) {
        if self.capacity != 0 {
            // SAFETY: this is the mapping that `grow` made, and `&mut self` excludes every borrow.
            unsafe { libc::munmap(self.items.cast(), self.capacity * size_of::<T>()) };
        }
        *self = Self::new();
    }

    #[cold]
    fn grow(&mut self) -> bool {
        const { assert!(size_of::<T>() != 0 && align_of::<T>() <= 4096) };
        let _errno = KeepErrno::new();
        let capacity = (self.capacity * 2).max(Self::FIRST_BYTES.div_ceil(size_of::<T>()));
        let bytes = capacity * size_of::<T>();
        let Some(Ok(items)) = (bytes <= Self::MAX_BYTES).then(|| map(bytes, READ_WRITE)) else {
            return false;
        };
        let len = self.len;
        // SAFETY: the new mapping is larger than the items, and apart from them.
        unsafe { ptr::copy_nonoverlapping(self.as_ptr(), items.cast(), len) };
        self.free();
        *self = Self { items: items.cast(), len, capacity };
        true
    }
}

impl<T> Deref for MappedVec<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items were written by `push`.
        if self.len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.items, self.len) } }
    }
}

impl<T> DerefMut for MappedVec<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and the borrow is unique.
        if self.len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(self.items, self.len) } }
    }
}
