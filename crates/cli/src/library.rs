//! Unpacks the shared library that the program carries.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};

pub const LIBRARY: &str = "libringtrace.so";
const MONO_MODULE: &str = "libmono-profiler-ringtrace.so";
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
    // SAFETY: `geteuid` has no preconditions.
    let user = unsafe { libc::geteuid() };
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    let temporary = [absolute("TMPDIR"), Some("/tmp".into()), Some("/var/tmp".into())];
    let parents = cache.map(|cache| cache.join("ringtrace")).into_iter();
    let parents =
        parents.chain(temporary.into_iter().flatten().map(|base| base.join(format!("ringtrace-{user}"))));
    let mut failures = Vec::new();
    for parent in parents {
        match unpack(&parent, user) {
            Ok(folder) => return Ok(folder),
            Err(error) => failures.push(format!("{}: {error:#}", parent.display())),
        }
    }
    bail!(
        "cannot unpack the shared library; set XDG_CACHE_HOME to a writable folder ({})",
        failures.join("; ")
    )
}

fn unpack(parent: &Path, user: u32) -> anyhow::Result<PathBuf> {
    let is_separator = |byte: &u8| b" :".contains(byte);
    ensure!(
        !parent.as_os_str().as_bytes().iter().any(is_separator),
        "LD_PRELOAD cannot hold a space or colon"
    );
    let folder = parent.join(BUILD);
    DirBuilder::new().recursive(true).mode(0o755).create(parent)?;
    // Code from here is loaded into the user's programs, so nobody else may have written it.
    let owner = fs::symlink_metadata(parent)?;
    ensure!(owner.uid() == user && fs::metadata(parent)?.mode() & 0o022 == 0, "others can write to it");
    DirBuilder::new().recursive(true).mode(0o755).create(&folder)?;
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
