//! Opens a recording's file without harming another's.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use ringtrace_trace::format::{TraceFile, writer_of};
use ringtrace_trace::{Error, TraceWriter};

use crate::drain::Flight;
use crate::sys::{self, ChildCopy, GuardedFile, process};

/// Where a trace goes unless `output` says otherwise.
pub const DEFAULT: &str = "trace.rtrace";

pub(super) struct Output {
    file: GuardedFile,
    path: PathBuf,
}

/// `path` with `%p` as `pid`.
pub fn with_pid(path: &Path, pid: u32) -> PathBuf {
    path.to_str().map_or_else(|| path.into(), |text| text.replace("%p", &pid.to_string()).into())
}

/// Creates `STEM.LABEL.EXTENSION` beside `path`, for the first number whose label is not taken.
pub(crate) fn numbered(label: impl Fn(u32) -> String, path: &Path) -> (PathBuf, io::Result<File>) {
    let mut number = 0;
    loop {
        number += 1;
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!(".{}", label(number)));
        if let Some(extension) = path.extension() {
            name.extend([".".as_ref(), extension]);
        }
        let candidate = path.with_file_name(name);
        match File::create_new(&candidate) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => return (candidate, created),
        }
    }
}

impl Output {
    /// Opens `asked`, or a name with the pid in it if that file is another live recording's.
    ///
    /// A recording that the environment started passes the time since when it has been meant to run.
    /// What was written after that is a relative's, and is kept; what this process wrote before an
    /// `exec` is added to.
    pub(super) fn open(asked: &Path, meant_since_unix_ns: Option<u64>, is_fork: bool) -> Result<Self, Error> {
        let pid = std::process::id();
        let path = with_pid(asked, pid);
        let refuse = |path: &Path, error| Error::io(format_args!("cannot write {}", path.display()), error);
        let is_special = path.metadata().is_ok_and(|existing| !existing.is_file());
        let is_parents = is_fork && path == asked;
        let taken = match (is_parents, is_special) {
            (true, true) => Err(io::Error::other("the parent process is writing to it")),
            (true, false) => Ok(None),
            (false, true) => OpenOptions::new().write(true).open(&path).map(Some),
            (false, false) => take_regular(&path, meant_since_unix_ns),
        };
        let (path, file) = match taken.map_err(|error| refuse(&path, error))? {
            Some(file) => (path, file),
            None => {
                let label = |number| if number == 1 { pid.to_string() } else { format!("{pid}-{number}") };
                let (own, file) = numbered(label, &path);
                let file = file.map_err(|error| refuse(&own, error))?;
                sys::warn(format_args!(
                    "{} is another process's, so this one writes {}",
                    path.display(),
                    own.display()
                ));
                (own, file)
            }
        };
        Ok(Self { file: GuardedFile::from_file(file), path })
    }

    pub(super) fn for_child(&self) -> ChildCopy {
        self.file.for_child()
    }

    fn into_file(self) -> TraceFile {
        TraceFile::new(self.file, self.path.display(), process::identity())
    }

    pub(super) fn into_writer(self) -> TraceWriter {
        TraceWriter::in_file(self.into_file(), true)
    }

    pub(super) fn into_flight(self, size: u64) -> Flight {
        let path = self.path.clone();
        Flight::new(size, self.into_file(), true, &path)
    }
}

/// The file, locked and ready to be written; `None` if it is another's.
fn take_regular(path: &Path, meant_since_unix_ns: Option<u64>) -> io::Result<Option<File>> {
    let file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
    // A file system without locks gets no protection, rather than no trace.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Ok(None);
    }
    let mut header = [0; 24];
    let writer = file.read_exact_at(&mut header, 0).ok().and_then(|()| writer_of(&header));
    if let Some((since, writer)) = meant_since_unix_ns.zip(writer) {
        let existing = file.metadata()?;
        let written = existing.mtime() as u64 * 1_000_000_000 + existing.mtime_nsec() as u64;
        if writer == process::identity() && !has_recorded_before() {
            return Ok(Some(file));
        } else if writer != process::identity() && (since..=sys::clock::unix_ns()).contains(&written) {
            return Ok(None);
        }
    }
    file.set_len(0)?;
    Ok(Some(file))
}

/// Whether this program, rather than one that it replaced, has had a recording.
fn has_recorded_before() -> bool {
    super::current_arena()
        .is_some_and(|arena| arena.header().progress.load(std::sync::atomic::Ordering::Relaxed) > 0)
}
