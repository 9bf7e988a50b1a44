//! The program's side of the way to `ringtrace record`.
//!
//! `record` listens on an abstract socket, and gives its descendants the name and a secret. A process
//! sends one line, `VERB LAYOUT SECRET MEMORY`, and gets `ok` or the reason why not. No descriptor is
//! kept: from then on everything goes through the shared memory.

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use ringtrace_trace::Error;

use crate::shared::arena::{Arena, LAYOUT};
use crate::sys::socket::Local;
use crate::sys::{self, GuardedFile};

/// Holds `NAME:SECRET`.
pub(crate) const VARIABLE: &str = "RINGTRACE_RECORD";
/// Asks for the memory's rings to be drained.
pub(crate) const RECORD: &str = "record";
/// Asks for a copy of what is drained from them.
pub(crate) const FOLLOW: &str = "follow";
pub(crate) const ACCEPTED: &str = "ok";
pub(crate) const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(crate) struct Link {
    name: String,
    secret: String,
}

/// Read once, before the program can change its environment.
pub(super) fn to_record() -> Option<&'static Link> {
    static LINK: OnceLock<Option<Link>> = OnceLock::new();
    let read = || {
        let text = sys::process::trusted_variable(VARIABLE)?;
        let (name, secret) = text.to_str()?.split_once(':')?;
        Some(Link { name: name.into(), secret: secret.into() })
    };
    LINK.get_or_init(read).as_ref()
}

/// Stops every wait for a `record` that has been killed.
pub(crate) fn notice_if_gone(arena: &Arena) {
    let is_refused = |link: &Link| {
        Local::connect(&link.name).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    };
    if arena.mapping().id().is_some()
        && to_record().is_some_and(is_refused)
        && arena.directory().is_accepting()
    {
        arena.directory().set_accepting(false);
        sys::warn("`ringtrace record` has gone; the program goes on untraced");
    }
}

impl Link {
    fn request(&self, verb: &str, arena: &Arena) -> Result<Local, Error> {
        let exchange = || {
            let socket = Local::connect(&self.name)?;
            let line = format!("{verb} {LAYOUT} {} {}\n", self.secret, arena.mapping().id().unwrap_or(-1));
            match socket.ask(&line, TIMEOUT)? {
                reply if reply == ACCEPTED => Ok(socket),
                reply => Err(io::Error::other(reply)),
            }
        };
        sys::signals::with_signals_blocked(exchange)
            .map_err(|error| Error::io("cannot reach `ringtrace record`", error))
    }

    /// Has `record` drain the arena.
    pub(super) fn announce(&self, arena: &Arena) -> Result<(), Error> {
        self.request(RECORD, arena).map(drop)
    }

    /// A socket through which `record` sends the trace from now on.
    pub(super) fn follow(&self, arena: &Arena) -> Result<GuardedFile, Error> {
        self.request(FOLLOW, arena).map(Local::into_guarded)
    }
}
