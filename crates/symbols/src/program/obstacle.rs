//! Why the loader would not put the shared library into a program.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::linkage::Linkage;

const OWN_MACHINE: Option<u16> = if cfg!(target_arch = "x86_64") {
    Some(object::elf::EM_X86_64)
} else if cfg!(target_arch = "aarch64") {
    Some(object::elf::EM_AARCH64)
} else {
    None
};

pub(super) fn privileges(path: &Path) -> Option<String> {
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

pub(super) fn linkage(program: &Linkage) -> Option<String> {
    let uses_musl = program.loader.as_ref().is_some_and(|name| name.to_string_lossy().contains("ld-musl"));
    let why = if !program.is_64_bit {
        "is a 32-bit program, and the tracer is 64-bit. Build it without `-m32`"
    } else if OWN_MACHINE.is_some_and(|own| own != program.machine) {
        "is built for another processor than the tracer. Record it with a ringtrace for that processor"
    } else if uses_musl && cfg!(target_env = "gnu") {
        "uses the musl C library, and the tracer uses glibc. Build it against glibc"
    } else if program.is_static {
        "is statically linked, so the tracer cannot be preloaded into it. Link it dynamically (without \
         `-static`), or, if it is in Rust, add the ringtrace crate to it"
    } else {
        return None;
    };
    Some(why.into())
}
