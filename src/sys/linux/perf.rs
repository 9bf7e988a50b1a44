//! The kernel's perf events, and the buffers that it writes their records to.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::process::seccomp_filters;
use super::tasks::{says_gone, thread_ids};

/// What an ordinary user may lock for each processor, by default.
pub(super) const USUAL_BYTES: usize = 512 << 10;
/// Where the first page has the positions of the kernel and of the reader, in words.
const HEAD: usize = 128;
const TAIL: usize = 129;
const RECORD_LOST: u32 = 2;
const ENABLE: u32 = 0x2400;
const SET_OUTPUT: u32 = 0x2405;
/// How often a process's threads are listed, for those that start while their events are being opened.
const LISTINGS: usize = 4;

/// The bits of `Attributes::flags`.
#[allow(missing_docs)]
pub mod flag {
    pub const DISABLED: u64 = 1;
    pub const INHERITED: u64 = 1 << 1;
    pub const USER_MODE_ONLY: u64 = 1 << 5 | 1 << 6;
    pub const MAPPINGS: u64 = 1 << 8;
    pub const ENABLED_BY_EXEC: u64 = 1 << 12;
    pub const THREADS: u64 = 1 << 13;
    pub const IDS_ON_EVERY_RECORD: u64 = 1 << 18;
    pub const CHOSEN_CLOCK: u64 = 1 << 25;
    pub const SWITCHES: u64 = 1 << 26;
    pub const ONLY_BY_THREADS: u64 = 1 << 35;
}

/// `perf_event_attr`, up to its clock.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    pub(super) sample_type: u64,
    read_format: u64,
    pub(super) flags: u64,
    unused: [u64; 4],
    pub(super) registers: u64,
    pub(super) stack_bytes: u32,
    clock: i32,
}

impl Attributes {
    /// An event that fires after each `period_ns` of processor time, or never if that is 0.
    pub fn new(period_ns: u64, flags: u64) -> Self {
        const SOFTWARE: u32 = 1;
        const CPU_CLOCK: u64 = 0;
        const DUMMY: u64 = 9;
        Self {
            kind: SOFTWARE,
            size: size_of::<Self>() as u32,
            config: if period_ns == 0 { DUMMY } else { CPU_CLOCK },
            period: period_ns,
            flags,
            clock: if flags & flag::CHOSEN_CLOCK == 0 { 0 } else { libc::CLOCK_MONOTONIC },
            ..Self::default()
        }
    }

    /// Opens it on `thread`, which is 0 for the caller.
    fn open(&self, thread: u32, processor: usize) -> io::Result<OwnedFd> {
        const CLOSE_ON_EXEC: usize = 8;
        // SAFETY: the attributes are as long as they say, and a new descriptor has no other owner.
        unsafe {
            match libc::syscall(libc::SYS_perf_event_open, self, thread, processor, -1, CLOSE_ON_EXEC) {
                ..0 => Err(io::Error::last_os_error()),
                event => Ok(OwnedFd::from_raw_fd(event as i32)),
            }
        }
    }

    /// One on each processor that is online, with that processor's number.
    pub(super) fn open_all(&self, thread: u32) -> impl Iterator<Item = io::Result<(usize, OwnedFd)>> {
        // SAFETY: it only reads a setting.
        let processors = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_CONF) } as usize;
        let is_offline = |error: &io::Error| error.raw_os_error() == Some(libc::ENODEV);
        (0..processors)
            .map(move |processor| Ok((processor, self.open(thread, processor)?)))
            .filter(move |event| !event.as_ref().is_err_and(is_offline))
    }
}

/// Fails if a seccomp filter might kill this process for a perf event. Only `record` forks to find out.
pub(crate) fn check_filters(may_fork: bool) -> io::Result<()> {
    // SAFETY: the child makes three system calls and nothing else.
    let survives = || unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            _ = Attributes::new(0, flag::DISABLED | flag::USER_MODE_ONLY).open(0, 0);
            libc::_exit(0);
        }
        child > 0 && libc::waitpid(child, &raw mut status, 0) == child && status == 0
    };
    if seccomp_filters() == 0 || may_fork && survives() {
        return Ok(());
    }
    Err(io::Error::other("a seccomp filter might kill the process for `perf_event_open`"))
}

/// The events on all threads of another process, and on those that they start.
#[derive(Default)]
pub(crate) struct Events(Vec<OwnedFd>);

impl Events {
    /// They begin disabled. Gives one buffer of at most `bytes` for each processor.
    ///
    /// A thread that starts meanwhile may inherit events and get its own too.
    pub(super) fn of_process(
        pid: u32,
        attributes: Attributes,
        bytes: usize,
    ) -> io::Result<(Self, Vec<Buffer>)> {
        check_filters(true)?;
        let open = |flags| {
            let flags = attributes.flags | flag::DISABLED | flag::INHERITED | flags;
            Self::open(pid, &Attributes { flags, ..attributes }, bytes)
        };
        // Before Linux 5.13 a child process inherits them too, and its records are passed over.
        open(flag::ONLY_BY_THREADS)
            .or_else(|error| if error.raw_os_error() == Some(libc::EINVAL) { open(0) } else { Err(error) })
    }

    fn open(pid: u32, attributes: &Attributes, bytes: usize) -> io::Result<(Self, Vec<Buffer>)> {
        let (mut events, mut buffers, mut covered) = (Vec::new(), Vec::new(), Vec::new());
        let mut outputs: Vec<(usize, i32)> = Vec::new();
        for _ in 0..LISTINGS {
            let mut threads = thread_ids(pid)?;
            threads.retain(|thread| covered.binary_search(thread).is_err());
            for opened in threads.iter().flat_map(|&thread| attributes.open_all(thread)) {
                let (processor, event) = match opened {
                    Err(error) if says_gone(&error) => continue,
                    opened => opened?,
                };
                if let Some(&(_, output)) = outputs.iter().find(|output| output.0 == processor) {
                    control(&event, SET_OUTPUT, output)?;
                } else {
                    buffers.push(Buffer::of(&event, bytes)?);
                    outputs.push((processor, event.as_raw_fd()));
                }
                events.push(event);
            }
            covered.extend(threads);
            covered.sort_unstable();
        }
        Ok((Self(events), buffers))
    }

    pub(crate) fn enable(&self) {
        self.0.iter().for_each(|event| drop(control(event, ENABLE, 0)));
    }
}

fn control(event: &OwnedFd, request: u32, argument: i32) -> io::Result<()> {
    // SAFETY: these requests take a number, and write nothing.
    let status = unsafe { libc::ioctl(event.as_raw_fd(), request as _, argument) };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// One record in a buffer.
pub(super) struct Record<'a> {
    data: &'a [AtomicU64],
    start: usize,
}

impl Record<'_> {
    /// Word 0 is the header.
    pub(super) fn word(&self, index: usize) -> u64 {
        self.data[(self.start + index) & (self.data.len() - 1)].load(Relaxed)
    }

    pub(super) fn kind(&self) -> u32 {
        self.word(0) as u32
    }

    pub(super) fn words(&self) -> usize {
        (self.word(0) >> 48).max(8) as usize / 8
    }
}

/// The records of one processor. The mapping keeps its event alive, so no descriptor need stay open.
pub(crate) struct Buffer {
    start: *mut libc::c_void,
    page: usize,
    bytes: usize,
    /// A forked child does not have the mapping.
    pid: u32,
}

// SAFETY: the mapping is the process's, and is only read through atomics.
unsafe impl Send for Buffer {}

impl Buffer {
    /// `most` is a power of two.
    pub(super) fn of(event: &OwnedFd, most: usize) -> io::Result<Self> {
        // SAFETY: it only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let (event, access) = (event.as_raw_fd(), libc::PROT_READ | libc::PROT_WRITE);
        // Other programs of this user may have taken some of what can be locked.
        let mut sizes =
            std::iter::successors(Some(most.max(page)), |&bytes| (bytes > page).then_some(bytes / 2));
        let buffer = sizes.find_map(|bytes| {
            // SAFETY: a new mapping disturbs nothing.
            let start =
                unsafe { libc::mmap(std::ptr::null_mut(), page + bytes, access, libc::MAP_SHARED, event, 0) };
            (start != libc::MAP_FAILED).then(|| Self { start, page, bytes, pid: std::process::id() })
        });
        buffer.ok_or_else(io::Error::last_os_error)
    }

    /// Gives records to `take` until that refuses one, which stays. Gives how many the kernel says were lost, and how
    /// many bytes were free.
    pub(super) fn read(&mut self, mut take: impl FnMut(&Record<'_>) -> bool) -> (u64, usize) {
        // SAFETY: that is the mapping, which lives as long as `self`. Records are whole words.
        let all: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(self.start.cast(), (self.page + self.bytes) / 8) };
        let (control, data) = all.split_at(self.page / 8);
        // Pairs with the kernel's barrier between a record and the head.
        let (head, mut tail) = (control[HEAD].load(Acquire), control[TAIL].load(Relaxed));
        let (free, mut lost) = (self.bytes - (head - tail) as usize, 0);
        while tail < head {
            let record = Record { data, start: tail as usize / 8 };
            if record.kind() == RECORD_LOST {
                lost += record.word(2).saturating_sub(1);
            } else if !take(&record) {
                break;
            }
            tail += record.words() as u64 * 8;
        }
        // Pairs with the kernel's read of the tail, so that it overwrites nothing that is being read.
        control[TAIL].store(tail, Release);
        (lost, free)
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.pid == std::process::id() {
            // SAFETY: the mapping is this value's.
            unsafe { libc::munmap(self.start, self.page + self.bytes) };
        }
    }
}
