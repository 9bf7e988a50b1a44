//! Taking a file to write, without harming another process that was given the same name.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use super::warn;

/// Where a trace goes unless `output` says otherwise.
pub const DEFAULT_OUTPUT: &str = "trace.rtrace";

/// `path` with `%p` as `pid`.
pub fn with_pid(path: &Path, pid: u32) -> PathBuf {
    path.to_str().map_or_else(|| path.into(), |text| text.replace("%p", &pid.to_string()).into())
}

/// Whether `path` is a pipe, a device or the like, which has no lock and cannot be emptied.
pub(crate) fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|existing| !existing.is_file())
}

/// Opens `path` with its content unchanged, and locks it. `None` if another process holds the lock.
pub fn try_claim(path: &Path) -> io::Result<Option<File>> {
    if is_special(path) {
        return File::options().write(true).open(path).map(Some);
    }
    open_locked(path)
}

#[cfg(not(windows))]
fn open_locked(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().read(true).append(true).create(true).open(path)?;
    // A file system without locks gets no protection, rather than no output.
    let is_taken = matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
    Ok((!is_taken).then_some(file))
}

/// A lock would keep readers out too, and a file that is open for appending could not be emptied.
#[cfg(windows)]
fn open_locked(path: &Path) -> io::Result<Option<File>> {
    use std::os::windows::fs::OpenOptionsExt;

    const SHARE_READ_AND_DELETE: u32 = 1 | 4;
    const SHARING_VIOLATION: i32 = 32;
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false).share_mode(SHARE_READ_AND_DELETE);
    match options.open(path) {
        Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => Ok(None),
        opened => opened.map(Some),
    }
}

/// Empties a file, unless it is a pipe or a device.
pub fn empty(mut file: &File) -> io::Result<()> {
    if file.metadata()?.is_file() { file.set_len(0).and_then(|()| file.rewind()) } else { Ok(()) }
}

/// Claims and empties `path`. If another process has it, this one gets a name of its own, and says so.
pub fn claim_output(path: &Path) -> io::Result<(PathBuf, File)> {
    match try_claim(path)? {
        Some(file) => empty(&file).map(|()| (path.into(), file)),
        None => claim_beside(path),
    }
}

/// Creates `STEM.PID.EXTENSION`, since `path` is another process's.
pub(crate) fn claim_beside(path: &Path) -> io::Result<(PathBuf, File)> {
    let pid = std::process::id();
    let label = |number| if number == 1 { pid.to_string() } else { format!("{pid}-{number}") };
    let (own, file) = create_numbered(label, path);
    let file = file?;
    warn(format_args!("{} is another process's, so this one writes {}", path.display(), own.display()));
    Ok((own, file))
}

/// Creates `STEM.LABEL.EXTENSION` beside `path`, for the first number whose label is not taken.
pub(crate) fn create_numbered(label: impl Fn(u32) -> String, path: &Path) -> (PathBuf, io::Result<File>) {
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
