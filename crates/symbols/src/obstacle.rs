//! Why the loader would not put the shared library into a program.

use std::ffi::CString;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use object::elf::{DF_1_PIE, DT_FLAGS_1, ELFCLASS32, ELFMAG, ET_EXEC};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};

use crate::elf::{Elf, open_regular};

/// What keeps `program` from being traced, and what to do about it. A bare name is looked up in `PATH`.
pub fn obstacle(program: &Path) -> Option<String> {
    let path = locate(program)?;
    let why = privileges(&path).or_else(|| linkage(&path))?;
    Some(format!("`{}` {why}", program.display()))
}

fn locate(program: &Path) -> Option<PathBuf> {
    if program.as_os_str().as_bytes().contains(&b'/') {
        return Some(program.into());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.metadata().is_ok_and(|status| status.is_file() && status.mode() & 0o111 != 0))
}

fn privileges(path: &Path) -> Option<String> {
    let status = path.metadata().ok().filter(|status| status.is_file())?;
    // SAFETY: neither call has preconditions.
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    let what = if status.mode() & libc::S_ISUID != 0 && status.uid() != user {
        "is setuid"
    } else if status.mode() & libc::S_ISGID != 0 && status.gid() != group {
        "is setgid"
    } else if user != 0 && has_capabilities(path) {
        "has file capabilities"
    } else {
        return None;
    };
    Some(format!(
        "{what}, so the loader refuses to preload the tracer. Record a plain copy of it (made with `cp`), \
         as a user who has the rights that it needs"
    ))
}

fn has_capabilities(path: &Path) -> bool {
    CString::new(path.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: both strings are terminated, and a size of 0 only asks for the value's length.
        unsafe { libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) > 0 }
    })
}

fn linkage(path: &Path) -> Option<String> {
    let mut start = [0; 5];
    open_regular(path)?.read_exact(&mut start).ok()?;
    if start[..4] == ELFMAG && start[4] == ELFCLASS32 {
        return Some("is a 32-bit program, and the tracer is 64-bit. Build it without `-m32`".into());
    }
    let elf = Elf::open(path)?;
    let (endian, data) = (elf.parsed().endian(), elf.parsed().data());
    let segments = elf.parsed().elf_program_headers();
    if let Some(loader) = segments.iter().find_map(|segment| segment.interpreter(endian, data).ok()?) {
        let is_musl = String::from_utf8_lossy(loader).contains("ld-musl");
        return (is_musl && cfg!(target_env = "gnu"))
            .then(|| "uses the musl C library, and the tracer uses glibc. Build it against glibc".into());
    }
    // The loader itself names no loader either, yet preloads when it is run as a program.
    let is_pie =
        segments.iter().filter_map(|segment| segment.dynamic(endian, data).ok()?).flatten().any(|entry| {
            entry.tag32(endian) == Some(DT_FLAGS_1) && entry.d_val(endian) & u64::from(DF_1_PIE) != 0
        });
    (is_pie || elf.parsed().elf_header().e_type(endian) == ET_EXEC).then(|| {
        "is statically linked, so the tracer cannot be preloaded into it. Link it dynamically (without \
         `-static`), or, if it is in Rust, add the ringtrace crate to it"
            .into()
    })
}
