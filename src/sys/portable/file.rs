//! Files. A Rust program does not close descriptors that are not its own, so they need no guard.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};

/// Prints one line on standard error.
pub fn warn(message: impl Display) {
    write_error(format!("ringtrace: {message}\n").as_bytes());
}

pub(crate) fn write_error(line: &[u8]) {
    super::os::write_error(line);
}

/// The file of a trace.
#[derive(Debug)]
pub struct GuardedFile(File);

impl GuardedFile {
    /// Takes over an open file.
    pub fn from_file(file: File) -> Self {
        Self(file)
    }

    pub(crate) fn for_child(&self) -> ChildCopy {
        ChildCopy
    }
}

impl Write for GuardedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for GuardedFile {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes)
    }
}

/// A forked child keeps its copy until it calls `exec`.
#[derive(Debug)]
pub(crate) struct ChildCopy;

impl ChildCopy {
    pub(crate) fn close(&self) {}
}

pub(crate) fn leave_the_programs_descriptors() {}
