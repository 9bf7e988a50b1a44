//! The file that an export goes to, which changes only once the export is whole.

use std::ffi::CString;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use tempfile::TempPath;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
/// For a new file, before the umask.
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
    Unnamed { target: PathBuf },
    /// For file systems that have no such files.
    Named { temporary: TempPath, target: PathBuf },
}

impl Output {
    /// `-` is standard output.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        let is_stdout = path == Path::new("-");
        let name = if is_stdout { "standard output".into() } else { path.display().to_string() };
        let existing = if is_stdout { metadata_of(io::stdout()) } else { fs::metadata(path).ok() };
        if existing.as_ref().is_some_and(|output| inputs.iter().any(|input| is_same_file(input, output))) {
            bail!("{name} is the trace that is being read; choose another output");
        }
        let opened = if is_stdout {
            io::stdout()
                .as_fd()
                .try_clone_to_owned()
                .map(|descriptor| (descriptor.into(), Placement::InPlace))
        } else {
            open(path, existing)
        };
        let (file, placement) = opened.with_context(|| format!("cannot write {name}"))?;
        Ok(Self { file, name, placement })
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// Puts the file in its place.
    pub fn commit(self) -> anyhow::Result<()> {
        let moved = match self.placement {
            Placement::InPlace => Ok(()),
            Placement::Unnamed { target } => self.file.sync_data().and_then(|()| {
                let linked = temporary_files().make_in(folder_of(&target), |name| link(&self.file, name))?;
                Ok(linked.into_temp_path().persist(&target)?)
            }),
            Placement::Named { temporary, target } => {
                self.file.sync_data().and_then(|()| Ok(temporary.persist(target)?))
            }
        };
        moved.with_context(|| format!("cannot write {}", self.name))
    }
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

fn metadata_of(stream: impl AsFd) -> Option<Metadata> {
    File::from(stream.as_fd().try_clone_to_owned().ok()?).metadata().ok()
}

fn is_same_file(input: &Path, output: &Metadata) -> bool {
    let input = if input == Path::new("-") { metadata_of(io::stdin()) } else { fs::metadata(input).ok() };
    output.is_file() && input.is_some_and(|input| (input.dev(), input.ino()) == (output.dev(), output.ino()))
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
    } else if target.as_os_str().as_bytes().ends_with(b"/") {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let folder = folder_of(&target);
    let unnamed = OpenOptions::new().write(true).mode(USUAL_MODE).custom_flags(libc::O_TMPFILE).open(folder);
    let (file, placement) = match unnamed {
        Ok(file) if descriptor_path(&file).exists() => (file, Placement::Unnamed { target }),
        _ => {
            // The next error would name the temporary file, which means nothing to the user.
            fs::metadata(folder)?;
            let named =
                temporary_files().permissions(Permissions::from_mode(USUAL_MODE)).tempfile_in(folder)?;
            let (file, temporary) = named.into_parts();
            (file, Placement::Named { temporary, target })
        }
    };
    if let Some(existing) = existing {
        // Some file systems have no permissions to keep.
        let _ = file.set_permissions(existing.permissions());
    }
    Ok((file, placement))
}

/// Where a path leads, whether or not a file is there yet. `None` for an open descriptor, such as
/// `/dev/stdout`, whose file must not be replaced.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(Some(path)) };
        let folder = folder_of(&path).canonicalize()?;
        if folder.starts_with("/proc") {
            return Ok(None);
        }
        path = folder.join(next);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn temporary_files() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".ringtrace-");
    builder
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Gives an unnamed file a name.
fn link(file: &File, name: &Path) -> io::Result<()> {
    let from = CString::new(descriptor_path(file).as_os_str().as_bytes())?;
    let to = CString::new(name.as_os_str().as_bytes())?;
    let here = libc::AT_FDCWD;
    // SAFETY: both paths are NUL-terminated strings that outlive the call.
    match unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
