//! The kernel's records of when threads leave and regain a processor.
//!
//! Each buffer belongs to a perf event that counts nothing. The mapping keeps the event alive, so no
//! descriptor stays open.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::process::seccomp_filters;

/// What an ordinary user may lock for each processor, by default.
const MOST_BYTES: usize = 512 << 10;
/// Where the first page has the positions of the kernel and of the reader, in words.
const HEAD: usize = 128;
const TAIL: usize = 129;

const RECORD_LOST: u32 = 2;
const RECORD_SWITCH: u32 = 14;
const IS_OUT: u64 = 1 << (32 + 13);
const IS_PREEMPTED: u64 = 1 << (32 + 14);

/// What happened to a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Turn {
    Runs,
    Blocks,
    IsPreempted,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Switch {
    /// On the monotonic clock.
    pub(crate) time_ns: u64,
    pub(crate) pid: u32,
    pub(crate) thread: u32,
    pub(crate) turn: Turn,
}

/// `perf_event_attr`, up to its clock.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    unused: [u32; 11],
    clock: i32,
}

/// Whose switches are wanted.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    /// The programs that the calling thread starts from now on, and their descendants.
    Children,
    /// A thread of this process, and all that it starts from now on.
    Thread(u32),
}

fn open_event(subject: Subject, processor: usize) -> io::Result<i32> {
    const SOFTWARE: u32 = 1;
    const DUMMY: u64 = 9;
    const THREAD_AND_TIME: u64 = 2 | 4;
    // Inherited; user mode only; ids on every record; a chosen clock; switches.
    const FLAGS: u64 = 1 << 1 | 1 << 5 | 1 << 6 | 1 << 18 | 1 << 25 | 1 << 26;
    const OFF_UNTIL_EXEC: u64 = 1 | 1 << 12;
    const CLOSE_ON_EXEC: usize = 8;
    let (thread, flags) = match subject {
        Subject::Children => (0, FLAGS | OFF_UNTIL_EXEC),
        Subject::Thread(thread) => (thread, FLAGS),
    };
    let attributes = Attributes {
        kind: SOFTWARE,
        size: size_of::<Attributes>() as u32,
        config: DUMMY,
        sample_type: THREAD_AND_TIME,
        flags,
        clock: libc::CLOCK_MONOTONIC,
        ..Attributes::default()
    };
    // SAFETY: the attributes are as long as they say.
    match unsafe {
        libc::syscall(libc::SYS_perf_event_open, &raw const attributes, thread, processor, -1, CLOSE_ON_EXEC)
    } {
        ..0 => Err(io::Error::last_os_error()),
        event => Ok(event as i32),
    }
}

/// Fails if a seccomp filter might kill this process for a perf event. Only `record` forks to find out.
pub(crate) fn check_filters(may_fork: bool) -> io::Result<()> {
    // SAFETY: the child makes two system calls and nothing else.
    let survives = || unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            _ = open_event(Subject::Children, 0);
            libc::_exit(0);
        }
        child > 0 && libc::waitpid(child, &raw mut status, 0) == child && status == 0
    };
    if seccomp_filters() == 0 || may_fork && survives() {
        return Ok(());
    }
    Err(io::Error::other("a seccomp filter might kill the process for `perf_event_open`"))
}

/// The switches on one processor.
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
    /// One for each processor that is online, of a size that leaves room for so many `sharers`.
    pub(crate) fn open_all(subject: Subject, sharers: usize) -> io::Result<Vec<Self>> {
        // SAFETY: both only read a setting.
        let [processors, page] = [libc::_SC_NPROCESSORS_CONF, libc::_SC_PAGESIZE]
            .map(|name| unsafe { libc::sysconf(name) } as usize);
        let bytes = (MOST_BYTES / sharers.next_power_of_two()).max(page);
        let buffers = (0..processors).map(|processor| Self::open(subject, processor, page, bytes));
        let is_offline = |error: &io::Error| error.raw_os_error() == Some(libc::ENODEV);
        buffers.filter(|buffer| !buffer.as_ref().is_err_and(is_offline)).collect()
    }

    fn open(subject: Subject, processor: usize, page: usize, most: usize) -> io::Result<Self> {
        let (event, access) = (open_event(subject, processor)?, libc::PROT_READ | libc::PROT_WRITE);
        // Other programs of this user may have taken some of what can be locked.
        let mut sizes = std::iter::successors(Some(most), |&bytes| (bytes > page).then_some(bytes / 2));
        let buffer = sizes.find_map(|bytes| {
            // SAFETY: a new mapping disturbs nothing.
            let start =
                unsafe { libc::mmap(std::ptr::null_mut(), page + bytes, access, libc::MAP_SHARED, event, 0) };
            (start != libc::MAP_FAILED).then(|| Self { start, page, bytes, pid: std::process::id() })
        });
        let buffer = buffer.ok_or_else(io::Error::last_os_error);
        // SAFETY: the descriptor is ours.
        unsafe { libc::close(event) };
        buffer
    }

    /// Takes the switches up to `until_ns`. Gives how many were lost, and the share of the buffer that was in use.
    pub(crate) fn read(&mut self, until_ns: u64, out: &mut Vec<Switch>) -> (u64, f32) {
        // SAFETY: that is the mapping, which lives as long as `self`. Records are whole words.
        let all: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(self.start.cast(), (self.page + self.bytes) / 8) };
        let (control, data) = all.split_at(self.page / 8);
        // Pairs with the kernel's barrier between a record and the head.
        let (head, mut tail) = (control[HEAD].load(Acquire), control[TAIL].load(Relaxed));
        let (used, mut lost) = (head - tail, 0);
        while tail < head {
            let word = |index: usize| data[(tail as usize / 8 + index) % data.len()].load(Relaxed);
            let header = word(0);
            match header as u32 {
                RECORD_SWITCH if word(2) > until_ns => break,
                RECORD_SWITCH => {
                    let turn = match (header & IS_OUT != 0, header & IS_PREEMPTED != 0) {
                        (false, _) => Turn::Runs,
                        (true, false) => Turn::Blocks,
                        (true, true) => Turn::IsPreempted,
                    };
                    out.push(Switch {
                        time_ns: word(2),
                        pid: word(1) as u32,
                        thread: (word(1) >> 32) as u32,
                        turn,
                    });
                }
                RECORD_LOST => lost += word(2).saturating_sub(1),
                _ => {}
            }
            tail += (header >> 48).max(8);
        }
        // Pairs with the kernel's read of the tail, so that it overwrites nothing that is being read.
        control[TAIL].store(tail, Release);
        // The kernel tells of a loss only with its next record, which may never come. So a full buffer
        // counts as one at once.
        let is_full = self.bytes as u64 - used <= 3 * 8;
        (lost + u64::from(is_full), used as f32 / self.bytes as f32)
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
