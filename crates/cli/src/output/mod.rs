//! A file that a reading command writes. One that is there already changes only once the new one is
//! whole, so a failure, such as a full disk, loses nothing.

#[cfg(target_os = "linux")]
mod unnamed;

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use same_file::Handle;
use tempfile::TempPath;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
/// For a new file, before the umask.
#[cfg(unix)]
const USUAL_MODE: u32 = 0o666;

pub struct Output {
    file: File,
    /// As the user gave it.
    name: String,
    placement: Placement,
}

enum Placement {
    /// A pipe, a device, or a descriptor that the shell opened.
    InPlace,
    /// A file without a name, of which even a kill leaves nothing.
    #[cfg(target_os = "linux")]
    Unnamed { target: PathBuf },
    /// For file systems that have no such files.
    Named { temporary: TempPath, target: PathBuf },
    /// For a file that may be written in a folder that may not: the new one is made elsewhere.
    Elsewhere { target: PathBuf },
}

impl Output {
    /// `-` is standard output.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        let is_stdout = path == Path::new("-");
        let name = if is_stdout { "standard output".into() } else { path.display().to_string() };
        if regular_file(path, Handle::stdout).is_some_and(|it| {
            inputs.iter().any(|input| regular_file(input, Handle::stdin).as_ref() == Some(&it))
        }) {
            bail!("{name} is the trace that is being read; choose another output");
        }
        let opened = if is_stdout {
            Handle::stdout().and_then(|out| out.as_file().try_clone()).map(|file| (file, Placement::InPlace))
        } else {
            open(path, fs::metadata(path).ok())
        };
        let (file, placement) = opened.with_context(|| format!("cannot write {name}"))?;
        Ok(Self { file, name, placement })
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// Puts the file in its place.
    pub fn commit(self) -> anyhow::Result<()> {
        place(&self.file, self.placement).with_context(|| format!("cannot write {}", self.name))
    }
}

/// Writes a whole file, which may be one that was read; `-` is standard output.
pub fn write(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    let output = Output::create(path, &[])?;
    (&output).write_all(bytes)?;
    output.commit()
}

impl Write for &Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = (&self.file).write(bytes);
        written.map_err(|cause| io::Error::new(cause.kind(), format!("cannot write {}: {cause}", self.name)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn place(file: &File, placement: Placement) -> io::Result<()> {
    let (temporary, target) = match placement {
        Placement::InPlace => return Ok(()),
        Placement::Elsewhere { target } => return copy_over(file, &target),
        Placement::Named { temporary, target } => (temporary, target),
        #[cfg(target_os = "linux")]
        Placement::Unnamed { target } => (
            temporary_files().make_in(folder_of(&target), |name| unnamed::link(file, name))?.into_temp_path(),
            target,
        ),
    };
    // Some file systems report a full disk only now.
    file.sync_data()?;
    match temporary.persist(&target) {
        Err(failure) if is_fixed_in_place(&failure.error) => copy_over(file, &target),
        moved => Ok(moved?),
    }
}

/// Whether an error says that a name cannot be given to another file, though the file that has it may
/// well be written. One that is mounted into a container is such a file.
fn is_fixed_in_place(error: &io::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

/// Gives an existing file new contents. The part that needs more room on the disk is written first,
/// and taken back if that fails.
fn copy_over(mut new: &File, target: &Path) -> io::Result<()> {
    let mut old = &OpenOptions::new().write(true).open(target)?;
    let (old_length, new_length) = (old.seek(io::SeekFrom::End(0))?, new.metadata()?.len());
    new.seek(io::SeekFrom::Start(old_length))?;
    if let Err(error) = io::copy(&mut new, &mut old).and_then(|_| old.sync_data()) {
        return old.set_len(old_length).and(Err(error));
    }
    new.rewind()?;
    old.rewind()?;
    io::copy(&mut new.take(old_length), &mut old)?;
    old.set_len(new_length)?;
    old.sync_data()
}

/// What tells a file from others. `-` stands for the `standard` stream. A pipe is not opened, since that could wait.
fn regular_file(path: &Path, standard: fn() -> io::Result<Handle>) -> Option<Handle> {
    let handle = if path == "-" { standard() } else { path.is_file().then(|| Handle::from_path(path))? };
    handle.ok().filter(|it| it.as_file().metadata().is_ok_and(|about| about.is_file()))
}

fn open(path: &Path, existing: Option<Metadata>) -> io::Result<(File, Placement)> {
    let target = follow_links(path)?.filter(|_| existing.as_ref().is_none_or(Metadata::is_file));
    let Some(target) = target else {
        let is_file = existing.is_some_and(|existing| existing.is_file());
        return Ok((OpenOptions::new().write(true).append(is_file).open(path)?, Placement::InPlace));
    };
    if existing.is_some() {
        // A rename would pass over a file that its owner made read-only.
        OpenOptions::new().write(true).open(&target)?;
    } else if target.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let (file, placement) = create_beside(target, existing.is_some())?;
    #[cfg(unix)]
    if let Some(existing) = existing.filter(|_| !matches!(placement, Placement::Elsewhere { .. })) {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and some file systems have no owners or permissions to keep.
        let _ = fchown(&file, None, Some(existing.gid()));
        let _ = file.set_permissions(existing.permissions());
        let _ = fchown(&file, Some(existing.uid()), None);
    }
    Ok((file, placement))
}

fn create_beside(target: PathBuf, exists: bool) -> io::Result<(File, Placement)> {
    let folder = folder_of(&target);
    #[cfg(target_os = "linux")]
    if let Some(file) = unnamed::create(folder, USUAL_MODE) {
        return Ok((file, Placement::Unnamed { target }));
    }
    // The next error would name the temporary file, which means nothing to the user.
    fs::metadata(folder)?;
    match temporary_files().tempfile_in(folder) {
        Err(error) if exists && is_fixed_in_place(&error) => {
            Ok((tempfile::tempfile()?, Placement::Elsewhere { target }))
        }
        named => {
            let (file, temporary) = named?.into_parts();
            Ok((file, Placement::Named { temporary, target }))
        }
    }
}

/// Where a path leads, whether or not a file is there yet. `None` for an open descriptor, such as
/// `/dev/stdout`, whose file must not be replaced.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(Some(path)) };
        let folder = folder_of(&path).canonicalize()?;
        if folder.starts_with("/proc") || next.starts_with("fd") && folder == Path::new("/dev") {
            return Ok(None);
        }
        path = folder.join(next);
    }
    Err(io::Error::other("Too many levels of symbolic links"))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn temporary_files() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".ringtrace-");
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(USUAL_MODE));
    builder
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn a_file_that_cannot_be_replaced_is_written_over() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("fixed");
        fs::write(&target, "").unwrap();
        let inode = fs::metadata(&target).unwrap().ino();
        for text in ["first", "a longer second", "third", ""] {
            let mut new = tempfile::tempfile().unwrap();
            new.write_all(text.as_bytes()).unwrap();
            place(&new, Placement::Elsewhere { target: target.clone() }).unwrap();
            assert_eq!(fs::read_to_string(&target).unwrap(), text);
        }
        assert_eq!(fs::metadata(&target).unwrap().ino(), inode);
    }
}
