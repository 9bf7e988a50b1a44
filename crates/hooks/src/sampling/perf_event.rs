//! A perf event that signals its thread, and of which the program can see no descriptor.
//!
//! One mapped page keeps the event alive. Neither `fork` nor `exec` passes that on. The event fires only in
//! user mode, so it interrupts no system call.
//!
//! All of this is safe in a signal handler. It makes its own system calls, since some of it runs on a
//! thread that the C library does not know.

use std::arch::asm;
use std::ffi::{c_int, c_long};

use ringtrace::unstable::sample::{Attributes, flag};

use super::sandbox::{self, Refusal};

const PAGE: usize = 4096;
/// Signals queue up while a thread blocks them, and the kernel sends a fatal `SIGIO` once the user's queue is
/// full. So an event stops after this many, and takes at most a small share of the queue.
const MAX_SIGNALS: u64 = 1024;
const MIN_SIGNALS: u64 = 64;
const SHARE_OF_QUEUE: u64 = 32;

const F_SETSIG: usize = 10;
const F_SETOWN_EX: usize = 15;
const F_OWNER_TID: c_int = 0;
const PERF_FLAG_FD_CLOEXEC: usize = 8;
const PERF_EVENT_IOC_REFRESH: usize = 0x2402;

/// # Safety
/// As for that system call, with zeros for the arguments that are not given.
unsafe fn call<const COUNT: usize>(number: c_long, given: [usize; COUNT]) -> Result<usize, Refusal> {
    let argument = |index: usize| given.get(index).copied().unwrap_or(0);
    let result: isize;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    usize::try_from(result).map_err(|_| Refusal::Error(-result as c_int))
}

/// The descriptor of a stopped event on the processor time of `thread`.
fn create(thread: usize, period_ns: u64) -> Result<usize, Refusal> {
    let attributes = Attributes::new(period_ns, flag::DISABLED | flag::USER_MODE_ONLY);
    let (attributes, any_processor, no_group) = (&raw const attributes as usize, usize::MAX, usize::MAX);
    // SAFETY: the attributes are as long as they say.
    unsafe {
        call(libc::SYS_perf_event_open, [attributes, thread, any_processor, no_group, PERF_FLAG_FD_CLOEXEC])
    }
}

/// Has this thread sent `signal` for each `period_ns` that it runs. Gives the event's page, and after how
/// many signals it stops. Every signal must be blocked.
pub(super) fn open(signal: c_int, period_ns: u64) -> Result<(usize, u32), Refusal> {
    sandbox::unless_entered(|| {
        // SAFETY: neither changes anything.
        let (is_filtered, thread) = unsafe {
            (call(libc::SYS_prctl, [libc::PR_GET_SECCOMP as usize]) != Ok(0), call(libc::SYS_gettid, [])?)
        };
        if is_filtered && sandbox::trusted_filters() == 0 {
            return Err(Refusal::Filter);
        }
        let limit = signal_limit()?;
        let page = with_unseen_descriptors(|| {
            if is_filtered && count_filters() != Some(sandbox::trusted_filters()) {
                return Err(Refusal::Filter);
            }
            let event = create(thread, period_ns)?;
            let page = start(event, thread, signal, limit);
            // SAFETY: the descriptor is ours.
            _ = unsafe { call(libc::SYS_close, [event]) };
            page
        })?;
        Ok((page, limit))
    })
}

fn start(event: usize, thread: usize, signal: c_int, limit: u32) -> Result<usize, Refusal> {
    let owner = [F_OWNER_TID, thread as c_int];
    // SAFETY: the descriptor is ours, `owner` is an `f_owner_ex`, and a new mapping disturbs nothing.
    unsafe {
        call(libc::SYS_fcntl, [event, F_SETOWN_EX, &raw const owner as usize])?;
        call(libc::SYS_fcntl, [event, F_SETSIG, signal as usize])?;
        call(libc::SYS_fcntl, [event, libc::F_SETFL as usize, libc::O_ASYNC as usize])?;
        call(libc::SYS_ioctl, [event, PERF_EVENT_IOC_REFRESH, limit as usize])?;
        call(libc::SYS_mmap, [0, PAGE, libc::PROT_READ as usize, libc::MAP_SHARED as usize, event])
    }
}

/// Ends the event that `open` gave this page for, in this process.
pub(super) fn close(page: usize) {
    // SAFETY: nothing reads the page.
    _ = unsafe { call(libc::SYS_munmap, [page, PAGE]) };
}

fn signal_limit() -> Result<u32, Refusal> {
    let mut queue = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it only writes the limit.
    unsafe { call(libc::SYS_prlimit64, [0, libc::RLIMIT_SIGPENDING as usize, 0, &raw mut queue as usize]) }?;
    match queue.rlim_cur / SHARE_OF_QUEUE {
        ..MIN_SIGNALS => Err(Refusal::ShortQueue),
        share => Ok(share.min(MAX_SIGNALS) as u32),
    }
}

/// How many seccomp filters this thread has.
fn count_filters() -> Option<u32> {
    const FIELD: &[u8] = b"\nSeccomp_filters:\t";
    let mut status = [0u8; 3072];
    // SAFETY: the path is terminated, the buffer is as long as is stated, and the descriptor is ours.
    let length = unsafe {
        let path = c"/proc/thread-self/status".as_ptr() as usize;
        let file = call(libc::SYS_openat, [libc::AT_FDCWD as usize, path, libc::O_CLOEXEC as usize]).ok()?;
        let length = call(libc::SYS_read, [file, status.as_mut_ptr() as usize, status.len()]);
        _ = call(libc::SYS_close, [file]);
        length.ok()?
    };
    let status = status.get(..length)?;
    let rest = &status[status.windows(FIELD.len()).position(|text| text == FIELD)? + FIELD.len()..];
    str::from_utf8(&rest[..rest.iter().position(|&byte| byte == b'\n')?]).ok()?.parse().ok()
}

fn is_only_thread() -> bool {
    // SAFETY: zeros are a valid `stat`, the path is terminated, and the call only writes the result.
    unsafe {
        let (path, mut folder) = (c"/proc/self/task".as_ptr() as usize, std::mem::zeroed::<libc::stat>());
        _ = call(libc::SYS_newfstatat, [libc::AT_FDCWD as usize, path, &raw mut folder as usize]);
        // The folder has two links, and one for each thread.
        folder.st_nlink == 3
    }
}

/// Runs `work` where no other thread can see or close the descriptors that it opens.
fn with_unseen_descriptors(work: impl Fn() -> Result<usize, Refusal>) -> Result<usize, Refusal> {
    if is_only_thread() {
        return work();
    }
    let mut result = Err(Refusal::Error(libc::ENOSYS));
    on_passing_thread(&mut || {
        // SAFETY: either gives this thread a table of its own, and closes nothing in the program's.
        let apart = unsafe {
            call(libc::SYS_close_range, [0, u32::MAX as usize, libc::CLOSE_RANGE_UNSHARE as usize])
                .or_else(|_| call(libc::SYS_unshare, [libc::CLONE_FILES as usize]))
        };
        result = apart.and_then(|_| work());
    })?;
    result
}

/// Runs `work` on a new thread. As with `vfork`, this one waits, and lends it its stack and its storage.
fn on_passing_thread(mut work: &mut dyn FnMut()) -> Result<(), Refusal> {
    const SHARED: c_int = libc::CLONE_VM | libc::CLONE_FS | libc::CLONE_FILES | libc::CLONE_SIGHAND;
    // A debugger would take it for a child process.
    const FLAGS: c_int = SHARED | libc::CLONE_THREAD | libc::CLONE_VFORK | libc::CLONE_UNTRACED;
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    let result: isize;
    // SAFETY: the new thread uses only the stack below this frame, takes no signal, and never leaves the
    // block. This thread goes on once the other has ended.
    unsafe {
        asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, r12",
            "call {run}",
            "mov eax, {exit}",
            "xor edi, edi",
            "syscall",
            "2:",
            run = sym run,
            exit = const libc::SYS_exit,
            inlateout("rax") libc::SYS_clone => result,
            in("rdi") FLAGS as usize, in("rsi") 0usize, in("r12") &raw mut work,
            clobber_abi("C"),
        );
    }
    if result < 0 { Err(Refusal::Error(-result as c_int)) } else { Ok(()) }
}

/// Finds out what this thread's filters do about an event, in a child that they may kill. Every signal must
/// be blocked.
pub(super) fn try_in_child() -> Result<(), Refusal> {
    let mut status: c_int = 0;
    // SAFETY: the child has a copy of the memory, and only makes system calls. It ends without a signal, so
    // the program's own `wait` cannot see it.
    unsafe {
        let child = call(libc::SYS_clone, [libc::CLONE_UNTRACED as usize])?;
        if child == 0 {
            _ = call(libc::SYS_prctl, [libc::PR_SET_DUMPABLE as usize, 0]);
            let error = if let Err(Refusal::Error(error)) = create(0, 1 << 20) { error } else { 0 };
            _ = call(libc::SYS_exit_group, [error as usize]);
        }
        call(libc::SYS_wait4, [child, &raw mut status as usize, libc::__WCLONE as usize])?;
    }
    match libc::WEXITSTATUS(status) {
        _ if !libc::WIFEXITED(status) => Err(Refusal::Filter),
        0 => Ok(()),
        error => Err(Refusal::Error(error)),
    }
}
