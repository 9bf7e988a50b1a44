//! Sockets in a process that is not ours: they raise no SIGPIPE, and their descriptors are guarded.

use std::fs::File;
use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use super::file::{ChildCopy, GuardedFile};

/// The longest line of a greeting or its answer.
const MAX_LINE: usize = 1024;
/// How often a thread that waits on a socket looks whether the program is still there.
const LOOK_UP: Duration = Duration::from_millis(100);

/// A TCP socket that listens on 127.0.0.1.
#[derive(Debug)]
pub struct Listener(GuardedFile);

impl Listener {
    /// Gives the port too, which for 0 is a free one.
    pub fn bind(port: u16) -> io::Result<(Self, u16)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let port = listener.local_addr()?.port();
        // Only a stream has the method. Each client inherits the timeout.
        let listener = TcpStream::from(OwnedFd::from(listener));
        listener.set_read_timeout(Some(LOOK_UP))?;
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
        read_line(&self.0)
    }

    pub(crate) fn stream(&self) -> &UnixStream {
        &self.0
    }

    /// The next line, within the time that `ask` was given.
    pub(crate) fn read_line(&self) -> io::Result<String> {
        read_line(&self.0)
    }

    pub(crate) fn into_guarded(self) -> io::Result<GuardedFile> {
        self.0.set_read_timeout(Some(LOOK_UP))?;
        Ok(GuardedFile::from_file(OwnedFd::from(self.0).into()))
    }
}

/// The control message that carries one descriptor.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptor: i32,
}

impl Rights {
    fn new(descriptor: i32) -> Self {
        // SAFETY: the struct is plain integers.
        let mut header: libc::cmsghdr = unsafe { std::mem::zeroed() };
        header.cmsg_len = (size_of_val(&header) + size_of_val(&descriptor)) as _;
        (header.cmsg_level, header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        Self { header, descriptor }
    }
}

/// Gives `transfer` a message of one byte, which carries `rights`.
fn with_message(rights: &mut Rights, transfer: impl FnOnce(&mut libc::msghdr) -> isize) -> isize {
    let mut byte = 0u8;
    let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    // SAFETY: the struct is plain integers and pointers.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut data, 1);
    (message.msg_control, message.msg_controllen) =
        (std::ptr::from_mut(rights).cast(), size_of::<Rights>() as _);
    transfer(&mut message)
}

/// Gives the other end a descriptor of `file`.
pub fn send_file(socket: &UnixStream, file: &File) -> io::Result<()> {
    // SAFETY: the message points at buffers of the stated sizes.
    let send = |message: &mut _| unsafe { libc::sendmsg(socket.as_raw_fd(), message, libc::MSG_NOSIGNAL) };
    (with_message(&mut Rights::new(file.as_raw_fd()), send) == 1)
        .then_some(())
        .ok_or_else(io::Error::last_os_error)
}

/// Takes the descriptor that [`send_file`] sent.
pub fn receive_file(socket: &UnixStream) -> io::Result<File> {
    let mut rights = Rights::new(-1);
    // SAFETY: the message points at buffers of the stated sizes.
    let length = with_message(&mut rights, |message| unsafe {
        libc::recvmsg(socket.as_raw_fd(), message, libc::MSG_CMSG_CLOEXEC)
    });
    // SAFETY: the kernel has put a new descriptor there, which has no other owner.
    (length == 1 && rights.descriptor >= 0)
        .then(|| unsafe { File::from_raw_fd(rights.descriptor) })
        .ok_or_else(io::Error::last_os_error)
}

/// Reads a line and no more, since a trace may follow it.
fn read_line(mut socket: impl Read) -> io::Result<String> {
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
