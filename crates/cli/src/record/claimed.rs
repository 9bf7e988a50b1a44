//! The output, from before it is known whether there will be a recording. A mistake does not cost the last trace.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::Context;
use ringtrace::unstable::os::{empty, try_claim};

/// A file that nobody else writes, with its content unchanged.
pub struct Claimed<'a> {
    file: File,
    /// Removes it, if it was made for a recording that never began.
    unused: Unused<'a>,
}

struct Unused<'a>(Option<&'a Path>);

impl Drop for Unused<'_> {
    fn drop(&mut self) {
        _ = self.0.map(fs::remove_file);
    }
}

impl<'a> Claimed<'a> {
    pub fn new(path: &'a Path) -> anyhow::Result<Self> {
        let is_new = path.symlink_metadata().is_err();
        let taken = || io::Error::other("another recording is writing to it; give each its own with -o");
        let file = try_claim(path).and_then(|file| file.ok_or_else(taken));
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { file, unused: Unused(is_new.then_some(path)) })
    }

    /// Empties it for the recording.
    pub fn begin(mut self) -> io::Result<File> {
        self.unused.0 = None;
        empty(&self.file).map(|()| self.file)
    }
}
