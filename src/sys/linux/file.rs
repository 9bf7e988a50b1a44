//! Descriptors in a process that is not ours.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;

use super::tasks::exit_if_only_ours_are_left;
use super::thread::KeepErrno;

/// Programs get the lowest free descriptor, so one this high is seldom reused.
const HIGH_DESCRIPTOR: i32 = 768;

/// Prints one line on standard error, without the lock that `eprintln!` takes.
pub fn warn(message: impl Display) {
    write_error(format!("ringtrace: {message}\n").as_bytes());
}

pub(crate) fn write_error(line: &[u8]) {
    let _errno = KeepErrno::new();
    // SAFETY: the pointer and length are those of `line`.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// A file that is checked before each use, since the traced program may close its descriptor and
/// open one of its own under the same number.
#[derive(Debug)]
pub struct GuardedFile {
    file: ManuallyDrop<File>,
    identity: Option<(u64, u64)>,
}

fn identity(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl GuardedFile {
    /// Takes over an open file, pipe or socket.
    pub fn from_file(file: File) -> Self {
        // SAFETY: duplicating a descriptor that we own disturbs nothing.
        let high = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR) };
        // SAFETY: the duplicate is new, and has no other owner.
        let file = if high < 0 { file } else { unsafe { File::from_raw_fd(high) } };
        Self { identity: identity(&file), file: ManuallyDrop::new(file) }
    }

    /// The file, if the descriptor is still ours.
    pub(crate) fn checked(&self) -> io::Result<&File> {
        if self.identity.is_some() && identity(&self.file) == self.identity {
            Ok(&self.file)
        } else {
            Err(io::Error::other("the program closed the descriptor"))
        }
    }

    /// What a forked child needs to close its copy.
    pub(crate) fn for_child(&self) -> ChildCopy {
        ChildCopy { descriptor: self.file.as_raw_fd(), identity: self.identity }
    }
}

impl Write for GuardedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.checked()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for GuardedFile {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.checked()?.read(bytes) {
                // Sockets have a timeout, so that a thread of ours never keeps the process alive.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => exit_if_only_ours_are_left(),
                result => return result,
            }
        }
    }
}

impl Drop for GuardedFile {
    fn drop(&mut self) {
        if self.checked().is_ok() {
            // SAFETY: the file is not used again.
            unsafe { ManuallyDrop::drop(&mut self.file) };
        }
    }
}

/// A forked child's copy of a [`GuardedFile`], whose owning thread the child does not have.
#[derive(Debug)]
pub(crate) struct ChildCopy {
    descriptor: RawFd,
    identity: Option<(u64, u64)>,
}

impl ChildCopy {
    pub(crate) fn close(&self) {
        // SAFETY: the wrapper closes the descriptor only if it is still the file that we opened.
        let file = ManuallyDrop::new(unsafe { File::from_raw_fd(self.descriptor) });
        drop(GuardedFile { file, identity: self.identity });
    }
}

/// Gives this thread a table with only the standard streams. Before Linux 5.9 it fails, and does nothing.
pub(crate) fn leave_the_programs_descriptors() {
    // SAFETY: the table is copied before anything is closed, and this thread uses none of its descriptors.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
}
