//! The names that a JIT compiler publishes in `/tmp/perf-PID.map`, as `node --perf-basic-prof` and `mono --jitmap` do.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::elf::open_regular;

/// No more of the file is read.
const MAX_BYTES: u64 = 256 << 20;

/// The map of one process, which may still be growing.
#[derive(Debug, Default)]
pub struct PerfMap {
    /// Where the file may be.
    paths: Vec<PathBuf>,
    /// Anyone can write to `/tmp`, so the file must be root's, ours, or this user's.
    owner: Option<u32>,
    bytes_read: u64,
    /// The end and the name of each piece of code, by its start. None overlap.
    code: BTreeMap<u64, (u64, Box<str>)>,
}

impl PerfMap {
    /// For the process that is `pid` here, and `own_pid` to itself.
    pub fn of(pid: u32, own_pid: u32) -> Self {
        let (folder, name) = (format!("/proc/{pid}"), format!("/tmp/perf-{own_pid}.map"));
        let paths = [Some(format!("{folder}/root{name}")), (pid == own_pid).then_some(name)];
        let owner = fs::metadata(folder).ok().map(|folder| folder.uid());
        Self { paths: paths.into_iter().flatten().map(PathBuf::from).collect(), owner, ..Self::default() }
    }

    /// Reads what has been added to the file.
    pub fn catch_up(&mut self) {
        let read = || {
            let mut file = self.paths.iter().find_map(|path| open_regular(path))?;
            // SAFETY: it only reads the process's user.
            let trusted = [Some(0), Some(unsafe { libc::geteuid() }), self.owner];
            trusted.contains(&Some(file.metadata().ok()?.uid())).then_some(())?;
            let mut added = Vec::new();
            file.seek(SeekFrom::Start(self.bytes_read)).ok()?;
            file.take(MAX_BYTES - self.bytes_read).read_to_end(&mut added).ok().map(|_| added)
        };
        let added = read().unwrap_or_default();
        self.bytes_read += self.add_lines(&added) as u64;
    }

    /// Takes lines of `START SIZE NAME`, and gives how many bytes the whole ones have.
    pub fn add_lines(&mut self, text: &[u8]) -> usize {
        let whole = memchr::memrchr(b'\n', text).map_or(0, |last| last + 1);
        let number = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
        for line in String::from_utf8_lossy(&text[..whole]).lines() {
            let mut words = line.splitn(3, ' ');
            let mut piece = || Some((number(words.next()?)?, number(words.next()?)?, words.next()?));
            let Some((start, size @ 1.., name)) = piece() else { continue };
            // Later code takes the place of earlier.
            let end = start.saturating_add(size);
            while let Some((&old, _)) = self.code.range(..end).next_back().filter(|(_, old)| old.0 > start) {
                self.code.remove(&old);
            }
            self.code.insert(start, (end, name.into()));
        }
        whole
    }

    /// The name of the code at `address`.
    pub fn name(&self, address: u64) -> Option<String> {
        let (_, (end, name)) = self.code.range(..=address).next_back()?;
        (address < *end).then(|| name.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_code_replaces_earlier_and_half_a_line_waits() {
        let (mut map, whole) = (PerfMap::default(), "10 10 old\n30 8 JS:*f a.js:1\nnonsense\n0x18 0x4 new\n");
        assert_eq!(map.add_lines(format!("{whole}40 10 ha").as_bytes()), whole.len());
        let names = [0x10, 0x18, 0x37, 0x38, 0x40].map(|address| map.name(address).unwrap_or_default());
        assert_eq!(names, ["", "new", "JS:*f a.js:1", "", ""]);
    }
}
