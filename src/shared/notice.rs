//! What processes tell `record` of themselves, and of the programs that they start.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ringtrace_trace::Ending;

use super::text;

/// The words of one notice. Its text has all but `FIELDS` of them.
pub(super) const WORDS: usize = 64;
const FIELDS: usize = 7;

/// A process, as it knows itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sender {
    /// Its id in its own pid namespace.
    pub pid: u32,
    /// Whether that namespace is not `record`'s, so that the id means another process there.
    pub is_foreign: bool,
}

/// Why a program that is about to start may not find `record`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hindrance {
    /// The variables that lead to the library and to `record` are not passed on.
    Environment = 1,
    /// The library cannot be read by that user, or in that mount namespace.
    UnreadableLibrary = 2,
    /// The real and effective user or group differ, so the loader ignores `LD_PRELOAD`.
    Privileges = 3,
    /// `record` is not to be seen in `/proc`. Its socket may still serve.
    OutOfSight = 4,
}

/// How a program is started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    /// In place of the sender.
    Exec,
    /// As a child with this id.
    Spawn(u32),
    /// As a shell whose id the sender never learns.
    Shell,
}

/// What has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// The shared library is in a new program, which was started by the path in the text.
    LibraryLoaded,
    /// A new program holds the Rust crate.
    CrateLoaded {
        /// Whether the crate is its allocator too.
        sees_heap: bool,
    },
    /// A recording has begun.
    Recording {
        /// Where its arena is in the pool.
        place: u64,
        /// Whether the process is a forked child.
        is_fork: bool,
    },
    /// A recording could not begin, for the reason in the text.
    Failed,
    /// The program whose path is the text is being started.
    Launching(Launch, Option<Hindrance>),
    /// The sender's `exec` has failed, so it goes on as it was.
    ExecFailed,
    /// The sender has exited, or was killed. Its parent says so in its name, and fills in nothing else.
    Ended(Ending),
}

/// One message to `record`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice<'a> {
    /// Who it is from.
    pub sender: Sender,
    /// The sender's parent, in the same namespace.
    pub parent_pid: u32,
    /// A number that stays the same through a fork, and changes with each `exec`.
    pub program: u64,
    /// When it happened; for a launch, a time before the new program began.
    pub time_ns: u64,
    /// What happened.
    pub news: News,
    /// It is cut at 456 bytes.
    pub text: Cow<'a, [u8]>,
}

impl Notice<'_> {
    /// Allocates nothing, since a `vfork` child does it.
    pub(super) fn write(&self, words: &[AtomicU64; WORDS]) {
        let number = |hindrance: Option<Hindrance>| hindrance.map_or(0, |hindrance| hindrance as u64);
        let [kind, first, second] = match self.news {
            News::LibraryLoaded => [0; 3],
            News::CrateLoaded { sees_heap } => [1, sees_heap.into(), 0],
            News::Recording { place, is_fork } => [2, place, is_fork.into()],
            News::Failed => [3, 0, 0],
            News::Launching(Launch::Exec, hindrance) => [4, 0, number(hindrance)],
            News::Launching(Launch::Spawn(pid), hindrance) => [5, pid.into(), number(hindrance)],
            News::Launching(Launch::Shell, hindrance) => [6, 0, number(hindrance)],
            News::ExecFailed => [7, 0, 0],
            News::Ended(Ending::Exited(status)) => [8, status.into(), 0],
            News::Ended(Ending::Killed(signal)) => [9, signal.into(), 0],
            News::Ended(_) => [u64::MAX, 0, 0],
        };
        let pids = u64::from(self.sender.pid) | u64::from(self.parent_pid) << 32;
        let fields: [u64; FIELDS] =
            [kind, first, second, pids, self.sender.is_foreign.into(), self.program, self.time_ns];
        words.iter().zip(fields).for_each(|(word, field)| word.store(field, Relaxed));
        text::store(&words[FIELDS..], &self.text);
    }

    pub(super) fn read(words: &[AtomicU64; WORDS]) -> Option<Notice<'static>> {
        let [kind, first, second, pids, is_foreign, program, time_ns]: [u64; FIELDS] =
            std::array::from_fn(|index| words[index].load(Relaxed));
        let hindrances = [
            Hindrance::Environment,
            Hindrance::UnreadableLibrary,
            Hindrance::Privileges,
            Hindrance::OutOfSight,
        ];
        let hindrance = hindrances.into_iter().find(|&hindrance| hindrance as u64 == second);
        let news = match kind {
            0 => News::LibraryLoaded,
            1 => News::CrateLoaded { sees_heap: first != 0 },
            2 => News::Recording { place: first, is_fork: second != 0 },
            3 => News::Failed,
            4 => News::Launching(Launch::Exec, hindrance),
            5 => News::Launching(Launch::Spawn(first as u32), hindrance),
            6 => News::Launching(Launch::Shell, hindrance),
            7 => News::ExecFailed,
            8 => News::Ended(Ending::Exited(first as u8)),
            9 => News::Ended(Ending::Killed(first as u8)),
            _ => return None,
        };
        let (sender, text) =
            (Sender { pid: pids as u32, is_foreign: is_foreign != 0 }, text::load(&words[FIELDS..]));
        Some(Notice { sender, parent_pid: (pids >> 32) as u32, program, time_ns, news, text: text.collect() })
    }
}
