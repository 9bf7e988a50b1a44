//! Facts about this process.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use ringtrace_trace::Process;

pub(crate) use super::absent::{
    Stat, is_pool_file, open_file_of, path_of_file, pid_in_proc, seccomp_filters,
};
pub(crate) use super::os::{host_name, parent_id as parent_pid};
use crate::sys::time;

/// The most words of a command line that are kept.
const MAX_WORDS: usize = 256;

pub(crate) fn learn_facts() {
    run_id();
}

/// Who this process is, as of now.
pub(crate) fn describe(_is_fork: bool) -> Process {
    Process::with(|process| {
        (process.pid, process.parent_pid, process.host) = (std::process::id(), parent_pid(), host_name());
        process.command =
            std::env::args_os().take(MAX_WORDS).map(|word| word.to_string_lossy().into()).collect();
        process.run_id = run_id();
        (process.start_ns, process.start_unix_ns) = (time::now_ns(), time::unix_ns());
    })
}

/// With the pid, it tells this run of a program from others.
pub(crate) fn run_id() -> u64 {
    static RUN_ID: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0) | 1);
    *RUN_ID
}

/// There are no pid namespaces.
pub(crate) fn set_apart(_fork_number: u64) {}

pub(crate) fn started_as() -> &'static [u8] {
    &[]
}

/// An environment variable, unless the program has more privileges than whoever set it.
pub(crate) fn trusted_variable(name: &str) -> Option<OsString> {
    // SAFETY: these only ask.
    #[cfg(all(unix, not(ringtrace_unsupported)))]
    if unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() } {
        return None;
    }
    std::env::var_os(name)
}

pub(crate) fn resident_bytes(_pid: u32) -> Option<u64> {
    None
}

/// The same for no other process.
pub(crate) fn identity() -> u64 {
    run_id() ^ u64::from(std::process::id())
}
