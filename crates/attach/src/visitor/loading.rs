//! Has a borrowed thread load the shared library.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, anyhow};
use ringtrace::unstable::attach::GUEST_MARK;

use super::borrowed::Borrowed;
use crate::image::Memory;
use crate::process::Process;

/// Before glibc 2.34 `dlopen` is in a library that the program may not have, and the C library has this instead.
const OLD_DLOPEN: &str = "__libc_dlopen_mode";

fn function(process: &Process, name: &str) -> Option<u64> {
    let of_system =
        process.images.iter().filter(|image| ["libc.so.6", "libdl.so.2"].contains(&image.name.as_str()));
    of_system.into_iter().find_map(|image| image.find(process, name))
}

/// Loads it, and leaves the thread's `errno` as it was.
pub(super) fn load(thread: &mut Borrowed<'_>, process: &Process, library: &Path) -> anyhow::Result<()> {
    let errno = thread.ask(function(process, "__errno_location").context("its C library has no `errno`")?)?;
    let before = process.bytes(errno, 4);
    // A call that did not come back may hold the loader's lock, so only a refusal is followed by another attempt.
    let is_loaded = can_see(process, library) && load_by_path(thread, process, library)?.is_ok();
    let loaded = if is_loaded { Ok(()) } else { load_from_memory(thread, process, library)? };
    thread.write(errno, &before)?;
    loaded.map_err(|why| anyhow!("its loader refuses the library: {why}"))
}

/// What came of a call of the loader that has returned. The error is the loader's.
type Opened = Result<(), String>;

/// Whether the process has the same file by that name.
fn can_see(process: &Process, library: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    let its = library.strip_prefix("/").ok().and_then(|path| identity(&process.path_of("root").join(path)));
    its.is_some() && its == identity(library)
}

fn load_by_path(thread: &mut Borrowed<'_>, process: &Process, library: &Path) -> anyhow::Result<Opened> {
    let parts = [library.parent(), Some(GUEST_MARK.as_ref()), library.file_name().map(Path::new)];
    open(
        thread,
        process,
        &parts.map(|part| part.map_or(&[][..], |part| part.as_os_str().as_bytes())).concat(),
    )
}

/// For a process that cannot read our file: one in a container, or of another user.
fn load_from_memory(thread: &mut Borrowed<'_>, process: &Process, library: &Path) -> anyhow::Result<Opened> {
    thread.write(thread.data(), b"libringtrace.so\0")?;
    let descriptor = thread.system_call(libc::SYS_memfd_create, &[thread.data(), libc::MFD_CLOEXEC.into()]);
    let descriptor =
        descriptor.context("it can neither read the library nor make a file in memory for it")?;
    let copied =
        fs::read(library).and_then(|bytes| fs::write(process.path_of(&format!("fd/{descriptor}")), bytes));
    let path = format!("/proc/self/fd{GUEST_MARK}{descriptor}");
    let loaded = copied
        .context("cannot copy the library into it")
        .and_then(|()| open(thread, process, path.as_bytes()));
    let closed = thread.system_call(libc::SYS_close, &[descriptor]);
    loaded.and_then(|opened| closed.map(|_| opened))
}

fn open(thread: &mut Borrowed<'_>, process: &Process, path: &[u8]) -> anyhow::Result<Opened> {
    /// What the old function needs, to know that it is not called by the C library for itself.
    const AS_DLOPEN: u64 = 0x8000_0000;
    let modern = function(process, "dlopen").map(|address| (address, 0));
    let (dlopen, flags) = modern
        .or_else(|| Some((function(process, OLD_DLOPEN)?, AS_DLOPEN)))
        .context("its C library has no `dlopen`")?;
    thread.write(thread.data(), &[path, b"\0"].concat())?;
    thread.call(dlopen, [thread.data(), libc::RTLD_NOW as u64 | flags])?;
    let error = function(process, "dlerror").map_or(Ok(0), |dlerror| thread.ask(dlerror))?;
    Ok(Process::open(process.pid)?.library().map(drop).ok_or_else(|| process.text(error, 1024)))
}
