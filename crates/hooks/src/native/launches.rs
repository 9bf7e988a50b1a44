//! The ways to start a program. Each tells `record` first, so that it misses a program that never reports.
//!
//! A `vfork` child calls these, so nothing here allocates or takes a lock. The C library's own calls from one
//! of these functions to another do not come here.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;

use libc::pid_t;
use ringtrace::unstable::launches::{
    Hindrance, Launch, announce_failed_exec, announce_launch, variable_for_children,
};
use ringtrace::unstable::os::now_ns;

use super::next::interpose;
use super::shielded;

type Text = *const c_char;
type Texts = *const Text;

/// Longer paths are cut, as a notice would cut them.
const MAX_PATH: usize = 456;
const LIBRARY: &[u8] = b"libringtrace.so";

unsafe extern "C" {
    static environ: Texts;
}

/// How a function is told which program to run.
#[derive(Clone, Copy)]
enum Target {
    Path(Text),
    /// A name to look for in `PATH`, unless it has a slash.
    Name(Text),
    /// A path from a folder's descriptor, or with an empty path, the file's own descriptor.
    At(c_int, Text),
}

/// A path on the stack, with a zero after it.
struct PathBuffer {
    bytes: [u8; MAX_PATH + 1],
    length: usize,
}

impl PathBuffer {
    fn new(parts: &[&[u8]]) -> Self {
        let mut path = Self { bytes: [0; _], length: 0 };
        parts.iter().for_each(|part| path.push(part));
        path
    }

    fn push(&mut self, part: &[u8]) {
        self.length += (&mut self.bytes[self.length..MAX_PATH]).write(part).unwrap_or(0);
    }

    fn allows(&self, mode: c_int) -> bool {
        // SAFETY: the path is terminated.
        unsafe { libc::access(self.bytes.as_ptr().cast(), mode) == 0 }
    }

    /// `path` from the folder or file that is open as `descriptor`. `record` has another working folder.
    fn absolute(descriptor: c_int, path: &[u8]) -> Self {
        let mut whole = Self::new(&[]);
        if !path.starts_with(b"/") {
            let mut link = [0; 32];
            // SAFETY: both buffers are as long as is stated, and `link` keeps a zero at its end.
            whole.length = unsafe {
                if descriptor == libc::AT_FDCWD {
                    libc::syscall(libc::SYS_getcwd, whole.bytes.as_mut_ptr(), MAX_PATH) as isize - 1
                } else {
                    let _ = write!(&mut link[..], "/proc/self/fd/{descriptor}");
                    libc::readlink(link.as_ptr().cast(), whole.bytes.as_mut_ptr().cast(), MAX_PATH)
                }
            }
            .max(0) as usize;
            whole.push(if path.is_empty() { b"" } else { b"/" });
        }
        whole.push(path.strip_prefix(b"./").unwrap_or(path));
        whole
    }
}

/// # Safety
/// `text` is null or a C string.
unsafe fn bytes<'a>(text: Text) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// # Safety
/// `environment` is null, or a list of C strings that ends with null.
unsafe fn variable<'a>(environment: Texts, name: &str) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    let entry = |index| unsafe { environment.add(index).read() };
    let mut entries =
        (0..).take_while(|_| !environment.is_null()).map(entry).take_while(|entry| !entry.is_null());
    // SAFETY: as above.
    entries.find_map(|entry| unsafe { bytes(entry) }.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
}

/// The entry of `LD_PRELOAD` that is this library.
fn preloaded_library(list: &[u8]) -> Option<&[u8]> {
    list.split(|byte| b": ".contains(byte)).find(|path| path.ends_with(LIBRARY))
}

/// # Safety
/// As for [`variable`].
unsafe fn hindrance(environment: Texts, (name, value): (&str, &[u8])) -> Option<Hindrance> {
    // SAFETY: the caller's promise, and the last four have no preconditions.
    let (address, preloads, is_privileged) = unsafe {
        let ids = [[libc::getuid(), libc::geteuid()], [libc::getgid(), libc::getegid()]];
        (
            variable(environment, name),
            variable(environment, "LD_PRELOAD"),
            ids.iter().any(|[real, effective]| real != effective),
        )
    };
    match preloads.and_then(preloaded_library).filter(|_| address == Some(value)) {
        None => Some(Hindrance::Environment),
        Some(_) if is_privileged => Some(Hindrance::Privileges),
        Some(library) => {
            (!PathBuffer::new(&[library]).allows(libc::R_OK)).then_some(Hindrance::UnreadableLibrary)
        }
    }
}

/// # Safety
/// The target's text is null or a C string, and `environment` is as for [`variable`].
unsafe fn announce(launch: Launch, target: Target, environment: Texts, since_ns: u64) {
    let Some(expected) = variable_for_children() else { return };
    // SAFETY: the caller's promise. The process's own environment is such a list too.
    shielded(|| unsafe {
        let path = match target {
            Target::Name(name) if !bytes(name).contains(&b'/') => {
                let folders =
                    variable(environ, "PATH").unwrap_or(b"/bin:/usr/bin").split(|&byte| byte == b':');
                let mut found = folders.map(|folder| {
                    PathBuffer::new(&[if folder.is_empty() { b"." } else { folder }, b"/", bytes(name)])
                });
                let found = found.find(|path| path.allows(libc::X_OK));
                PathBuffer::absolute(
                    libc::AT_FDCWD,
                    found.as_ref().map_or(bytes(name), |path| &path.bytes[..path.length]),
                )
            }
            Target::Path(path) | Target::Name(path) => PathBuffer::absolute(libc::AT_FDCWD, bytes(path)),
            Target::At(descriptor, path) => PathBuffer::absolute(descriptor, bytes(path)),
        };
        announce_launch(launch, &path.bytes[..path.length], since_ns, hindrance(environment, expected));
    });
}

/// # Safety
/// As for [`announce`].
unsafe fn exec(target: Target, environment: Texts, next: impl FnOnce() -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { announce(Launch::Exec, target, environment, now_ns()) };
    let failure = crate::sampling::around_exec(next);
    announce_failed_exec();
    failure
}

/// # Safety
/// As for [`announce`], and `pid` is null or a valid place.
unsafe fn spawn(
    pid: *mut pid_t,
    target: Target,
    environment: Texts,
    next: impl FnOnce(*mut pid_t) -> c_int,
) -> c_int {
    let (since_ns, mut own_place) = (now_ns(), 0);
    let pid = if pid.is_null() { &raw mut own_place } else { pid };
    let error = next(pid);
    if error == 0 {
        // SAFETY: the caller's promise.
        unsafe { announce(Launch::Spawn(pid.read() as u32), target, environment, since_ns) };
    }
    error
}

interpose! {
    execve(path: Text, arguments: Texts, environment: Texts) -> c_int, next {
        exec(Target::Path(path), environment, || next(path, arguments, environment))
    }
    execv(path: Text, arguments: Texts) -> c_int, next {
        exec(Target::Path(path), environ, || next(path, arguments))
    }
    execvp(name: Text, arguments: Texts) -> c_int, next {
        exec(Target::Name(name), environ, || next(name, arguments))
    }
    execvpe(name: Text, arguments: Texts, environment: Texts) -> c_int, next {
        exec(Target::Name(name), environment, || next(name, arguments, environment))
    }
    fexecve(file: c_int, arguments: Texts, environment: Texts) -> c_int, next {
        exec(Target::At(file, c"".as_ptr()), environment, || next(file, arguments, environment))
    }
    execveat(folder: c_int, path: Text, arguments: Texts, environment: Texts, flags: c_int) -> c_int, next {
        exec(Target::At(folder, path), environment, || next(folder, path, arguments, environment, flags))
    }
    posix_spawn(pid: *mut pid_t, path: Text, actions: usize, how: usize, arguments: Texts, environment: Texts) -> c_int, next {
        spawn(pid, Target::Path(path), environment, |pid| next(pid, path, actions, how, arguments, environment))
    }
    posix_spawnp(pid: *mut pid_t, name: Text, actions: usize, how: usize, arguments: Texts, environment: Texts) -> c_int, next {
        spawn(pid, Target::Name(name), environment, |pid| next(pid, name, actions, how, arguments, environment))
    }
    system(command: Text) -> c_int, next {
        // It may never return, so it is announced before it is known to have started.
        announce(Launch::Shell, Target::Path(c"/bin/sh".as_ptr()), environ, now_ns());
        next(command)
    }
    popen(command: Text, mode: Text) -> *mut c_void, next {
        let (since_ns, stream) = (now_ns(), next(command, mode));
        if !stream.is_null() {
            announce(Launch::Shell, Target::Path(c"/bin/sh".as_ptr()), environ, since_ns);
        }
        stream
    }
}

/// `execl` and its kin take their list as further arguments, which Rust cannot define.
#[cfg(has_assembly)]
macro_rules! with_list {
    ($($name:ident)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            super::low_level::processor::with_list!(listed::$name)
        }
    )*};
}

#[cfg(has_assembly)]
with_list!(execl execlp execle);

#[cfg(has_assembly)]
mod listed {
    use super::{Text, Texts, c_int, execv, execve, execvp};

    pub(super) unsafe extern "C-unwind" fn execl(path: Text, arguments: Texts) -> c_int {
        // SAFETY: the caller's promise is the same.
        unsafe { execv(path, arguments) }
    }

    pub(super) unsafe extern "C-unwind" fn execlp(name: Text, arguments: Texts) -> c_int {
        // SAFETY: the caller's promise is the same.
        unsafe { execvp(name, arguments) }
    }

    pub(super) unsafe extern "C-unwind" fn execle(path: Text, arguments: Texts) -> c_int {
        // SAFETY: the caller has put the environment after the null that ends the list.
        unsafe {
            let count = (0..).take_while(|&index| !arguments.add(index).read().is_null()).count();
            execve(path, arguments, arguments.add(count + 1).read().cast())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_is_found_among_other_preloads() {
        assert_eq!(
            preloaded_library(b"/a/libjemalloc.so /b/libringtrace.so:c.so"),
            Some(&b"/b/libringtrace.so"[..])
        );
        assert_eq!(preloaded_library(b"/b/libringtrace.so.1:"), None);
    }

    #[test]
    fn a_path_is_made_absolute_and_cut_to_fit() {
        let whole = |path: &[u8]| {
            let whole = PathBuffer::absolute(libc::AT_FDCWD, path);
            whole.bytes[..whole.length].to_vec()
        };
        assert_eq!(
            whole(b"./app"),
            std::env::current_dir().unwrap().join("app").as_os_str().as_encoded_bytes()
        );
        assert_eq!(whole(&[b'/'; 1000]), [b'/'; MAX_PATH]);
    }
}
