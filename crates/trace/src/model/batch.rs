//! A run of one thread's events, held in columns.

use super::{Event, Exit, MethodId, ThreadId};

/// So many codes are counted at once, which is quick, and gone through one by one only where that could matter.
const BLOCK: usize = 16;

#[inline(always)]
fn depth_change(code: u32) -> i64 {
    i64::from(code >= code::CALL) - i64::from(code < code::RECORD)
}

#[inline(always)]
fn calls_and_leaves(block: &[u32]) -> (i64, i64) {
    let count = |codes: &[u32]| {
        let sums = |(calls, leaves): (u32, u32), &code| {
            (calls + u32::from(code >= code::CALL), leaves + u32::from(code < code::RECORD))
        };
        codes.iter().fold((0, 0), sums)
    };
    // With a fixed length, the compiler uses vectors.
    let (calls, leaves) =
        if let Some(whole) = block.first_chunk::<BLOCK>() { count(whole) } else { count(block) };
    (calls.into(), leaves.into())
}

/// One number for each event says what it is.
pub mod code {
    /// An event with a record in the `words` column. Below this are leaves, by their `Exit`.
    pub const RECORD: u32 = 4;
    /// From here on: twice the method id, plus one for a resume.
    pub const CALL: u32 = 8;

    /// The code of an enter, or of a resume.
    #[inline]
    pub fn call(method: u32, resumed: bool) -> u32 {
        CALL + method * 2 + u32::from(resumed)
    }

    /// Whether the event only keeps the stack right, and is no call or return of the program's.
    #[inline]
    pub fn is_repair(code: u32) -> bool {
        (code | 1 == crate::Exit::Unseen as u32) | (code >= CALL) & (code & 1 == 1)
    }

    /// The method of an enter or a resume.
    #[inline]
    pub fn method(code: u32) -> u32 {
        (code - CALL) / 2
    }
}

/// Consecutive events of one thread, in order. Their times never go backwards.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    #[doc(hidden)]
    pub thread: ThreadId,
    #[doc(hidden)]
    pub codes: Vec<u32>,
    #[doc(hidden)]
    pub times: Vec<u64>,
    /// For each `code::RECORD`, a word with its kind and length, then its fields.
    #[doc(hidden)]
    pub words: Vec<u64>,
    /// The drain is falling behind, so a sink should favour speed over size.
    #[doc(hidden)]
    pub is_urgent: bool,
    /// What its maker learned on the way, which saves passes over the codes.
    #[doc(hidden)]
    pub outline: Option<Outline>,
}

/// What a batch's codes come to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outline {
    /// Calls that were open before the batch, and end in it.
    pub closed: u64,
    /// Calls that begin in it, and are open after it.
    pub opened: u64,
    /// Resumes, and leaves that are not returns or exceptions.
    pub repairs: u64,
}

impl Batch {
    /// The thread; `NONE` for events that belong to no thread's order, such as samples.
    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.codes.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.codes.is_empty()
    }

    /// Each event with its time, in nanoseconds on the machine's monotonic clock.
    #[inline]
    pub fn iter(&self) -> Events<'_> {
        Events { columns: self.codes.iter().zip(&self.times), words: &self.words }
    }

    /// The events in `range`. `earlier` is a finished part before it, with no record between the two.
    #[doc(hidden)]
    pub fn part<'a>(&'a self, range: std::ops::Range<usize>, earlier: Option<Events<'a>>) -> Events<'a> {
        let words = earlier.map_or(&self.words[..], |earlier| earlier.words);
        Events { columns: self.codes[range.clone()].iter().zip(&self.times[range]), words }
    }

    /// Makes it a copy of `other`, keeping its memory.
    #[doc(hidden)]
    pub fn copy_from(&mut self, other: &Self) {
        self.codes.clone_from(&other.codes);
        self.times.clone_from(&other.times);
        self.words.clone_from(&other.words);
        (self.thread, self.outline) = (other.thread, other.outline);
    }

    /// Whether it holds anything but enters, resumes and leaves.
    #[doc(hidden)]
    pub fn has_records(&self) -> bool {
        !self.words.is_empty()
    }

    /// The times of the first and last event.
    #[doc(hidden)]
    pub fn time_range(&self) -> Option<(u64, u64)> {
        Some((*self.times.first()?, *self.times.last()?))
    }

    /// Empties it for events of `thread`, keeping its memory.
    #[doc(hidden)]
    pub fn reset(&mut self, thread: ThreadId) {
        self.thread = thread;
        self.codes.clear();
        self.times.clear();
        self.words.clear();
        self.is_urgent = false;
        self.outline = None;
    }

    /// Appends an event. A time before the previous event's is raised to it.
    #[doc(hidden)]
    #[inline]
    pub fn push(&mut self, time: u64, event: &Event<'_>) {
        self.outline = None;
        self.codes.push(match *event {
            Event::Enter(method) => code::call(method.0, false),
            Event::Resume(method) => code::call(method.0, true),
            Event::Leave(exit) => exit as u32,
            _ => {
                let header = self.words.len();
                self.words.push(0);
                let kind = event.put(&mut self.words);
                self.words[header] = Self::header(kind, self.words.len() - header - 1);
                code::RECORD
            }
        });
        self.times.push(time.max(self.times.last().copied().unwrap_or(0)));
    }

    #[doc(hidden)]
    pub fn outline(&self) -> Outline {
        self.outline.unwrap_or_else(|| {
            let (mut depth, mut lowest) = (0i64, 0i64);
            for block in self.codes.chunks(BLOCK) {
                let (calls, leaves) = calls_and_leaves(block);
                if depth - leaves < lowest {
                    block.iter().fold(depth, |depth, &code| {
                        lowest = lowest.min(depth + depth_change(code));
                        depth + depth_change(code)
                    });
                }
                depth += calls - leaves;
            }
            let repairs: u32 = self.codes.iter().map(|&code| u32::from(code::is_repair(code))).sum();
            Outline { closed: lowest.unsigned_abs(), opened: depth.abs_diff(lowest), repairs: repairs.into() }
        })
    }

    /// Turns the methods that are open before it, outermost first, into those that are open after it.
    #[doc(hidden)]
    pub fn update_open_methods(&self, open: &mut Vec<u32>) {
        let Outline { closed, opened, .. } = self.outline();
        let kept = open.len().saturating_sub(closed as usize);
        open.truncate(kept);
        // From the end, a call is open if every leave that follows it is another's.
        let mut leaves_ahead = 0;
        for block in self.codes.rchunks(BLOCK) {
            let (calls, leaves) = calls_and_leaves(block);
            if open.len() - kept == opened as usize {
                break;
            } else if calls <= leaves_ahead {
                leaves_ahead += leaves - calls;
                continue;
            }
            for &code in block.iter().rev() {
                leaves_ahead -= depth_change(code);
                if leaves_ahead < 0 {
                    leaves_ahead = 0;
                    open.push(code::method(code));
                }
            }
        }
        open[kept..].reverse();
    }

    /// How many of its events count as recorded, and how many it says were dropped.
    #[doc(hidden)]
    pub fn tally(&self) -> (u64, u64) {
        let (mut events, mut dropped) = (self.len() as u64 - self.outline().repairs, 0u64);
        let mut words = &self.words[..];
        while let Some((kind, fields)) = Self::next_record(&mut words) {
            if kind == Event::DROPPED {
                events -= 1;
                dropped = dropped.saturating_add(fields.first().copied().unwrap_or(0));
            }
        }
        (events, dropped)
    }

    #[inline]
    #[doc(hidden)]
    pub fn header(kind: u8, length: usize) -> u64 {
        (length as u64) << 8 | u64::from(kind)
    }

    /// Takes the kind and fields of the next record from a `words` column.
    #[inline]
    pub(crate) fn next_record<'a>(words: &mut &'a [u64]) -> Option<(u8, &'a [u64])> {
        let header = *words.split_off_first()?;
        Some((header as u8, words.split_off(..(header >> 8) as usize)?))
    }
}

impl PartialEq for Batch {
    fn eq(&self, other: &Self) -> bool {
        (self.thread, &self.codes, &self.times, &self.words)
            == (other.thread, &other.codes, &other.times, &other.words)
    }
}

impl<'a> IntoIterator for &'a Batch {
    type Item = (u64, Event<'a>);
    type IntoIter = Events<'a>;

    fn into_iter(self) -> Events<'a> {
        self.iter()
    }
}

/// The events of a [`Batch`], each with its time.
#[derive(Clone, Debug)]
pub struct Events<'a> {
    columns: std::iter::Zip<std::slice::Iter<'a, u32>, std::slice::Iter<'a, u64>>,
    words: &'a [u64],
}

/// The events that make up nearly all of a trace. Unlike an [`Event`], it fits in registers.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// An enter, or else a resume.
    Call {
        /// Of what.
        method: MethodId,
        /// Whether it is an enter.
        is_new: bool,
    },
    /// A leave.
    Leave(Exit),
    /// An allocation of so many bytes.
    Alloc(u64),
    /// A free.
    Free,
}

impl Events<'_> {
    /// Takes the next event if it is a [`Step`], and otherwise leaves it for `next`.
    #[doc(hidden)]
    #[inline(always)]
    pub fn next_step(&mut self) -> Option<(u64, Step)> {
        let mut columns = self.columns.clone();
        let (&code, &time) = columns.next()?;
        let step = if code >= code::CALL {
            Step::Call { method: MethodId(code::method(code)), is_new: code & 1 == 0 }
        } else if code < code::RECORD {
            Step::Leave(Exit::from_bits(code))
        } else {
            let mut words = self.words;
            let step = match Batch::next_record(&mut words)? {
                (Event::ALLOC, fields) => Step::Alloc(fields.get(1).copied().unwrap_or(0)),
                (Event::FREE, _) => Step::Free,
                _ => return None,
            };
            self.words = words;
            step
        };
        self.columns = columns;
        Some((time, step))
    }
}

impl<'a> Iterator for Events<'a> {
    type Item = (u64, Event<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (&code, &time) = self.columns.next()?;
            if code >= code::CALL {
                let method = MethodId(code::method(code));
                let event = if code & 1 == 0 { Event::Enter(method) } else { Event::Resume(method) };
                return Some((time, event));
            }
            if code < code::RECORD {
                return Some((time, Event::Leave(Exit::from_bits(code))));
            }
            let (kind, fields) = Batch::next_record(&mut self.words)?;
            if let Some(event) = Event::take(kind, fields) {
                return Some((time, event));
            }
        }
    }
}
