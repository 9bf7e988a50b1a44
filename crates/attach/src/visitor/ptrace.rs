//! Stopping a thread, and letting it go on as if it had never stopped.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use libc::{c_long, c_uint, user_regs_struct};
use ringtrace::unstable::attach::BlockingCall;
use ringtrace::unstable::unwind::Registers;

use crate::process::state_of;
use crate::sandbox::Instruction;

/// The kernel's own errors, with which it restarts a system call: from `ERESTARTSYS` to `ERESTART_RESTARTBLOCK`.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;
/// It restarts unless a signal handler runs.
const RESTART_WITHOUT_HANDLER: i64 = -514;
/// Those that fail with `EINTR` at any stop, having done nothing. The last ones do on a socket with a timeout.
const FAIL_WHEN_STOPPED: [c_long; 25] = [
    libc::SYS_epoll_wait,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_preadv2,
    libc::SYS_pwritev2,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_recvmmsg,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
    libc::SYS_connect,
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_sendfile,
    libc::SYS_splice,
];
/// The length of the instruction `syscall`.
pub(super) const SYSCALL_BYTES: u64 = 2;
const VECTOR_STATE: usize = 0x202;

/// Why a thread has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Interrupted,
    /// On its way into or out of a system call.
    AtSystemCall,
    /// It is about to take this signal.
    Signal(i32),
    Gone,
}

/// A thread that we trace. It goes on when this is dropped, or at the latest when the thread that made this ends.
pub(super) struct Thread {
    pub(super) id: u32,
    /// Those of its last interruption.
    pub(super) registers: user_regs_struct,
}

impl Thread {
    /// Asks it to stop, which [`await_stop`](Self::await_stop) waits for.
    pub(super) fn seize(id: u32) -> io::Result<Self> {
        // SAFETY: zeros are valid registers.
        let thread = std::mem::ManuallyDrop::new(Self { id, registers: unsafe { std::mem::zeroed() } });
        thread.request(libc::PTRACE_SEIZE, 0, libc::PTRACE_O_TRACESYSGOOD as usize)?;
        let thread = std::mem::ManuallyDrop::into_inner(thread);
        thread.interrupt().map(|()| thread)
    }

    /// `data` is a number, or the address of what that request takes.
    fn request(&self, request: c_uint, address: usize, data: usize) -> io::Result<c_long> {
        // SAFETY: each caller in this file passes what its request needs.
        match unsafe { libc::ptrace(request as _, self.id, address, data) } {
            -1 => Err(io::Error::last_os_error()),
            result => Ok(result),
        }
    }

    pub(super) fn interrupt(&self) -> io::Result<()> {
        self.request(libc::PTRACE_INTERRUPT, 0, 0).map(drop)
    }

    pub(super) fn go_on(&self, signal: i32) -> io::Result<()> {
        self.request(libc::PTRACE_CONT, 0, signal as usize).map(drop)
    }

    pub(super) fn go_to_system_call(&self, signal: i32) -> io::Result<()> {
        self.request(libc::PTRACE_SYSCALL, 0, signal as usize).map(drop)
    }

    /// Its next stop; `None` if none comes in time. `SIGCHLD` is blocked.
    pub(super) fn wait(&self, deadline: Instant) -> Option<Stop> {
        loop {
            let mut status = 0;
            // SAFETY: `status` is a valid place for the result.
            let found = unsafe { libc::waitpid(self.id as i32, &mut status, libc::__WALL | libc::WNOHANG) };
            return Some(match (found, libc::WSTOPSIG(status)) {
                (0, _) if Instant::now() >= deadline => return None,
                // The first thread's end is not reported while others live.
                (0, _) if !await_child() && state_of(self.id).is_none_or(|state| state == 'Z') => Stop::Gone,
                (0, _) => continue,
                _ if found < 0 || !libc::WIFSTOPPED(status) => Stop::Gone,
                _ if status >> 16 == libc::PTRACE_EVENT_STOP => Stop::Interrupted,
                (_, signal) if signal == libc::SIGTRAP | 0x80 => Stop::AtSystemCall,
                (_, signal) => Stop::Signal(signal),
            });
        }
    }

    /// Waits for the interruption. Gives whether the thread is still there, or `None` if it has not stopped in time.
    pub(super) fn await_stop(&mut self, deadline: Instant) -> Option<bool> {
        loop {
            let signal = match self.wait(deadline)? {
                Stop::Interrupted => return Some(self.keep_system_call().is_ok()),
                Stop::Gone => return Some(false),
                Stop::Signal(signal) => signal,
                Stop::AtSystemCall => 0,
            };
            // Any stop uses up the interruption. A signal that came first is the program's.
            if self.interrupt().and_then(|()| self.go_on(signal)).is_err() {
                return Some(false);
            }
        }
    }

    /// Has the kernel restart a system call that our interruption has made fail.
    fn keep_system_call(&mut self) -> io::Result<()> {
        self.registers = self.read_registers()?;
        let user_regs_struct { rax, orig_rax, .. } = &mut self.registers;
        let is_repeatable = FAIL_WHEN_STOPPED.contains(&(*orig_rax as c_long));
        if *rax as i64 == -i64::from(libc::EINTR) && is_repeatable {
            *rax = RESTART_WITHOUT_HANDLER as u64;
            self.write_registers(&self.registers)?;
        }
        Ok(())
    }

    /// Whether it was blocked in a system call, which it will make again.
    pub(super) fn will_restart(&self) -> bool {
        self.registers.orig_rax as i64 >= 0 && RESTARTS.contains(&(self.registers.rax as i64))
    }

    /// The call that it waits in, unless the C library makes that one with its own locks held.
    pub(super) fn blocking_call(&self) -> Option<BlockingCall> {
        const UNDER_LOCKS: [c_long; 4] = [libc::SYS_clone, libc::SYS_vfork, libc::SYS_mmap, libc::SYS_munmap];
        let user_regs_struct { orig_rax, rdi, rsi, rdx, .. } = self.registers;
        let is_waiting = self.will_restart() && !UNDER_LOCKS.contains(&(orig_rax as c_long));
        BlockingCall::new(orig_rax as c_long, [rdi, rsi, rdx]).filter(|_| is_waiting)
    }

    /// If it is inside a restartable sequence, as tcmalloc has, has it give that up. The kernel would do so after any
    /// stop, but forgets the sequence once the thread has run other code.
    pub(super) fn abort_restartable_sequence(&mut self, memory: &File) {
        const GET_CONFIGURATION: c_uint = 0x420f;
        let word = |address: u64| {
            let mut bytes = [0; 8];
            memory.read_exact_at(&mut bytes, address).ok().map(|()| u64::from_ne_bytes(bytes))
        };
        let abort_at = || {
            let mut configuration = [0u64; 3];
            self.request(GET_CONFIGURATION, size_of_val(&configuration), &raw mut configuration as usize)
                .ok()?;
            let sequence = word(configuration[0].wrapping_add(8))?;
            let [start, length, abort] = [8, 16, 24].map(|offset| word(sequence.wrapping_add(offset)));
            abort.filter(|_| {
                start
                    .zip(length)
                    .is_some_and(|(start, length)| self.registers.rip.wrapping_sub(start) < length)
            })
        };
        self.registers.rip = abort_at().unwrap_or(self.registers.rip);
    }

    /// Whether the signal that it has stopped for came from a process, and not from a fault.
    pub(super) fn was_signal_sent(&self) -> bool {
        // SAFETY: zeros are a valid description.
        let mut signal: libc::siginfo_t = unsafe { std::mem::zeroed() };
        self.request(libc::PTRACE_GETSIGINFO, 0, &raw mut signal as usize).is_ok() && signal.si_code <= 0
    }

    pub(super) fn send(&self, signal: i32) {
        // SAFETY: it takes only numbers. The id is not reused while we trace the thread.
        unsafe { libc::syscall(libc::SYS_tkill, self.id, signal) };
    }

    /// The instruction that it will run next.
    pub(super) fn place(&self) -> u64 {
        self.registers.rip - if self.will_restart() { SYSCALL_BYTES } else { 0 }
    }

    /// Has it run another next.
    pub(super) fn move_to(&mut self, place: u64) {
        self.registers.rip = place + (self.registers.rip - self.place());
    }

    pub(super) fn frame(&self) -> Registers {
        let user_regs_struct { rip, rsp, rbp, .. } = self.registers;
        Registers::new(rip as usize, rsp as usize, rbp as usize)
    }

    pub(super) fn read_registers(&self) -> io::Result<user_regs_struct> {
        let mut registers = self.registers;
        self.request(libc::PTRACE_GETREGS, 0, &raw mut registers as usize).map(|_| registers)
    }

    pub(super) fn write_registers(&self, registers: &user_regs_struct) -> io::Result<()> {
        self.request(libc::PTRACE_SETREGS, 0, std::ptr::from_ref(registers) as usize).map(drop)
    }

    /// The floating-point and vector registers, as `xsave` lays them out.
    pub(super) fn read_vectors(&self) -> io::Result<Vec<u8>> {
        let mut state = vec![0; 64 << 10];
        let mut buffer = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
        self.request(libc::PTRACE_GETREGSET, VECTOR_STATE, &raw mut buffer as usize)?;
        state.truncate(buffer.iov_len);
        Ok(state)
    }

    pub(super) fn write_vectors(&self, state: &[u8]) -> io::Result<()> {
        let mut buffer = libc::iovec { iov_base: state.as_ptr().cast_mut().cast(), iov_len: state.len() };
        self.request(libc::PTRACE_SETREGSET, VECTOR_STATE, &raw mut buffer as usize).map(drop)
    }

    /// The signals that it blocks, apart from what a waiting system call has put in their place.
    pub(super) fn read_mask(&self) -> io::Result<u64> {
        let mut mask = 0u64;
        self.request(libc::PTRACE_GETSIGMASK, size_of::<u64>(), &raw mut mask as usize).map(|_| mask)
    }

    pub(super) fn write_mask(&self, mask: u64) -> io::Result<()> {
        self.request(libc::PTRACE_SETSIGMASK, size_of::<u64>(), &raw const mask as usize).map(drop)
    }

    /// One of its seccomp filters. It takes `CAP_SYS_ADMIN`.
    pub(super) fn read_filter(&self, index: usize) -> io::Result<Vec<Instruction>> {
        const GET_FILTER: c_uint = 0x420c;
        let mut filter = vec![Instruction::default(); self.request(GET_FILTER, index, 0)? as usize];
        self.request(GET_FILTER, index, filter.as_mut_ptr() as usize).map(|_| filter)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        _ = self.request(libc::PTRACE_DETACH, 0, 0);
    }
}

/// Sleeps until some thread stops, and says whether one has.
fn await_child() -> bool {
    const PATIENCE: Duration = Duration::from_millis(2);
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: PATIENCE.subsec_nanos().into() };
    // SAFETY: zeros are the empty set, and no description of the signal is asked for.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGCHLD);
        libc::sigtimedwait(&set, std::ptr::null_mut(), &timeout) > 0
    }
}
