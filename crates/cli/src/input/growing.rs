//! A trace that may still be written.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::time::Duration;

/// How long a read waits for more.
const LULL: Duration = Duration::from_millis(50);

/// Whoever writes a trace holds its lock, except on Windows.
pub fn is_being_written(file: &File) -> bool {
    matches!(file.try_lock_shared().map(|()| file.unlock()), Err(std::fs::TryLockError::WouldBlock))
}

#[cfg(unix)]
fn becomes_readable(pipe: &File) -> bool {
    let mut poll =
        libc::pollfd { fd: std::os::fd::AsRawFd::as_raw_fd(pipe), events: libc::POLLIN, revents: 0 };
    // SAFETY: `poll` is one valid entry.
    unsafe { libc::poll(&mut poll, 1, LULL.as_millis() as i32) > 0 }
}

#[cfg(not(unix))]
fn becomes_readable(_pipe: &File) -> bool {
    true
}

/// A file or a pipe that says `WouldBlock` when nothing more has come for a while.
pub struct Growing(pub File);

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let status = self.0.metadata()?;
        if !status.is_file() && !becomes_readable(&self.0) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        match self.0.read(buffer)? {
            0 if status.is_file() && status.len() < self.0.stream_position()? => {
                Err(io::Error::other("a new recording has replaced it"))
            }
            // What came before the writer let go is read first.
            0 if status.is_file() && !is_being_written(&self.0) => self.0.read(buffer),
            0 if status.is_file() => {
                std::thread::sleep(LULL);
                Err(io::ErrorKind::WouldBlock.into())
            }
            count => Ok(count),
        }
    }
}
