//! What a stop would do to a sleeping thread, as far as `/proc` tells beforehand.

use std::fs;

use libc::c_long;
use ringtrace::unstable::collect::status_field;

/// Why a process with such a thread is left alone.
pub(super) const DELICATE: &str =
    "a thread stayed in a system call that a stop would cut short, such as a blocked `write`";

pub(super) fn bit_of(signal: i32) -> u64 {
    1 << (signal - 1)
}

fn signals(thread: u32, field: &str) -> u64 {
    let text = status_field(thread, field).ok().flatten();
    text.and_then(|text| u64::from_str_radix(&text, 16).ok()).unwrap_or(0)
}

/// The signals that the thread's process ignores, by choice or by default.
pub(super) fn ignored_signals(thread: u32) -> u64 {
    let by_default: u64 =
        [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH].map(bit_of).iter().sum();
    signals(thread, "SigIgn") | by_default & !signals(thread, "SigCgt")
}

/// The end of a child is signalled to the thread that started it. While we trace that one, it would wake another.
pub(super) fn has_children(thread: u32) -> bool {
    fs::read(format!("/proc/{thread}/task/{thread}/children")).is_ok_and(|children| !children.is_empty())
}

/// Whether a stop may end the thread's system call early, as Ctrl-Z would.
pub(super) fn is_delicate(thread: u32) -> bool {
    let text = fs::read_to_string(format!("/proc/{thread}/task/{thread}/syscall")).unwrap_or_default();
    let words: Vec<_> = text.split(' ').collect();
    let waits_for_all = |argument: usize| {
        let flags =
            words.get(1 + argument).and_then(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        flags.is_some_and(|flags| flags & libc::MSG_WAITALL as u64 != 0)
    };
    match words[0].parse::<c_long>() {
        // These return what they have moved so far.
        Ok(
            libc::SYS_write | libc::SYS_writev | libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendfile,
        ) => true,
        Ok(libc::SYS_recvfrom) => waits_for_all(3),
        Ok(libc::SYS_recvmsg) => waits_for_all(2),
        // These have a mask of their own, which may be all that holds a signal back.
        Ok(
            libc::SYS_rt_sigsuspend
            | libc::SYS_ppoll
            | libc::SYS_pselect6
            | libc::SYS_epoll_pwait
            | libc::SYS_epoll_pwait2,
        ) => (signals(thread, "SigPnd") | signals(thread, "ShdPnd")) & signals(thread, "SigBlk") != 0,
        _ => false,
    }
}
