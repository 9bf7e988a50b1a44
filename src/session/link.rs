//! The program's side of the way to `ringtrace record`.
//!
//! `record` listens on an abstract socket, and gives its descendants the name and a secret. A process
//! sends one line, `VERB LAYOUT SECRET MEMORY`, and gets `ok` or the reason why not. No descriptor is
//! kept: from then on everything goes through the shared memory.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::OnceLock;
use std::time::Duration;

use ringtrace_trace::Error;

use crate::shared::arena::{Arena, LAYOUT};
use crate::sys::{self, GuardedFile};

/// Holds `NAME:SECRET`.
pub(crate) const VARIABLE: &str = "RINGTRACE_RECORD";
/// Asks for the memory's rings to be drained.
pub(crate) const RECORD: &str = "record";
/// Asks for a copy of what is drained from them.
pub(crate) const FOLLOW: &str = "follow";
pub(crate) const ACCEPTED: &str = "ok";
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LINE: usize = 1024;

#[derive(Debug)]
pub(crate) struct Link {
    address: SocketAddr,
    secret: String,
}

/// Read once, before the program can change its environment.
pub(super) fn to_recorder() -> Option<&'static Link> {
    static LINK: OnceLock<Option<Link>> = OnceLock::new();
    let read = || {
        let text = sys::process::trusted_variable(VARIABLE)?;
        let (name, secret) = text.to_str()?.split_once(':')?;
        Some(Link { address: SocketAddr::from_abstract_name(name).ok()?, secret: secret.into() })
    };
    LINK.get_or_init(read).as_ref()
}

/// Stops every wait for a `record` that has been killed.
pub(crate) fn notice_if_gone(arena: &Arena) {
    let is_refused = |link: &Link| {
        UnixStream::connect_addr(&link.address)
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    };
    if arena.mapping().id().is_some()
        && to_recorder().is_some_and(is_refused)
        && arena.directory().is_accepting()
    {
        arena.directory().set_accepting(false);
        sys::warn("`ringtrace record` has gone; the program goes on untraced");
    }
}

/// Reads a line and no more, since a trace may follow it.
pub(crate) fn read_line(mut socket: &UnixStream) -> io::Result<String> {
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

impl Link {
    fn request(&self, verb: &str, arena: &Arena) -> Result<UnixStream, Error> {
        let exchange = || {
            let socket = UnixStream::connect_addr(&self.address)?;
            socket.set_read_timeout(Some(TIMEOUT))?;
            let line = format!("{verb} {LAYOUT} {} {}\n", self.secret, arena.mapping().id().unwrap_or(-1));
            // SAFETY: the pointer and length are those of `line`. Unlike `write`, it raises no SIGPIPE.
            let sent = unsafe {
                libc::send(socket.as_raw_fd(), line.as_ptr().cast(), line.len(), libc::MSG_NOSIGNAL)
            };
            if sent < 0 {
                return Err(io::Error::last_os_error());
            }
            match read_line(&socket)? {
                reply if reply == ACCEPTED => socket.set_read_timeout(None).map(|()| socket),
                reply => Err(io::Error::other(reply)),
            }
        };
        sys::with_signals_blocked(exchange)
            .map_err(|error| Error::io("cannot reach `ringtrace record`", error))
    }

    /// Has `record` drain the arena.
    pub(super) fn announce(&self, arena: &Arena) -> Result<(), Error> {
        self.request(RECORD, arena).map(drop)
    }

    /// A socket through which `record` sends the trace from now on.
    pub(super) fn follow(&self, arena: &Arena) -> Result<GuardedFile, Error> {
        Ok(GuardedFile::from_file(File::from(OwnedFd::from(self.request(FOLLOW, arena)?))))
    }
}
