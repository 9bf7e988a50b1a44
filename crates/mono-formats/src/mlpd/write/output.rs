//! The file: buffering, gzip and the header.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use ringtrace_trace::Process;

use super::WriterOptions;
use crate::mlpd::layout::{FILE_MAGIC, VERSION};

const FORMAT: [u8; 2] = [3, 0];
const POINTER_SIZE: u8 = 8;
/// `mprof-report` only prints it.
const CLOCK_COST_NS: u32 = 0;

enum Stream<W: Write> {
    Plain(BufWriter<W>),
    Gzip(Box<GzEncoder<BufWriter<W>>>),
}

pub struct Output<W: Write> {
    stream: Stream<W>,
    /// Bytes so far, before gzip.
    pub written: u64,
    flushed: u64,
}

impl<W: Write> Output<W> {
    pub fn new(out: W, gzip: bool) -> Self {
        let out = BufWriter::with_capacity(32 << 10, out);
        let stream = match gzip {
            true => Stream::Gzip(Box::new(GzEncoder::new(out, Compression::fast()))),
            false => Stream::Plain(out),
        };
        Self { stream, written: 0, flushed: 0 }
    }

    pub fn header(&mut self, options: &WriterOptions, process: &Process, start: u64) -> io::Result<()> {
        let mut bytes = [&FILE_MAGIC[..], &FORMAT, &[VERSION, POINTER_SIZE]].concat();
        bytes.extend((process.start_unix_ns / 1_000_000).to_le_bytes());
        bytes.extend(start.to_le_bytes());
        let flags = 0;
        bytes.extend([CLOCK_COST_NS, flags, process.pid].map(u32::to_le_bytes).as_flattened());
        bytes.extend(options.port.to_le_bytes());
        let description = match options.description.as_str() {
            "" if process.options.starts_with("log") => process.options.clone(),
            "" => format!("ringtrace:{}", process.options),
            given => given.into(),
        };
        for text in [&description, &std::env::consts::ARCH.replace('_', "-"), std::env::consts::OS] {
            bytes.extend((text.len() as u32 + 1).to_le_bytes());
            bytes.extend(text.bytes().chain([0]));
        }
        self.write_all(&bytes)
    }

    pub fn finish(self) -> io::Result<()> {
        match self.stream {
            Stream::Plain(mut out) => out.flush(),
            Stream::Gzip(out) => out.finish()?.flush(),
        }
    }

    fn stream(&mut self) -> &mut dyn Write {
        match &mut self.stream {
            Stream::Plain(out) => out,
            Stream::Gzip(out) => out,
        }
    }
}

impl<W: Write> Write for Output<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.stream().write(bytes)?;
        self.written += length as u64;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        // Even an idle flush makes a gzip stream longer.
        if std::mem::replace(&mut self.flushed, self.written) == self.written {
            return Ok(());
        }
        self.stream().flush()
    }
}
