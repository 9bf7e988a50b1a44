//! A plane: bytes of one sort, compressed if that pays. It is stored as its codec (0 for none, 1 for
//! zstd), its length when unpacked, and the stored bytes behind their length.

use std::cell::RefCell;

use super::compressor::{self, Compressor, DCtx};
use super::limits;
use crate::model::wire::{put_sized, put_varint, take_sized, take_varint};

const STORED: u8 = 0;
const ZSTD: u8 = 1;
/// Below this, zstd's own header outweighs the gain.
const MIN_COMPRESSED: usize = 48;

/// How hard to try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effort {
    None,
    /// Long repeats only.
    Repeats,
    /// For noise, which has no repeats worth finding but uses few values.
    Entropy,
    Full,
}

/// Appends a plane.
pub(super) fn put_plane(out: &mut Vec<u8>, plane: &[u8], effort: Effort) {
    thread_local! {
        /// One for each thread, since a few threads may write the streams of thousands of processes.
        static PACKER: RefCell<Packer> = RefCell::default();
    }
    // A sink may be finished while its thread's storage is being destroyed.
    if PACKER.try_with(|packer| packer.borrow_mut().put(out, plane, effort)).is_err() {
        Packer::default().put(out, plane, effort);
    }
}

#[derive(Default)]
struct Packer {
    compressor: Option<Compressor>,
    packed: Vec<u8>,
}

impl Packer {
    fn put(&mut self, out: &mut Vec<u8>, plane: &[u8], effort: Effort) {
        let is_packed = plane.len() >= MIN_COMPRESSED
            && self.compress(plane, effort).is_some_and(|size| size < plane.len());
        out.push(if is_packed { ZSTD } else { STORED });
        put_varint(out, plane.len() as u64);
        put_sized(out, if is_packed { &self.packed } else { plane });
    }

    fn compress(&mut self, plane: &[u8], effort: Effort) -> Option<usize> {
        let settings = match effort {
            Effort::None => return None,
            Effort::Repeats => compressor::LONG_REPEATS,
            Effort::Entropy => compressor::entropy_coding(),
            Effort::Full => compressor::FULL,
        };
        if self.compressor.is_none() {
            self.compressor = Compressor::new();
        }
        self.compressor.as_mut()?.compress(plane, settings, &mut self.packed)?;
        Some(self.packed.len())
    }
}

#[derive(Default)]
pub(super) struct Unpacker {
    context: Option<DCtx<'static>>,
}

impl Unpacker {
    /// Takes a plane from the front of `bytes` into `plane`.
    pub(super) fn take(&mut self, bytes: &mut &[u8], plane: &mut Vec<u8>) -> Option<()> {
        let codec = *bytes.split_off_first()?;
        let length = take_varint(bytes).filter(|&length| length <= limits::PAYLOAD as u64)? as usize;
        let stored = take_sized(bytes)?;
        plane.clear();
        match codec {
            STORED => plane.extend_from_slice(stored),
            ZSTD => {
                if self.context.is_none() {
                    self.context = DCtx::try_create();
                }
                plane.reserve(length);
                self.context.as_mut()?.decompress(plane, stored).ok()?;
            }
            _ => return None,
        }
        (plane.len() == length).then_some(())
    }
}
