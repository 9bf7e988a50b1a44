//! Unpacks the shared library that the program carries.

use std::env;
use std::ffi::c_ulong;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};

pub const LIBRARY: &str = "libringtrace.so";
const MONO_MODULE: &str = "libmono-profiler-ringtrace.so";
const SYSTEM_CACHE: &str = "/var/cache/ringtrace";
const FILES: [(&str, &[u8]); 2] = [
    (LIBRARY, include_bytes!(concat!(env!("OUT_DIR"), "/libringtrace.so"))),
    ("ringtrace.h", include_bytes!(concat!(env!("OUT_DIR"), "/ringtrace.h"))),
];
const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "-", env!("RINGTRACE_LIBRARY_HASH"));

pub fn print_folder() -> anyhow::Result<ExitCode> {
    io::stdout().write_all(&[folder()?.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

/// The folder that holds this build's library: in the user's cache, or else a temporary folder.
pub fn folder() -> anyhow::Result<PathBuf> {
    let mut failures = Vec::new();
    for parent in users_cache().into_iter().chain(temporary_folders()) {
        match unpack(&parent) {
            Ok(folder) => return Ok(folder),
            Err(error) => failures.push(format!("{}: {error:#}", parent.display())),
        }
    }
    bail!(
        "cannot unpack the shared library; set XDG_CACHE_HOME to a writable folder ({})",
        failures.join("; ")
    )
}

/// As [`folder`], but if the program may change its user, a folder that every user can read.
///
/// A temporary folder is the last choice: once it has been cleaned away, another user can make it
/// anew, while a daemon may still have it in `LD_PRELOAD`.
pub fn folder_for_record() -> anyhow::Result<PathBuf> {
    let parents = users_cache().into_iter().chain([SYSTEM_CACHE.into()]).chain(temporary_folders());
    let mut public = parents.filter(|parent| can_change_user() && is_reachable_by_all(parent));
    public.find_map(|parent| unpack(&parent).ok()).map_or_else(folder, Ok)
}

fn user() -> u32 {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() }
}

/// Otherwise only a setuid program can, and the loader preloads nothing into that.
fn can_change_user() -> bool {
    const CAP_SETUID: c_ulong = 7;
    let is_set = libc::PR_CAP_AMBIENT_IS_SET as c_ulong;
    // SAFETY: it only asks whether programs inherit the capability.
    user() == 0 || unsafe { libc::prctl(libc::PR_CAP_AMBIENT, is_set, CAP_SETUID, 0usize, 0usize) } == 1
}

fn absolute(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

pub fn users_cache() -> Option<PathBuf> {
    Some(absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?.join("ringtrace"))
}

fn temporary_folders() -> impl Iterator<Item = PathBuf> {
    let bases = [absolute("TMPDIR"), Some("/tmp".into()), Some("/var/tmp".into())];
    bases.into_iter().flatten().map(|base| base.join(format!("ringtrace-{}", user())))
}

/// Whether every user can pass through the folders above `path`. They must be there already, since
/// the umask may close those that are made.
fn is_reachable_by_all(path: &Path) -> bool {
    let is_open = |folder: &Path| fs::metadata(folder).is_ok_and(|status| status.mode() & 0o011 == 0o011);
    let Some(above) = path.parent() else { return false };
    above.ancestors().all(is_open) && above.canonicalize().is_ok_and(|real| real.ancestors().all(is_open))
}

/// Lets every user read a folder of ours, whatever the umask was when it was made.
fn open_to_all(folder: &Path) -> io::Result<()> {
    let mode = fs::metadata(folder)?.mode();
    if mode & 0o055 == 0o055 { Ok(()) } else { fs::set_permissions(folder, Permissions::from_mode(0o755)) }
}

/// Whether the loader could map code from there. Hardened systems mount `/tmp` with `noexec`.
fn allows_code(folder: &Path) -> io::Result<bool> {
    let folder = fs::File::open(folder)?;
    // SAFETY: zeros are a valid place for the result.
    let mut status: libc::statvfs = unsafe { std::mem::zeroed() };
    // SAFETY: the descriptor is open. If the call fails, no flag is set.
    unsafe { libc::fstatvfs(folder.as_raw_fd(), &mut status) };
    Ok(status.f_flag & libc::ST_NOEXEC == 0)
}

fn unpack(parent: &Path) -> anyhow::Result<PathBuf> {
    let is_separator = |byte: &u8| b" :".contains(byte);
    ensure!(
        !parent.as_os_str().as_bytes().iter().any(is_separator),
        "LD_PRELOAD cannot hold a space or colon"
    );
    let folder = parent.join(BUILD);
    DirBuilder::new().recursive(true).mode(0o755).create(parent)?;
    // Code from here is loaded into the user's programs, so nobody else may have written it.
    let owner = fs::symlink_metadata(parent)?;
    ensure!(owner.uid() == user() && fs::metadata(parent)?.mode() & 0o022 == 0, "others can write to it");
    ensure!(allows_code(parent)?, "it is mounted with `noexec`");
    DirBuilder::new().recursive(true).mode(0o755).create(&folder)?;
    open_to_all(parent).and_then(|()| open_to_all(&folder))?;
    for (name, content) in FILES {
        let path = folder.join(name);
        if !fs::metadata(&path).is_ok_and(|file| file.len() == content.len() as u64) {
            // Renamed into place, so that a second ringtrace never loads half a file.
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(content)?;
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            file.persist(&path).with_context(|| name)?;
        }
    }
    match symlink(LIBRARY, folder.join(MONO_MODULE)) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(folder),
    }
}
