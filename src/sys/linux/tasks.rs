//! The threads of a process, seen from outside or from a thread of the tracer's.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Once;

use super::process::status_field;
use super::signals;

/// How a traced process is known here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pid {
    /// By the id that it knows itself by, and so are its threads.
    Same(u32),
    /// By this id, but it is in a pid namespace of its own.
    Outer(u32),
    /// It could not be found.
    Unknown,
}

/// One look at the threads of a process. Those that started after its first use are not covered.
pub(crate) struct Threads {
    pid: Pid,
    /// For another namespace: the id here of each thread, by its own. `Some(None)` if they cannot be listed.
    listed: Option<Option<HashMap<u32, u32>>>,
}

/// The ids of the threads of a process.
pub fn thread_ids(process: impl std::fmt::Display) -> io::Result<Vec<u32>> {
    let id = |task: fs::DirEntry| task.file_name().to_str()?.parse().ok();
    fs::read_dir(format!("/proc/{process}/task"))?.filter_map(|task| task.map(id).transpose()).collect()
}

/// The name that the kernel has for one of them.
pub fn thread_name(process: impl std::fmt::Display, thread: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{process}/task/{thread}/comm")).ok()?;
    Some(String::from_utf8_lossy(&name).trim_end_matches('\n').into())
}

/// Whether an error from `/proc` says that its subject is gone, and not that the reading failed.
pub fn says_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}

impl Threads {
    pub(crate) fn of(pid: Pid) -> Self {
        Self { pid, listed: None }
    }

    fn listed(&mut self, pid: u32) -> Option<&HashMap<u32, u32>> {
        let list = || {
            let mut threads = HashMap::new();
            // A listing can skip a thread while another ends, so it is made twice.
            for outer in thread_ids(pid)
                .ok()?
                .into_iter()
                .chain(thread_ids(pid).ok()?)
                .collect::<std::collections::HashSet<_>>()
            {
                match status_field(format_args!("{pid}/task/{outer}"), "NSpid") {
                    Ok(ids) => _ = threads.insert(ids?.split_whitespace().next_back()?.parse().ok()?, outer),
                    Err(error) => says_gone(&error).then_some(())?,
                }
            }
            Some(threads)
        };
        self.listed.get_or_insert_with(list).as_ref()
    }

    /// Whether the thread is known to be gone.
    pub(crate) fn is_dead(&mut self, thread: u32) -> bool {
        match self.pid {
            Pid::Same(pid) => {
                // SAFETY: signal 0 only tests for existence.
                let failed = unsafe { libc::syscall(libc::SYS_tgkill, pid, thread, 0) } != 0;
                failed && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
            }
            Pid::Outer(pid) => self.listed(pid).is_some_and(|threads| !threads.contains_key(&thread)),
            Pid::Unknown => false,
        }
    }

    /// The name that the kernel has for a thread.
    pub(crate) fn name(&mut self, thread: u32) -> Option<String> {
        match self.pid {
            Pid::Same(pid) => thread_name(pid, thread),
            Pid::Outer(pid) => thread_name(pid, *self.listed(pid)?.get(&thread)?),
            Pid::Unknown => None,
        }
    }
}

/// Ends the process if all of the program's threads have ended, as the C library does when the last one
/// returns. It would wait for ours, so each of ours that waits calls this now and then.
pub(crate) fn exit_if_only_ours_are_left() {
    // The kernel forgets the path when the first thread ends, and asking for it takes no descriptor.
    if fs::read_link("/proc/self/exe").is_ok() || !(0..2).all(|_| are_only_ours_left() == Some(true)) {
        return;
    }
    // From a new thread, since the handlers of `exit` are the program's and wait for the drain.
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let exit = || {
            signals::unblock_all();
            std::process::exit(0)
        };
        if std::thread::Builder::new().name("exit".into()).stack_size(8 << 20).spawn(exit).is_err() {
            exit();
        }
    });
}

fn are_only_ours_left() -> Option<bool> {
    let (first, threads) = (super::process::pid_in_proc()?, thread_ids("self").ok()?);
    let is_ours = |&thread: &u32| {
        thread == first
            || thread_name("self", thread).is_some_and(|name| name.split('-').next() == Some("ringtrace"))
    };
    // The folder has a link for each thread, which shows if one came or went meanwhile.
    let is_first_gone = status_field("self", "State").ok()??.starts_with('Z');
    Some(
        is_first_gone
            && threads.iter().all(is_ours)
            && fs::metadata("/proc/self/task").ok()?.nlink() == threads.len() as u64 + 2,
    )
}

/// The drain takes no lock that a running thread of the program can hold.
pub(crate) fn may_drain_be_stuck() -> bool {
    false
}
