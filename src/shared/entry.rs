//! What the entries of the definition table mean.

use ringtrace_trace::model::wire::{Wire, take_varint};
use ringtrace_trace::{Definition, Note};

use super::word::Key;

/// The first byte of an `Entry::Cell`.
const CELL: u8 = 6;

/// One entry.
#[derive(Debug)]
pub(crate) enum Entry {
    /// Gives `id` a meaning. Hooks may use a nonzero `key` in its place.
    Define { id: u32, key: u64, definition: Definition },
    /// Keys and an image stop meaning what they did, from the given place in each slot's ring on.
    Forget { heads: Vec<u64>, methods: Vec<u64>, classes: Vec<u64>, image: u32 },
    /// The recording options are now these.
    Options(String),
    /// A thread has a name that the system does not know.
    ThreadName { thread: u32, name: String },
    /// A cell of the tables of counts is for this method.
    Cell { cell: u32, key: Key },
    /// The managed runtime is this.
    Runtime(String),
    /// Samples are taken by this.
    Sampler(String),
}

/// Lists here are not bounded as those of definitions are.
fn put_list(out: &mut Vec<u8>, list: &[u64]) {
    (list.len() as u64).put(out);
    list.iter().for_each(|item| item.put(out));
}

fn take_list(bytes: &mut &[u8]) -> Option<Vec<u64>> {
    (0..take_varint(bytes)?).map(|_| take_varint(bytes)).collect()
}

impl Entry {
    pub(crate) fn note(is_problem: bool, text: String) -> Self {
        let note = Note::with(|note| (note.is_problem, note.text) = (is_problem, text));
        Self::Define { id: 0, key: 0, definition: note.into() }
    }

    /// The bytes of a `Cell`, for a caller that must not allocate.
    pub(crate) fn encode_cell(cell: u32, key: Key) -> [u8; 13] {
        let mut bytes = [CELL; 13];
        bytes[1..5].copy_from_slice(&cell.to_le_bytes());
        bytes[5..].copy_from_slice(&key.0.to_le_bytes());
        bytes
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        let out = &mut bytes;
        match self {
            Self::Define { id, key, definition } => {
                out.push(0);
                key.put(out);
                definition.encode(*id, out);
            }
            Self::Forget { heads, methods, classes, image } => {
                out.push(1);
                [heads, methods, classes].into_iter().for_each(|list| put_list(out, list));
                image.put(out);
            }
            Self::Options(text) => {
                out.push(2);
                text.put(out);
            }
            Self::ThreadName { thread, name } => {
                out.push(3);
                thread.put(out);
                name.put(out);
            }
            Self::Cell { cell, key } => out.extend(Self::encode_cell(*cell, *key)),
            Self::Runtime(name) => {
                out.push(4);
                name.put(out);
            }
            Self::Sampler(name) => {
                out.push(5);
                name.put(out);
            }
        }
        bytes
    }

    pub(crate) fn decode(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        Some(match bytes.split_off_first()? {
            0 => {
                let key = Wire::take(bytes)?;
                let (id, definition) = Definition::decode(bytes)??;
                Self::Define { id, key, definition }
            }
            1 => Self::Forget {
                heads: take_list(bytes)?,
                methods: take_list(bytes)?,
                classes: take_list(bytes)?,
                image: Wire::take(bytes)?,
            },
            2 => Self::Options(Wire::take(bytes)?),
            3 => Self::ThreadName { thread: Wire::take(bytes)?, name: Wire::take(bytes)? },
            4 => Self::Runtime(Wire::take(bytes)?),
            5 => Self::Sampler(Wire::take(bytes)?),
            &CELL => {
                let (cell, key) = bytes.split_first_chunk()?;
                Self::Cell {
                    cell: u32::from_le_bytes(*cell),
                    key: Key::of_word(u64::from_le_bytes(*key.first_chunk()?)),
                }
            }
            _ => return None,
        })
    }
}
