//! Which file a process that drains its own rings writes.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

use ringtrace_trace::format::{TraceFile, writer_of};
use ringtrace_trace::{Error, TraceWriter};

use super::state::Origin;
use crate::current;
use crate::drain::Flight;
use crate::sys::output::{claim_beside, empty, is_special, try_claim, with_pid};
use crate::sys::{ChildCopy, GuardedFile, clock, process};

pub(super) struct Output {
    file: GuardedFile,
    pub(super) asked: PathBuf,
    /// The name that it turned out to have.
    path: PathBuf,
}

impl Output {
    /// Opens `asked`, or a name with the pid in it if that file is another recording's.
    ///
    /// A recording that the environment or a hook started passes its origin, since related processes are
    /// given the same name. What a relative has written since then is kept, and what this process wrote
    /// before an `exec` is added to.
    pub(super) fn open(asked: &Path, origin: Option<&Origin>) -> Result<Self, Error> {
        let has_moved = |origin: &&Origin| std::env::current_dir().unwrap_or_default() != origin.folder;
        let place = origin.filter(has_moved).map_or_else(|| asked.into(), |origin| origin.folder.join(asked));
        let path = with_pid(&place, std::process::id());
        let is_parents = origin.is_some_and(|origin| origin.is_fork) && path == place;
        let claimed = match (is_parents, is_special(&path)) {
            (true, true) => Err(io::Error::other("the parent process is writing to it")),
            (true, false) => Ok(None),
            (false, true) => try_claim(&path),
            (false, false) => claim_regular(&path, origin),
        };
        let claimed = claimed
            .and_then(|file| file.map_or_else(|| claim_beside(&path), |file| Ok((path.clone(), file))));
        let (path, file) =
            claimed.map_err(|error| Error::io(format_args!("cannot write {}", path.display()), error))?;
        Ok(Self { file: GuardedFile::from_file(file), asked: asked.into(), path })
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
        Flight::new(size, self.into_file(), &path)
    }
}

/// The file, locked and ready to be written; `None` if it is another's.
fn claim_regular(path: &Path, origin: Option<&Origin>) -> io::Result<Option<File>> {
    let Some(mut file) = try_claim(path)? else { return Ok(None) };
    let mut header = [0; 24];
    let writer = file.read_exact(&mut header).ok().and_then(|()| writer_of(&header));
    if let Some((origin, writer)) = origin.zip(writer) {
        let written =
            file.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        if writer == process::identity() && !has_recorded_before() {
            return Ok(Some(file));
        } else if writer != process::identity() && (origin.unix_ns..=clock::unix_ns()).contains(&written) {
            return Ok(None);
        }
    }
    empty(&file).map(|()| Some(file))
}

/// Whether this program, rather than one that it replaced, has had a recording.
fn has_recorded_before() -> bool {
    current::arena().is_some_and(|arena| arena.header().progress.load(Relaxed) > 0)
}
