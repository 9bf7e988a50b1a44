//! The ways to wait for a child. Each tells `record` how the child ended, which the system forgets once it is reaped.
//!
//! Signal handlers call these, so nothing here allocates or takes a lock.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use libc::{id_t, idtype_t, pid_t, siginfo_t};
use ringtrace::unstable::control::ambient;
use ringtrace::unstable::launches::announce_end;
use ringtrace::unstable::os::find_map_images;
use ringtrace_trace::Ending;

use super::imports::{self, Replacement, Unbound};
use super::waits::for_child;
use crate::host::c_name;
use crate::native::next::{Next, interpose};

/// Libraries have functions and variables of their own by these names, which an export of ours would hide. So only the
/// executable's calls are changed, and only if they lead to the C library.
macro_rules! redirected {
    ($($name:ident($($argument:ident: $type:ty),*), $status:ident;)*) => {
        [$({
            static NEXT: Next = Next::in_libc(c_name!($name));
            unsafe extern "C-unwind" fn wrapper($($argument: $type),*) -> pid_t {
                // SAFETY: it is the C library's function of this type, and its caller keeps the rules for the arguments.
                unsafe {
                    let next = std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> pid_t>(NEXT.address());
                    reap(stringify!($name), $status, |$status| next($($argument),*))
                }
            }
            Replacement { name: c_name!($name), real: NEXT.address(), wrapper: wrapper as *const () as usize, unbound: Unbound::OfGlibc }
        }),*]
    };
}

pub(super) fn start() {
    look_up();
    if ambient::is_under_record() {
        let all = redirected! {
            wait(status: *mut c_int), status;
            wait3(status: *mut c_int, flags: c_int, usage: *mut c_void), status;
            wait4(pid: pid_t, status: *mut c_int, flags: c_int, usage: *mut c_void), status;
        };
        let chosen: Vec<_> = all.into_iter().filter(leads_to_c_library).collect();
        // SAFETY: reading the auxiliary vector has no preconditions.
        let headers = unsafe { libc::getauxval(libc::AT_PHDR) };
        imports::redirect(&chosen, |holds| holds(headers as usize));
    }
}

fn leads_to_c_library(&Replacement { name, real, .. }: &Replacement) -> bool {
    // SAFETY: the name is terminated.
    let first = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    let landmark = libc::gnu_get_libc_version as *const () as usize;
    first.addr() == real
        && find_map_images(|image| image.holds(real).then(|| image.holds(landmark))) == Some(true)
}

/// # Safety
/// `next` gives a child's id only if it has written that child's status to the place that it was given.
#[inline(always)]
unsafe fn reap(name: &str, status: *mut c_int, next: impl FnOnce(*mut c_int) -> pid_t) -> pid_t {
    let mut own_place = 0;
    let status = if status.is_null() { &raw mut own_place } else { status };
    let child = for_child(name, || next(status));
    // SAFETY: the caller's promise.
    match (child > 0).then(|| unsafe { status.read_unaligned() }) {
        Some(status) if libc::WIFEXITED(status) => {
            announce_end(child as u32, Ending::Exited(libc::WEXITSTATUS(status) as u8))
        }
        Some(status) if libc::WIFSIGNALED(status) => {
            announce_end(child as u32, Ending::Killed(libc::WTERMSIG(status) as u8))
        }
        _ => {}
    }
    child
}

interpose! {
    waitpid(pid: pid_t, status: *mut c_int, flags: c_int) -> pid_t, next {
        reap("waitpid", status, |status| next(pid, status, flags))
    }
    waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, flags: c_int) -> c_int, next {
        let mut own_place = MaybeUninit::zeroed();
        let info = if info.is_null() { own_place.as_mut_ptr() } else { info };
        let result = for_child("waitid", || next(kind, id, info, flags));
        // Linux fills these fields on success, with zeros if no child was ready. One that is only looked at is not reaped.
        if result == 0 && flags & libc::WNOWAIT == 0 {
            let (child, number) = ((*info).si_pid(), (*info).si_status() as u8);
            match (*info).si_code {
                libc::CLD_EXITED => announce_end(child as u32, Ending::Exited(number)),
                libc::CLD_KILLED | libc::CLD_DUMPED => announce_end(child as u32, Ending::Killed(number)),
                _ => {}
            }
        }
        result
    }
}
