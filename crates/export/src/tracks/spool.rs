//! Sorts interleaved streams of bytes apart, in a temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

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
            at(&self.file, offset)
                .and_then(|mut file| file.read_exact(header.as_flattened_mut()))
                .map_err(explain)?;
            let [length, following] = header.map(u64::from_le_bytes);
            bytes.resize(length as usize, 0);
            at(&self.file, offset + HEADER_BYTES as u64)
                .and_then(|mut file| file.read_exact(&mut bytes))
                .map_err(explain)?;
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
        at(&self.file, offset)?.write_all(&self.piece)?;
        self.length += self.piece.len() as u64;
        self.piece.truncate(HEADER_BYTES);
        match slot(&mut self.streams, self.current) {
            Some((_, last)) => {
                at(&self.file, std::mem::replace(last, offset) + 8)?.write_all(&offset.to_le_bytes())
            }
            none => {
                *none = Some((offset, offset));
                Ok(())
            }
        }
    }
}

fn at(mut file: &File, offset: u64) -> io::Result<&File> {
    file.seek(SeekFrom::Start(offset)).map(|_| file)
}

fn explain(cause: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    let message = format!("cannot use a temporary file in {} (TMPDIR moves it): {cause}", folder.display());
    io::Error::new(cause.kind(), message)
}
