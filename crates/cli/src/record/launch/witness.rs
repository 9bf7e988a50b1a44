//! Tells a signal that was sent to the whole process group from one that was sent to `record` alone.
//!
//! The program has already got the first kind, and must be given the second. The kernel does not say
//! which kind a signal is. So `record` keeps an idle process in its group, and asks whether it got the
//! signal too.

use std::ffi::{CStr, c_char, c_int};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use libc::pid_t;

use super::signals::{self, Signal};

/// It differs from `record`'s, or `killall ringtrace` would look like a signal to the group.
const NAME: &CStr = c"signal-witness";
/// A service manager signals the processes of a service one by one, and may reach the witness later.
const LATENESS: Duration = Duration::from_millis(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// A question is a signal's number, or this request to forget all signals.
const FORGET: u8 = 0;
/// An answer is the pid of the signal's sender, or this.
const NO_SIGNAL: pid_t = -1;

pub struct Witness {
    pid: pid_t,
    socket: UnixStream,
}

impl Witness {
    /// The calling thread must have every signal blocked, which the witness inherits.
    pub fn start() -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        let arguments: usize = std::env::args_os().map(|word| word.len() + 1).sum();
        // With no flags this is a fork whose child sends no SIGCHLD, and which `wait` passes over.
        // SAFETY: the child makes only system calls, and never returns.
        match unsafe { libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: this is that child.
            0 => unsafe { serve(theirs, socket.as_raw_fd(), arguments) },
            pid => Ok(Self { pid: pid as pid_t, socket }),
        }
    }

    /// Whether the witness has got the same signal from the same sender. `None` if it does not answer.
    pub fn also_got(&self, signal: Signal) -> Option<bool> {
        ask(&self.socket, signal.number as u8).ok().map(|sender| sender == signal.sender)
    }

    /// A function for the program's new process to call, since it has missed the signals so far.
    pub fn forgetter(&self) -> io::Result<impl Fn() + Send + Sync + 'static> {
        let socket = self.socket.try_clone()?;
        Ok(move || _ = ask(&socket, FORGET))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the pid is our child's until it is reaped here.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), libc::__WCLONE);
        }
    }
}

fn ask(mut socket: &UnixStream, question: u8) -> io::Result<pid_t> {
    let mut answer = [0; size_of::<pid_t>()];
    socket.write_all(&[question]).and_then(|()| socket.read_exact(&mut answer))?;
    Ok(pid_t::from_ne_bytes(answer))
}

/// Answers questions until `record` has gone.
///
/// # Safety
/// This is a new child process, and its arguments take `argument_bytes`.
unsafe fn serve(mut socket: UnixStream, records_socket: RawFd, argument_bytes: usize) -> ! {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    let own = socket.as_raw_fd();
    // SAFETY: no other code runs in this process, so none needs the descriptors or the arguments. The
    // kernel puts those one after the other, and the C library points to the first.
    unsafe {
        libc::close(records_socket);
        libc::syscall(libc::SYS_close_range, 0, own - 1, 0);
        libc::syscall(libc::SYS_close_range, own + 1, c_int::MAX, 0);
        libc::prctl(libc::PR_SET_NAME, NAME.as_ptr());
        libc::strncpy(program_invocation_name, NAME.as_ptr(), argument_bytes - 1);
    }
    let mut question = [0];
    while socket.read_exact(&mut question).is_ok() {
        let sender = if question[0] == FORGET {
            while signals::take(&signals::all(), Duration::ZERO).is_some() {}
            NO_SIGNAL
        } else {
            let number = c_int::from(question[0]);
            // Real-time signals may come in great numbers, and must not each be held up.
            let patience = if signals::is_queued(number) { Duration::ZERO } else { LATENESS };
            signals::take(&signals::only(number), patience).map_or(NO_SIGNAL, |signal| signal.sender)
        };
        _ = socket.write_all(&sender.to_ne_bytes());
    }
    // SAFETY: ending at once has no preconditions.
    unsafe { libc::_exit(0) }
}
