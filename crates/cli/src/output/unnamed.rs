//! A file that has no name until it is whole.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// `None` if the file system has no such files, or it could not be named later.
pub fn create(folder: &Path, mode: u32) -> Option<File> {
    let file = File::options().read(true).write(true).mode(mode).custom_flags(libc::O_TMPFILE).open(folder);
    file.ok().filter(|file| descriptor_path(file).exists())
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Gives an unnamed file a name.
pub fn link(file: &File, name: &Path) -> io::Result<()> {
    let from = CString::new(descriptor_path(file).as_os_str().as_bytes())?;
    let to = CString::new(name.as_os_str().as_bytes())?;
    let here = libc::AT_FDCWD;
    // SAFETY: both paths are NUL-terminated strings that outlive the call.
    match unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
