//! What happens in a traced program.

use super::fields::records;
use super::{ClassId, CounterId, ManagedEvent, MethodId, StackId, Table, ThreadId, WordSink};

records! {
    /// One thing that happened on a thread.
    ///
    /// Calls are always paired: every `Leave` closes the thread's latest `Enter` or `Resume`.
    /// Calls may still be open when the trace ends.
    Event;
    also {
        /// A call begins.
        Enter(MethodId),
        /// A call that began earlier is on the stack again: a future's later poll, a coroutine
        /// switched to, or a call whose `Enter` is not in the trace. It is not a new call.
        Resume(MethodId),
        /// The innermost call leaves the stack.
        Leave(Exit),
        /// An event of a managed runtime.
        #[doc(hidden)]
        Managed(ManagedEvent<'a>),
    }

    /// Events of this thread were lost here.
    1 Dropped {
        /// The number of events lost.
        count: u64,
    }
    /// A block or object was allocated.
    2 Alloc {
        /// The block's address.
        address: u64,
        /// In bytes.
        size: u64,
        /// Its type; `NONE` for plain memory.
        class: ClassId,
        /// Who asked for it.
        stack: StackId,
    }
    /// A block is about to be freed or reallocated.
    3 Free {
        /// The block's address.
        address: u64,
    }
    /// This thread's latest `Free` did not happen after all, since a reallocation failed.
    4 FreeUndone {
        /// Where the block still is.
        address: u64,
    }
    /// A statistical sample. It may come in a batch of another thread, or of none.
    5 Sample {
        /// The thread that was sampled.
        thread: ThreadId,
        /// What it was doing.
        stack: StackId,
        /// The instruction's address, or 0.
        address: u64,
    }
    /// A number, such as a request id, that belongs to the innermost open call.
    6 Value {
        /// The number.
        value: i64,
    }
    /// An instant.
    7 Mark {
        /// Its name and place.
        name: MethodId,
    }
    /// A counter's new value.
    8 Counter {
        /// The counter that was set.
        counter: CounterId,
        /// The whole value, not the change.
        value: i64,
    }
    /// A counter's new value, where that is a fraction.
    9 CounterFloat {
        /// The counter that was set.
        counter: CounterId,
        /// The whole value, not the change.
        value: f64,
    }
    /// A future completed or was dropped.
    10 Latency {
        /// Its function.
        method: MethodId,
        /// The time since its first poll.
        duration_ns: u64,
        /// Whether it was dropped before it completed.
        cancelled: bool,
    }
    /// A value, as text, that belongs to the innermost open call.
    11 Argument {
        /// What it is to the call.
        role: ArgumentRole,
        /// Its name; may be empty.
        name: &'a str,
        /// Its value.
        value: &'a str,
    }
    /// Calls that were only counted, and have no `Enter`. They began since the thread's last such event
    /// for the method. It comes in a batch of no thread.
    12 Counted {
        /// The thread that made the calls.
        thread: ThreadId,
        /// What was called.
        method: MethodId,
        /// How often.
        calls: u64,
    }
    /// The thread was off the processor until now.
    13 Wait {
        /// Where it stood; `NONE` if only its open calls tell.
        stack: StackId,
        /// Why.
        kind: WaitKind,
        /// For how long.
        duration_ns: u64,
        /// The address of the lock or the like that it waited on, or 0.
        object: u64,
        /// The function or system call that blocked; may be empty.
        name: &'a str,
    }
    /// Only in a ring: a function has returned after `elapsed_ns`, about `off_ns` of them off the processor.
    /// The drain makes waits of it.
    #[doc(hidden)]
    14 Blocked { stack: StackId, kind: WaitKind, elapsed_ns: u64, off_ns: u64, object: u64, name: &'a str, }
    /// The thread releases or signals `object`, which another may be waiting on.
    #[doc(hidden)]
    15 Wake { stack: StackId, object: u64, }
    /// More about the future whose `Latency` comes next. [`EndedFuture`](super::EndedFuture) has the meanings.
    #[doc(hidden)]
    16 Future {
        method: MethodId,
        parent: MethodId,
        first_awaited: MethodId,
        second_awaited: MethodId,
        third_awaited: MethodId,
        fourth_awaited: MethodId,
        latency_ns: u64,
        busy_ns: u64,
        has_value: bool,
        value: i64,
        cancelled: bool,
        other_entries: u32,
        awaited_ns: &'a [u64],
        arguments: &'a str,
    }
    /// The innermost open call is a step of some work that moves between polls or threads.
    #[doc(hidden)]
    17 Flow { id: u64, is_first: bool, }
    /// The block of this thread's latest `Free` is being reallocated to `size` bytes.
    #[doc(hidden)]
    18 Resizing { size: u64, }
    /// The program took pages from the kernel. If they are `moved` from this thread's latest `Unmapped`, they count
    /// only if those did.
    #[doc(hidden)]
    19 Mapped { stack: StackId, address: u64, size: u64, by_break: bool, moved: bool, }
    /// The program is about to give up whatever it has at these addresses.
    #[doc(hidden)]
    20 Unmapped { address: u64, size: u64, }
}

/// Why a thread was off the processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum WaitKind {
    /// For another thread or process to signal or end, or for a reason that is not known.
    #[default]
    Other = 0,
    /// For a lock.
    Lock = 1,
    /// For input or output.
    Io = 2,
    /// For some time to pass.
    Sleep = 3,
    /// It could have run, but had no processor.
    Runnable = 4,
}

impl WaitKind {
    /// The name of a wait for a managed runtime's lock, whose contention has events of its own.
    #[doc(hidden)]
    pub const MONITOR: &str = "Monitor.Enter";

    #[doc(hidden)]
    pub fn from_word(word: u64) -> Self {
        match word {
            1 => Self::Lock,
            2 => Self::Io,
            3 => Self::Sleep,
            4 => Self::Runnable,
            _ => Self::Other,
        }
    }

    /// As reports spell it.
    #[doc(hidden)]
    pub fn name(self) -> &'static str {
        ["other", "lock", "io", "sleep", "runnable"][self as usize]
    }
}

/// How a call left the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Exit {
    /// It returned, or made a tail call.
    Return = 0,
    /// An exception unwound it.
    Exception = 1,
    /// It will go on later, with a `Resume`.
    Suspend = 2,
    /// Its end was not seen: `longjmp` passed over it, or events were lost.
    Unseen = 3,
}

impl Exit {
    #[inline]
    #[doc(hidden)]
    pub fn from_bits(bits: u32) -> Self {
        match bits & 3 {
            0 => Self::Return,
            1 => Self::Exception,
            2 => Self::Suspend,
            _ => Self::Unseen,
        }
    }
}

/// What an [`Event::Argument`] is to its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ArgumentRole {
    /// A parameter.
    Parameter = 0,
    /// The receiver.
    This = 1,
    /// The result.
    Result = 2,
    /// A local variable, as the call ends.
    Local = 3,
}

impl ArgumentRole {
    pub(super) fn from_word(word: u64) -> Self {
        match word {
            1 => Self::This,
            2 => Self::Result,
            3 => Self::Local,
            _ => Self::Parameter,
        }
    }
}

impl<'a> Event<'a> {
    /// The kind of `Dropped`.
    pub(crate) const DROPPED: u8 = 1;
    #[doc(hidden)]
    pub const ALLOC: u8 = 2;
    #[doc(hidden)]
    pub const FREE: u8 = 3;
    /// Those of `Value`, `Argument` and `Flow`, which belong to the innermost open call.
    pub(crate) const OF_CALL: [u8; 3] = [6, 11, 17];

    /// Whether it belongs to the innermost open call, and goes where that goes.
    #[doc(hidden)]
    #[inline]
    pub fn is_of_call(&self) -> bool {
        matches!(self, Self::Value { .. } | Self::Argument { .. } | Self::Flow { .. })
    }

    /// Writes the fields of anything but an enter, resume or leave, and gives the kind.
    #[inline(always)]
    #[doc(hidden)]
    pub fn put(&self, out: &mut impl WordSink) -> u8 {
        match self {
            Self::Managed(event) => event.put_own(out),
            _ => self.put_own(out),
        }
    }

    /// The event of this kind with these fields; `None` for a kind that this version lacks.
    #[inline]
    pub(crate) fn take(kind: u8, words: &'a [u64]) -> Option<Self> {
        Self::take_own(kind, words).or_else(|| ManagedEvent::take_own(kind, words).map(Self::Managed))
    }

    /// For each field of a kind, the table that it names an entry of.
    #[inline]
    #[doc(hidden)]
    pub fn tables(kind: u8) -> Option<&'static [Option<Table>]> {
        Self::own_tables(kind).or_else(|| ManagedEvent::own_tables(kind))
    }

    /// Whether it counts as a recorded event, rather than as a repair or a notice of loss.
    #[doc(hidden)]
    #[inline]
    pub fn is_counted(&self) -> bool {
        !matches!(self, Self::Resume(_) | Self::Leave(Exit::Suspend | Exit::Unseen) | Self::Dropped { .. })
    }
}
