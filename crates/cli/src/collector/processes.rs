//! Other processes, as the system shows them. A failure to look is never taken for a death.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use ringtrace::unstable::collect::{Stat, says_gone, status_field};
use ringtrace_trace::Ending;

/// A process whose end we want to know of.
#[derive(Debug)]
pub struct Watched {
    pub pid: u32,
    /// With one, a death shows at once, even if nobody reaps the process, and the id cannot be mistaken.
    handle: Option<OwnedFd>,
}

/// How many processes may have a handle. The other descriptors are for reading binaries and `/proc`.
pub fn most_handles() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    (limit.rlim_cur as usize / 2).saturating_sub(16).min(512)
}

impl Watched {
    pub fn new(pid: u32, gets_handle: bool) -> Self {
        // SAFETY: opening a process handle disturbs nothing.
        let handle = gets_handle.then(|| unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) });
        // SAFETY: the descriptor is new, and has no other owner.
        let handle =
            handle.filter(|&handle| handle >= 0).map(|handle| unsafe { OwnedFd::from_raw_fd(handle as i32) });
        Self { pid, handle }
    }

    pub fn has_handle(&self) -> bool {
        self.handle.is_some()
    }

    fn signal_zero(&self) -> io::Result<()> {
        // SAFETY: signal 0 only tests for existence and permission.
        if unsafe { libc::kill(self.pid as i32, 0) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Without a handle, a process that waits to be reaped is seen to be dead only if we `look_closely`.
    pub fn is_dead(&self, look_closely: bool) -> bool {
        if let Some(handle) = &self.handle {
            let mut poll = libc::pollfd { fd: handle.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: `poll` is one valid entry.
            return unsafe { libc::poll(&mut poll, 1, 0) > 0 };
        }
        // A process whose first thread has ended is a zombie too, but has more threads.
        let is_zombie = |stat: Stat| (stat.field(3), stat.field(20)) == (Some("Z"), Some("1"));
        self.signal_zero().is_err_and(|error| says_gone(&error))
            || look_closely && Stat::read(self.pid).is_ok_and(is_zombie)
    }

    /// How it died, if the system still knows.
    pub fn ending(&self) -> Option<Ending> {
        let of_zombie = || {
            // Another user's zombie shows 0, and may not be signalled either.
            let stat = self.signal_zero().and_then(|()| Stat::read(self.pid)).ok()?;
            stat.field(52).filter(|_| stat.field(3) == Some("Z"))?.parse::<i32>().ok()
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

/// Which of these have a handle that says they are dead, with one system call for all.
pub fn poll_handles<'a>(watched: impl Iterator<Item = Option<&'a Watched>>) -> Vec<bool> {
    let descriptor = |watched: Option<&Watched>| Some(watched?.handle.as_ref()?.as_raw_fd());
    let descriptors: Vec<Option<i32>> = watched.map(descriptor).collect();
    let mut polls: Vec<_> = descriptors
        .iter()
        .flatten()
        .map(|&fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 })
        .collect();
    // SAFETY: the pointer and count are those of `polls`.
    unsafe { libc::poll(polls.as_mut_ptr(), polls.len() as _, 0) };
    let mut answers = polls.iter().map(|poll| poll.revents & libc::POLLIN != 0);
    descriptors.iter().map(|descriptor| descriptor.is_some() && answers.next() == Some(true)).collect()
}

/// Every other process that started no earlier than `record`.
fn younger_processes() -> io::Result<Vec<u32>> {
    let start = |stat: Stat| stat.field(22)?.parse::<u64>().ok();
    let (own_start, mut pids) = (start(Stat::read("self")?), Vec::new());
    for entry in fs::read_dir("/proc")? {
        let Some(pid) = entry?.file_name().to_str().and_then(|name| name.parse::<u32>().ok()) else {
            continue;
        };
        let is_older = Stat::read(pid).is_ok_and(|stat| start(stat) < own_start);
        pids.extend((!is_older && pid != std::process::id()).then_some(pid));
    }
    Ok(pids)
}

/// The places in the pool with this inode that a process has mapped.
fn mapped_places(pid: u32, inode: u64) -> io::Result<Vec<u64>> {
    let place = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, _, offset, _, found, name, ..]
            if found.parse() == Ok(inode) && (name.contains("ringtrace") || name.contains("SYSV")) =>
        {
            u64::from_str_radix(offset, 16).ok()
        }
        _ => None,
    };
    Ok(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/maps"))?).lines().filter_map(place).collect())
}

/// The processes that can be seen to have the pool mapped.
pub fn users_of_pool(inode: u64) -> Vec<u32> {
    let is_user = |&pid: &u32| mapped_places(pid, inode).is_ok_and(|places| !places.is_empty());
    younger_processes().unwrap_or_default().into_iter().filter(is_user).collect()
}

/// The id that a process has in its own pid namespace, if the system says.
pub fn inner_pid(pid: u32) -> io::Result<Option<u32>> {
    Ok(status_field(pid, "NSpid")?.and_then(|ids| ids.split_whitespace().next_back()?.parse().ok()))
}

/// Our id for the process that knows itself as `inner` and has the arena at `place`. `None` if it is gone,
/// and an error if that cannot be told.
pub fn find_foreign(inner: u32, inode: u64, place: u64) -> io::Result<Option<u32>> {
    let is_it = |pid| {
        Ok(inner_pid(pid)?.is_none_or(|own| own == inner) && mapped_places(pid, inode)?.contains(&place))
    };
    let mut outcome = Ok(None);
    for pid in younger_processes()? {
        match is_it(pid) {
            Ok(true) => return Ok(Some(pid)),
            Err(error) if !says_gone(&error) => outcome = Err(error),
            _ => {}
        }
    }
    outcome
}
