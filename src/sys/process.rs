//! Facts about this process, and watching another.

use std::ffi::OsString;
use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use ringtrace_trace::{Ending, Process};

use super::clock;

/// The most of a command line that is kept, in bytes.
const MAX_COMMAND: usize = 16 << 10;

/// Who this process is, as of now.
pub(crate) fn describe() -> Process {
    let mut command = fs::read("/proc/self/cmdline").unwrap_or_default();
    command.truncate(MAX_COMMAND);
    let words = command.strip_suffix(&[0]).unwrap_or(&command).split(|&byte| byte == 0);
    Process::with(|process| {
        (process.pid, process.parent_pid) = (std::process::id(), std::os::unix::process::parent_id());
        process.command = words.map(|word| String::from_utf8_lossy(word).into_owned()).collect();
        process.host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default().trim().into();
        (process.start_ns, process.start_unix_ns) = (clock::now_ns(), clock::unix_ns());
        process.run_id = run_id();
    })
}

/// The same for every runtime in this process. With the pid, it tells this run of a program from others.
fn run_id() -> u64 {
    // SAFETY: the kernel gives each new program the address of 16 random bytes, which stay on its stack.
    let random = unsafe { (libc::getauxval(libc::AT_RANDOM) as *const [u8; 16]).as_ref() };
    // The C library takes its secrets from those bytes. Folded, they give none of them away.
    let words = random.into_iter().flat_map(|bytes| bytes.as_chunks().0);
    let folded = words.fold(0, |folded, &word| folded ^ u32::from_ne_bytes(word));
    let pid_namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |about| about.ino());
    u64::from(folded) << 32 ^ pid_namespace
}

/// An environment variable, unless the program has more privileges than whoever set it.
pub(crate) fn trusted_variable(name: &str) -> Option<OsString> {
    // SAFETY: `getauxval` has no preconditions.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|_| !is_privileged)
}

/// Field `number` of `/proc/PID/stat`, counting from 1 as its manual does.
fn stat_field(pid: u32, number: usize) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    Some(stat.rsplit_once(") ")?.1.split_whitespace().nth(number - 3)?.into())
}

/// The name that the kernel has for a thread.
pub(crate) fn name_of_thread(pid: u32, thread: u64) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/task/{thread}/comm")).ok()?;
    Some(String::from_utf8_lossy(&name).trim_end_matches('\n').into())
}

/// The process at the other end of a socket.
pub(crate) fn peer_pid(socket: &UnixStream) -> Option<u32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: `peer` is a valid place for `size` bytes.
    let status = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    };
    (status == 0 && peer.pid > 0).then_some(peer.pid as u32)
}

/// Another process, whose end we want to know of.
#[derive(Debug)]
pub(crate) struct Watched {
    pid: u32,
    /// Missing on kernels before 5.3.
    handle: Option<OwnedFd>,
}

impl Watched {
    pub(crate) fn new(pid: u32) -> Self {
        // SAFETY: opening a process handle disturbs nothing.
        let handle = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) };
        // SAFETY: the descriptor is new, and has no other owner.
        Self { pid, handle: (handle >= 0).then(|| unsafe { OwnedFd::from_raw_fd(handle as i32) }) }
    }

    pub(crate) fn is_dead(&self) -> bool {
        let Some(handle) = &self.handle else {
            // A process whose first thread has ended is a zombie too, but has more threads.
            let state = (stat_field(self.pid, 3), stat_field(self.pid, 20));
            return state.0.is_none_or(|state| state == "Z") && state.1.is_none_or(|threads| threads == "1");
        };
        let mut poll = libc::pollfd { fd: handle.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: `poll` is one valid entry.
        unsafe { libc::poll(&mut poll, 1, 0) > 0 }
    }

    /// Whether it has an address space, which a process that is exiting does not.
    pub(crate) fn has_memory(&self) -> bool {
        stat_field(self.pid, 23).is_some_and(|size| size != "0")
    }

    /// Whether it can be seen not to have this System V segment attached.
    pub(crate) fn has_detached(&self, segment: Option<i32>) -> bool {
        let (Some(segment), Ok(maps)) = (segment, fs::read(format!("/proc/{}/maps", self.pid))) else {
            return false;
        };
        let (maps, segment) = (String::from_utf8_lossy(&maps), segment.to_string());
        let is_ours = |line: &str| line.contains("/SYSV") && line.split_whitespace().nth(4) == Some(&segment);
        !maps.is_empty() && !maps.lines().any(is_ours)
    }

    /// How it died, if the system still knows.
    pub(crate) fn ending(&self) -> Option<Ending> {
        let of_zombie = || {
            // Another user's zombie shows 0, and may not be signalled either.
            // SAFETY: signal 0 only tests for permission.
            let is_visible = unsafe { libc::kill(self.pid as i32, 0) } == 0;
            stat_field(self.pid, 52)
                .filter(|_| is_visible && stat_field(self.pid, 3).as_deref() == Some("Z"))?
                .parse()
                .ok()
        };
        let status: i32 = self.reaped_status().or_else(of_zombie).or_else(|| self.reaped_status())?;
        Some(if libc::WIFSIGNALED(status) {
            Ending::Killed(libc::WTERMSIG(status) as u8)
        } else {
            Ending::Exited(libc::WEXITSTATUS(status) as u8)
        })
    }

    /// What `wait` gave its parent. Linux tells since 6.15.
    fn reaped_status(&self) -> Option<i32> {
        const GET_INFO: u32 = 0xc040_ff0b;
        const WANT_EXIT: u64 = 1 << 3;
        // The first version of `struct pidfd_info`: a mask first, and the status in its last 4 bytes.
        let mut info = [WANT_EXIT, 0, 0, 0, 0, 0, 0, 0];
        // SAFETY: the request states the size of `info`, and the kernel writes no more.
        let status =
            unsafe { libc::ioctl(self.handle.as_ref()?.as_raw_fd(), GET_INFO as _, info.as_mut_ptr()) };
        (status == 0 && info[0] & WANT_EXIT != 0).then_some((info[7] >> 32) as i32)
    }
}

/// A number that no other process is likely to come up with.
pub(crate) fn random() -> u64 {
    use std::hash::BuildHasher;
    std::hash::RandomState::new().hash_one(clock::unix_ns())
}

/// The same for every program that this process runs, and for no other process.
pub(crate) fn identity() -> u64 {
    let started: u64 = stat_field(std::process::id(), 22).and_then(|ticks| ticks.parse().ok()).unwrap_or(0);
    started << 24 ^ u64::from(std::process::id())
}
