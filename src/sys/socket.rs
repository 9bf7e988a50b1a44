//! Sockets in a process that is not ours: they raise no SIGPIPE, and their descriptors are guarded.

use std::fs::File;
use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use super::file::{ChildCopy, GuardedFile};

/// The longest line of a greeting or its answer.
const MAX_LINE: usize = 1024;

/// A TCP socket that listens on 127.0.0.1.
#[derive(Debug)]
pub(crate) struct Listener(GuardedFile);

impl Listener {
    /// Gives the port too, which for 0 is a free one.
    pub(crate) fn bind(port: u16) -> io::Result<(Self, u16)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let port = listener.local_addr()?.port();
        Ok((Self(GuardedFile::from_file(OwnedFd::from(listener).into())), port))
    }

    /// The next client; `None` once the socket is shut down or the program has closed it.
    pub(crate) fn accept(&self) -> Option<io::Result<GuardedFile>> {
        let (listener, null) = (self.0.checked().ok()?.as_raw_fd(), std::ptr::null_mut());
        // SAFETY: the descriptor is ours, and no address is asked for.
        let client = unsafe { libc::accept4(listener, null, null.cast(), libc::SOCK_CLOEXEC) };
        if client < 0 {
            let error = io::Error::last_os_error();
            return (error.raw_os_error() != Some(libc::EINVAL)).then_some(Err(error));
        }
        // SAFETY: the descriptor is new, and has no other owner.
        Some(Ok(GuardedFile::from_file(unsafe { File::from_raw_fd(client) })))
    }

    /// Ends another thread's `accept`, and frees the port.
    pub(crate) fn shut_down(&self) {
        if let Ok(socket) = self.0.checked() {
            // SAFETY: the descriptor is ours.
            unsafe { libc::shutdown(socket.as_raw_fd(), libc::SHUT_RDWR) };
        }
    }

    pub(crate) fn for_child(&self) -> ChildCopy {
        self.0.for_child()
    }
}

/// A connection to an abstract Unix socket.
#[derive(Debug)]
pub(crate) struct Local(UnixStream);

impl Local {
    pub(crate) fn connect(name: &str) -> io::Result<Self> {
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?).map(Self)
    }

    /// Sends a line, and waits up to `timeout` for the one that answers it.
    pub(crate) fn ask(&self, line: &str, timeout: Duration) -> io::Result<String> {
        self.0.set_read_timeout(Some(timeout))?;
        // SAFETY: the pointer and length are those of `line`.
        if unsafe { libc::send(self.0.as_raw_fd(), line.as_ptr().cast(), line.len(), libc::MSG_NOSIGNAL) } < 0
        {
            return Err(io::Error::last_os_error());
        }
        let answer = read_line(&self.0)?;
        self.0.set_read_timeout(None).map(|()| answer)
    }

    pub(crate) fn into_guarded(self) -> GuardedFile {
        GuardedFile::from_file(OwnedFd::from(self.0).into())
    }
}

/// Reads a line and no more, since a trace may follow it.
pub fn read_line(mut socket: impl Read) -> io::Result<String> {
    let (mut line, mut byte) = (Vec::new(), [0]);
    while line.len() < MAX_LINE {
        socket.read_exact(&mut byte)?;
        if byte == *b"\n" {
            break;
        }
        line.extend(byte);
    }
    Ok(String::from_utf8_lossy(&line).into_owned())
}
