//! What the collector's other threads ask of the watcher. It first hears the notices that came before.

use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;
use std::time::Instant;

use ringtrace::unstable::collect::WaitSource;
use ringtrace_trace::Ending;

pub enum Request {
    /// A process wants a copy of the trace of one of its arenas.
    Follow { arena: ArenaId, socket: UnixStream },
    /// A program with the first release's runtime wants its segment drained.
    RecordFirstRelease { pid: u32, segment: i32, socket: UnixStream },
    /// A child of `record`'s own has ended like this, and is about to be reaped.
    Reaped { pid: u32, ending: Ending },
    /// An observer records for a process, in the arena at `place`.
    Observe { pid: u32, place: u64, waits: WaitSource },
    /// The process that `record` has attached to runs another program now.
    Replaced,
    /// Only to learn that the notices have been heard, which the watcher says by hanging up.
    Hear(Sender<()>),
    /// The program has ended. The other processes have until the deadline.
    End { deadline: Instant },
}

#[derive(Clone, Copy, PartialEq)]
pub enum ArenaId {
    Place(u64),
    Segment(i32),
    /// No process asks for it.
    OfObserver,
}
