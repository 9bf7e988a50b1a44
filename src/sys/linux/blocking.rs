//! What a blocked thread is waiting in, as `/proc` tells it.

use ringtrace_trace::WaitKind;

pub use crate::sys::waits::{BlockingCall, FUTEX};

/// What a wait on a futex that holds `value` is taken for, until its stack says more. The mutexes of
/// glibc and Rust hold 2 while they have waiters.
pub fn kind_of_futex(value: u32) -> WaitKind {
    if value == 2 { WaitKind::Lock } else { WaitKind::Other }
}

macro_rules! system_calls {
    ($($kind:ident: $($number:ident)*;)*) => {
        &[$($((libc::$number, WaitKind::$kind, stringify!($number)),)*)*]
    };
}

type Table = &'static [(libc::c_long, WaitKind, &'static str)];

const EVERYWHERE: Table = system_calls! {
    Io: SYS_read SYS_write SYS_readv SYS_writev SYS_pread64 SYS_pwrite64 SYS_preadv SYS_pwritev SYS_openat
        SYS_close SYS_fsync SYS_fdatasync SYS_msync SYS_splice SYS_getdents64 SYS_statx SYS_ioctl SYS_accept
        SYS_accept4 SYS_connect SYS_recvfrom SYS_recvmsg SYS_recvmmsg SYS_sendto SYS_sendmsg SYS_sendmmsg
        SYS_ppoll SYS_pselect6 SYS_epoll_pwait SYS_io_getevents SYS_io_uring_enter;
    Sleep: SYS_nanosleep SYS_clock_nanosleep;
    Lock: SYS_flock;
    Other: SYS_wait4 SYS_waitid SYS_rt_sigsuspend SYS_rt_sigtimedwait SYS_semop SYS_semtimedop SYS_msgrcv
        SYS_restart_syscall SYS_fcntl SYS_clone SYS_mmap SYS_munmap;
};

#[cfg(target_arch = "x86_64")]
const OLDER: Table = system_calls! {
    Io: SYS_poll SYS_select SYS_epoll_wait SYS_open SYS_sendfile;
    Other: SYS_pause SYS_vfork;
};
#[cfg(not(target_arch = "x86_64"))]
const OLDER: Table = &[];

impl BlockingCall {
    /// `None` for one that is not known to block.
    pub fn new(number: libc::c_long, [address, _, value]: [u64; 3]) -> Option<Self> {
        if number == libc::SYS_futex {
            return Some(Self { kind: kind_of_futex(value as u32), name: FUTEX, object: address });
        }
        let &(_, kind, name) = EVERYWHERE.iter().chain(OLDER).find(|call| call.0 == number)?;
        Some(Self { kind, name: name.strip_prefix("SYS_")?, object: 0 })
    }
}

/// The system call that a thread is blocked in, and its stack pointer and next instruction.
pub(crate) fn blocking_call(pid: u32, thread: u32) -> Option<(BlockingCall, [u64; 2])> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).ok()?;
    let (number, words) = text.trim_end().split_once(" 0x")?;
    let words: Vec<u64> =
        words.split(" 0x").map(|word| u64::from_str_radix(word, 16).ok()).collect::<Option<_>>()?;
    let call = words.first_chunk().and_then(|&arguments| BlockingCall::new(number.parse().ok()?, arguments));
    Some((call.unwrap_or_default(), *words.last_chunk()?))
}
