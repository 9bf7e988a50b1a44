//! What `record --pid` asks of a runtime in a process that it has not started.
//!
//! It finds the runtime by an ELF note, borrows one of the process's threads, and has that call the note's
//! function with a [`Visit`]. Nothing else runs on that memory meanwhile.

/// The owner of the note. Its content is the distance from there to the function, in four bytes.
pub const NOTE_NAME: &[u8] = b"ringtrace\0";
/// The note's type in the Rust crate.
pub const NOTE_OF_CRATE: u32 = 1;
/// The note's type in the shared library.
pub const NOTE_OF_LIBRARY: u32 = 2;
/// Changes with anything in this file.
pub const VERSION: u64 = 1;
/// The room for a text, with the zero that ends it.
pub const TEXT_BYTES: usize = 128 << 10;

/// The argument of the function.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Visit {
    /// [`VERSION`] and the pool's layout, in the two halves. A runtime that has others does not answer.
    pub version: u64,
    /// An [`Errand`].
    pub errand: u64,
    /// An [`Answer`], or 0 for none.
    pub answer: u64,
    /// The address of a text, which the answer's replaces.
    pub text: u64,
    /// The address of some [`Place`]s, in order, and their number.
    pub places: [u64; 2],
}

impl Visit {
    /// What `version` must be.
    pub const CURRENT: u64 = VERSION << 32 | super::hub::LAYOUT as u64;
}

/// An instruction at which a thread will go on, and the one at which it should instead.
pub type Place = [u64; 2];

/// What is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    /// Whether it could record with the options in the text. It changes nothing.
    Check = 1,
    /// To record for the `record` whose address is the text. The samples are taken from outside, if it can do with that.
    Begin,
    /// The same, and it must take any samples itself.
    BeginAndSample,
    /// To write its doors, while every other thread is stopped.
    Patch,
    /// To take them out, in the same way.
    Unpatch,
    /// To stop recording.
    End,
}

impl Errand {
    /// `None` for an unknown one.
    pub fn from_number(number: u64) -> Option<Self> {
        let all = [Self::Check, Self::Begin, Self::BeginAndSample, Self::Patch, Self::Unpatch, Self::End];
        all.into_iter().find(|&errand| errand as u64 == number)
    }
}

/// What came of an errand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// For a beginning, the text has a line for each [`fact`].
    Done = 1,
    /// Not on this thread, or not with the threads in these places. Ask again.
    NotNow,
    /// The text says why, as a phrase.
    Refused,
}

impl Answer {
    /// `None` for an unknown one.
    pub fn from_number(number: u64) -> Option<Self> {
        [Self::Done, Self::NotNow, Self::Refused].into_iter().find(|&answer| answer as u64 == number)
    }
}

/// The first words of the lines that the library answers with.
pub mod fact {
    /// It takes the samples itself.
    pub const SAMPLES: &str = "samples";
    /// It has doors to write. In the answer to a check: those of an earlier recording are still there.
    pub const DOORS: &str = "doors";
    /// The start and end of an image's stubs, its bias, and the address and number of their origins.
    pub const STUBS: &str = "stubs";
}
