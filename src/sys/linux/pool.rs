//! The pool: one sparse piece of shared memory that `record` makes, and every process maps parts of.
//!
//! A process needs a descriptor only to map the first page. `mremap` can duplicate a shared mapping and
//! make it longer, so from that page it reaches any other, even in a forked child inside a sandbox.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::memory::{ANY_PAGE, Mapping, READ_WRITE, checked};

const FILE_BYTES: u64 = 1 << 42;
/// The least size of a pool. A System V segment has this size, since it is attached whole for a moment.
pub(super) const LEAST_BYTES: u64 = 128 << 20;
/// The most address space that is borrowed on the way to a far part.
const MAX_STEP: usize = 32 << 20;

/// This process's way into the pool.
#[derive(Debug)]
pub(crate) struct Pool {
    /// Its first page, inaccessible, so that its duplicates are too.
    anchor: Mapping,
    /// Relaxed: it changes only while nothing is mapped through the pool.
    size: AtomicU64,
    /// The segment to attach anew for each part, under an emulator that cannot duplicate a mapping.
    segment: Option<i32>,
}

/// What keeps the pool in being, in `record`.
#[derive(Debug)]
pub enum Backing {
    /// A file in memory, with no name.
    File(File),
    /// The id of a System V segment, for when a limit on the size of files, or an emulator, rules out such a file.
    Segment(i32),
}

fn status(result: i32) -> io::Result<i32> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Asks about, or takes, a lock on the whole file that lasts as long as its opening does.
fn lock_opening(file: &File, command: i32, kind: i32) -> io::Result<i32> {
    // SAFETY: the struct is plain integers.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind as _;
    // SAFETY: the descriptor is open, and `lock` is a valid request and place for the result.
    status(unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) }).map(|_| lock.l_type.into())
}

impl Pool {
    pub(crate) fn create() -> io::Result<(Self, Backing)> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is a valid place for the result.
        status(unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) })?;
        let in_segment = || {
            let (mapping, id) = create_segment()?;
            Ok((Self::from_segment(mapping, id)?.kept_from_forks(), Backing::Segment(id)))
        };
        if limit.rlim_cur < LEAST_BYTES {
            return in_segment();
        }
        let (size, flags) = (FILE_BYTES.min(limit.rlim_cur), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING);
        // SAFETY: the name is terminated, and the new descriptor has no other owner.
        let file = unsafe { File::from_raw_fd(status(libc::memfd_create(c"ringtrace".as_ptr(), flags))?) };
        file.set_len(size)?;
        // SAFETY: the descriptor is open. A file that shrank would make its users fault.
        status(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK) })?;
        let pool = Self::map_file(&file)?;
        if pool.can_duplicate() { Ok((pool.kept_from_forks(), Backing::File(file))) } else { in_segment() }
    }

    fn can_duplicate(&self) -> bool {
        self.anchor.duplicate(ANY_PAGE).is_ok()
    }

    /// A fork of `record` itself must not pass for a process of the tree.
    fn kept_from_forks(self) -> Self {
        self.anchor.advise(libc::MADV_DONTFORK);
        self
    }

    /// Joins through an opening of the file that is this process's own.
    pub(crate) fn open(file: &File) -> io::Result<Self> {
        // The mappings keep the opening, and so the lock, until this process and all its forks are gone.
        // Where there are no such locks, `record` goes by the processes that it knows.
        let _ = lock_opening(file, libc::F_OFD_SETLK, libc::F_RDLCK);
        Self::map_file(file)
    }

    fn map_file(file: &File) -> io::Result<Self> {
        let (len, descriptor) = (ANY_PAGE, file.as_raw_fd());
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let base =
            unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_NONE, libc::MAP_SHARED, descriptor, 0) };
        Self::from_mapping(Mapping { base: checked(base)?, len }, file.metadata()?.len())
    }

    /// Joins through a segment, which is not written to here.
    pub(crate) fn attach(id: i32) -> io::Result<Self> {
        if segment_status(id)?.shm_segsz as u64 != LEAST_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Self::from_segment(attach_segment(id)?, id)
    }

    fn from_segment(mapping: Mapping, id: i32) -> io::Result<Self> {
        let pool = Self::from_mapping(mapping, LEAST_BYTES)?;
        Ok(Self { segment: (!pool.can_duplicate()).then_some(id), ..pool })
    }

    fn from_mapping(mapping: Mapping, size: u64) -> io::Result<Self> {
        let anchor = mapping.split_at(ANY_PAGE).0;
        // SAFETY: nothing refers into the mapping.
        status(unsafe { libc::mprotect(anchor.base.cast(), anchor.len, libc::PROT_NONE) })?;
        anchor.advise(libc::MADV_DONTDUMP);
        Ok(Self { anchor, size: size.into(), segment: None })
    }

    /// A pool that leads nowhere.
    pub(crate) fn none() -> io::Result<Self> {
        Self::from_mapping(Mapping::private(ANY_PAGE)?, 0)
    }

    /// Lets go of this pool, and leads into `other` instead.
    pub(crate) fn become_other(&self, other: Self) -> io::Result<()> {
        self.size.store(other.size(), Relaxed);
        // SAFETY: an anchor is never viewed.
        unsafe { other.anchor.replace(self.anchor.bytes()) }
    }

    pub(crate) fn size(&self) -> u64 {
        self.size.load(Relaxed)
    }

    /// Maps `len` bytes from `place`. Safe in a signal handler.
    pub(crate) fn map(&self, place: u64, len: usize) -> io::Result<Mapping> {
        if !place.is_multiple_of(ANY_PAGE as u64) || place.saturating_add(len as u64) > self.size() {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
        if let Some(id) = self.segment {
            let whole = Some(attach_segment(id)?).filter(|whole| whole.len as u64 == LEAST_BYTES);
            return Ok(whole
                .ok_or(io::ErrorKind::InvalidData)?
                .split_at(place as usize)
                .1
                .split_at(len.next_multiple_of(ANY_PAGE))
                .0
                .split_at(len)
                .0);
        }
        let (mut distance, mut step, mut cursor) = (place as usize, MAX_STEP, None::<Mapping>);
        loop {
            let (skip, keep) = if distance > step { (step, ANY_PAGE) } else { (distance, len) };
            match cursor.as_ref().unwrap_or(&self.anchor).duplicate(skip + keep) {
                Ok(longer) if skip == distance => {
                    let mapping = longer.split_at(skip).1;
                    // SAFETY: granting access to a new mapping breaks no reference.
                    return status(unsafe { libc::mprotect(mapping.base.cast(), len, READ_WRITE) })
                        .map(|_| mapping);
                }
                Ok(longer) => (cursor, distance) = (Some(longer.split_at(skip).1), distance - skip),
                // The program may have limited its address space.
                Err(_) if skip > 1 << 20 => step = skip.next_power_of_two() / 2,
                Err(error) => return Err(error),
            }
        }
    }
}

impl Mapping {
    /// A second mapping of the same shared memory, from the same start, `len` bytes long.
    fn duplicate(&self, len: usize) -> io::Result<Self> {
        // SAFETY: with an old size of 0 this mapping stays as it is, and the kernel picks a free address.
        let remap = || checked(unsafe { libc::mremap(self.base.cast(), 0, len, libc::MREMAP_MAYMOVE) });
        let base = remap().or_else(|error| {
            // After `mlockall` the duplicate would count against the limit on locked memory.
            // SAFETY: unlocking changes no content.
            let is_unlocked = || unsafe { libc::munlock(self.base.cast(), self.len) } == 0;
            if error.raw_os_error() == Some(libc::EAGAIN) && is_unlocked() { remap() } else { Err(error) }
        })?;
        Ok(Self { base, len })
    }

    /// A part that does not start a page cannot be unmapped, and goes with the one before it.
    fn split_at(self, at: usize) -> (Self, Self) {
        let this = std::mem::ManuallyDrop::new(self);
        (Self { base: this.base, len: at }, Self { base: this.base.wrapping_add(at), len: this.len - at })
    }
}

impl Backing {
    /// The inode that `/proc/PID/maps` shows for the pool.
    pub fn inode(&self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.ino()),
            Self::Segment(id) => Ok(*id as u64),
        }
    }

    /// Whether any other process has joined and is still there; `None` if the system does not say.
    pub fn has_users(&self) -> Option<bool> {
        let Self::File(file) = self else { return None };
        lock_opening(file, libc::F_OFD_GETLK, libc::F_WRLCK).ok().map(|kind| kind != libc::F_UNLCK)
    }
}

/// A segment that goes with its last user.
fn create_segment() -> io::Result<(Mapping, i32)> {
    let flags = libc::IPC_CREAT | libc::SHM_NORESERVE | 0o600;
    // SAFETY: creating a segment disturbs nothing.
    let id = status(unsafe { libc::shmget(libc::IPC_PRIVATE, LEAST_BYTES as usize, flags) })?;
    let mapping = attach_segment(id);
    // SAFETY: the segment is ours. Linux lets others attach it while we still do.
    unsafe { libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()) };
    Ok((mapping?, id))
}

/// The segment `id`, if the process `creator` made it and marked it for removal, as the first release's
/// runtime does. An id from another IPC namespace names some other program's segment here, or none.
pub(crate) fn attach_segment_of(creator: u32, id: i32) -> io::Result<Mapping> {
    const MARKED_FOR_REMOVAL: u64 = 0o1000;
    let segment = segment_status(id)?;
    if segment.shm_cpid as u32 != creator || u64::from(segment.shm_perm.mode) & MARKED_FOR_REMOVAL == 0 {
        return Err(io::Error::other("it is in another IPC namespace"));
    }
    attach_segment(id).inspect(|mapping| mapping.advise(libc::MADV_DONTDUMP))
}

fn attach_segment(id: i32) -> io::Result<Mapping> {
    let len = segment_status(id)?.shm_segsz;
    // SAFETY: the kernel picks a free address.
    Ok(Mapping { base: checked(unsafe { libc::shmat(id, ptr::null(), 0) })?, len })
}

fn segment_status(id: i32) -> io::Result<libc::shmid_ds> {
    // SAFETY: the struct is plain integers.
    let mut segment: libc::shmid_ds = unsafe { std::mem::zeroed() };
    // SAFETY: `segment` is a valid place for the result.
    status(unsafe { libc::shmctl(id, libc::IPC_STAT, &mut segment) }).map(|_| segment)
}
