//! How a process finds `record`: an environment variable, and a greeting on a socket.
//!
//! A process opens the pool through `/proc`, which costs `record` nothing. Where it may not, as after a
//! change of user, it asks on `record`'s abstract socket. It sends one line, `VERB LAYOUT PROOF NUMBER`,
//! and gets a line that starts with `ok`, or else the reason why not.

use std::fmt;

/// Holds an [`Address`].
pub const VARIABLE: &str = "RINGTRACE_RECORD";

/// What a process can ask for on the socket.
pub mod verb {
    /// A descriptor of the pool. The answer has the asker's id as `record` knows it.
    pub const POOL: &str = "pool";
    /// A copy of what is drained from the arena with that number.
    pub const FOLLOW: &str = "follow";
    /// The next command that `record` does not know itself.
    pub const COMMANDS: &str = "commands";
    /// The plan for patching a file, whose descriptor follows the answer. A second answer has its length.
    pub const PLAN: &str = "plan";
    /// From the first release: that the System V segment with that number be drained.
    pub const RECORD: &str = "record";
    /// How a good answer starts.
    pub const ACCEPTED: &str = "ok";
}

/// Where `record` is. The first release reads it as `SOCKET:PROOF`, and so still finds the socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// The name of its abstract socket.
    pub socket: String,
    /// Known only to the processes of the tree.
    pub secret: u128,
    /// Its process id.
    pub pid: u32,
    /// How many seccomp filters it has. A process with more is in a sandbox of the program's making.
    pub filters: u32,
    /// Its descriptor of the pool, or -1 if that is a System V segment.
    pub descriptor: i32,
    /// The pool's inode, or the segment's id.
    pub inode: u64,
}

impl Address {
    /// `None` for anything but what `Display` prints.
    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split(':');
        Some(Self {
            socket: fields.next()?.into(),
            secret: u128::from_str_radix(fields.next()?, 16).ok()?,
            pid: fields.next()?.parse().ok()?,
            filters: fields.next()?.parse().ok()?,
            descriptor: fields.next()?.parse().ok()?,
            inode: fields.next()?.parse().ok()?,
        })
    }

    /// What a greeting must quote.
    pub fn proof(&self) -> String {
        format!("{:032x}:{}:{}:{}:{}", self.secret, self.pid, self.filters, self.descriptor, self.inode)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.socket, self.proof())
    }
}
