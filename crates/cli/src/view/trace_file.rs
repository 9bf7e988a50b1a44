//! The file that is being viewed, which many threads read at once.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use ringtrace_mono_formats::mlpd;
use ringtrace_trace::{Image, MethodKind, Reader, Resolver, Symbol, TraceWriter};
use serde::{Deserialize, Serialize};

use crate::input;
use crate::input::Symbolizer;

/// The start of a trace has its process id and the time of day.
const START_BYTES: u64 = 4096;

/// Tells a finished file from any other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub length: u64,
    modified: SystemTime,
    start: u32,
}

pub struct TraceFile {
    pub file: File,
    /// Whether `file` is a temporary copy in our own format.
    pub is_converted: bool,
    symbols: SharedSymbols,
}

impl TraceFile {
    pub fn open(path: &Path) -> Result<Self> {
        let cannot_open = || format!("cannot open {}", path.display());
        let is_file = path.metadata().with_context(cannot_open)?.is_file();
        ensure!(is_file, "{} is no regular file, which `view` needs to move about in", path.display());
        let mut file = File::open(path).with_context(cannot_open)?;
        let start = start_of(&file)?;
        let is_converted = mlpd::is_mlpd(&start) || ringtrace_mono_formats::aot::is_aotprofile(&start);
        if is_converted {
            file = tempfile::tempfile().context("cannot make a temporary file")?;
            input::Options::default().read(&[path.into()], &mut TraceWriter::new(file.try_clone()?))?;
        }
        Ok(Self { file, is_converted, symbols: SharedSymbols::default() })
    }

    pub fn fingerprint(&self) -> io::Result<Fingerprint> {
        let (about, mut crc) = (self.file.metadata()?, flate2::Crc::new());
        crc.update(&start_of(&self.file)?);
        Ok(Fingerprint { length: about.len(), modified: about.modified()?, start: crc.sum() })
    }

    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { file: &self.file, position: 0 }
    }

    /// Sets a reader up as `report` does.
    pub fn prepare<R: Read + Send>(&self, reader: Reader<R>) -> Reader<R> {
        reader.ordering_only_calls().resolver(Box::new(self.symbols.clone()))
    }
}

fn start_of(file: &File) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    Cursor { file, position: 0 }.take(START_BYTES).read_to_end(&mut start)?;
    Ok(start)
}

/// A place in the file that is one reader's own.
pub struct Cursor<'a> {
    file: &'a File,
    position: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(self.file, buffer, self.position);
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(self.file, buffer, self.position);
        count.inspect(|&count| self.position += count as u64)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        self.position = position;
        Ok(position)
    }
}

/// Debug information is loaded once, however often the trace is read.
#[derive(Clone, Default)]
struct SharedSymbols(Arc<Mutex<Symbolizer>>);

impl SharedSymbols {
    fn lock(&self) -> MutexGuard<'_, Symbolizer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Resolver for SharedSymbols {
    fn resolve(&mut self, image: &Image, offset: u64, kind: MethodKind) -> Vec<Symbol> {
        self.lock().resolve(image, offset, kind)
    }

    fn function_start(&mut self, image: &Image, offset: u64) -> Option<u64> {
        self.lock().function_start(image, offset)
    }

    fn why_nameless(&mut self, image: &Image) -> Option<&'static str> {
        self.lock().why_nameless(image)
    }
}
