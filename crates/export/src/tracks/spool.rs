//! Sorts interleaved streams of bytes apart, in a temporary file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use crate::BUFFER_BYTES;
use ringtrace_trace::slot;

/// A piece starts with its length and the offset of its stream's next piece, so memory follows the
/// number of streams and not the number of pieces.
const HEADER_BYTES: usize = 16;

pub(super) struct Spool {
    file: File,
    length: u64,
    /// The offsets of each stream's first and last piece.
    streams: Vec<Option<(u64, u64)>>,
    current: usize,
    piece: Vec<u8>,
}

impl Spool {
    pub fn new() -> io::Result<Self> {
        let file = tempfile::tempfile().map_err(explain)?;
        Ok(Self { file, length: 0, streams: Vec::new(), current: 0, piece: vec![0; HEADER_BYTES] })
    }

    /// A buffer to append a few bytes of `stream` to.
    #[inline]
    pub fn stream(&mut self, stream: usize) -> io::Result<&mut Vec<u8>> {
        if stream != self.current || self.piece.len() >= BUFFER_BYTES {
            self.store_piece().map_err(explain)?;
            self.current = stream;
        }
        Ok(&mut self.piece)
    }

    pub fn copy(&mut self, stream: usize, out: &mut impl Write) -> io::Result<()> {
        self.store_piece().map_err(explain)?;
        let mut next = slot(&mut self.streams, stream).map(|(first, _)| first);
        let mut bytes = Vec::new();
        while let Some(offset) = next {
            let mut header = [[0; 8]; 2];
            self.file.read_exact_at(header.as_flattened_mut(), offset).map_err(explain)?;
            let [length, following] = header.map(u64::from_le_bytes);
            bytes.resize(length as usize, 0);
            self.file.read_exact_at(&mut bytes, offset + HEADER_BYTES as u64).map_err(explain)?;
            out.write_all(&bytes)?;
            next = (following != 0).then_some(following);
        }
        Ok(())
    }

    fn store_piece(&mut self) -> io::Result<()> {
        let length = (self.piece.len() - HEADER_BYTES) as u64;
        if length == 0 {
            return Ok(());
        }
        let offset = self.length;
        self.piece[..8].copy_from_slice(&length.to_le_bytes());
        self.file.write_all_at(&self.piece, offset)?;
        self.length += self.piece.len() as u64;
        self.piece.truncate(HEADER_BYTES);
        match slot(&mut self.streams, self.current) {
            Some((_, last)) => {
                self.file.write_all_at(&offset.to_le_bytes(), std::mem::replace(last, offset) + 8)
            }
            none => {
                *none = Some((offset, offset));
                Ok(())
            }
        }
    }
}

fn explain(cause: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let message = format!("cannot use a temporary file in {} (TMPDIR moves it): {cause}", folder.display());
    io::Error::new(cause.kind(), message)
}
