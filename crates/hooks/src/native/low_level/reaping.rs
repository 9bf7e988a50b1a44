//! The ways to wait for a child. Each tells `record` how the child ended, which the system forgets once it is reaped.
//!
//! Signal handlers call these, so nothing here allocates or takes a lock.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use libc::{id_t, idtype_t, pid_t, siginfo_t};
use ringtrace::unstable::control::ambient;
use ringtrace::unstable::launches::announce_end;
use ringtrace_trace::Ending;

use super::imports::{self, Replacement, Unbound};
use super::waits::for_child;
use crate::native::next::{Next, interpose};
use crate::sampling::sandbox;

/// The C library's `wait`, by a name that no other library may define.
static WAIT: Next = Next::in_libc(c"__wait");

pub(super) fn start() {
    look_up();
    // Libraries have functions and variables of their own called `wait`, which an export of ours would hide. So only
    // the executable's calls are changed, and only if they lead to the C library.
    // SAFETY: the name is terminated, and reading the auxiliary vector has no preconditions.
    let (first, headers) =
        unsafe { (libc::dlsym(libc::RTLD_DEFAULT, c"wait".as_ptr()), libc::getauxval(libc::AT_PHDR)) };
    if ambient::is_under_record() && first.addr() == WAIT.address() {
        let (real, wrapper) = (first.addr(), wait as *const () as usize);
        let replacement = Replacement { name: c"wait", real, wrapper, unbound: Unbound::OfGlibc };
        imports::redirect(&[replacement], |holds| holds(headers as usize));
    }
}

fn tell(child: pid_t, ending: Ending) {
    // A sandbox may kill for the system calls that a notice needs.
    if child > 0 && !sandbox::is_entered() {
        announce_end(child as u32, ending);
    }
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
            tell(child, Ending::Exited(libc::WEXITSTATUS(status) as u8))
        }
        Some(status) if libc::WIFSIGNALED(status) => {
            tell(child, Ending::Killed(libc::WTERMSIG(status) as u8))
        }
        _ => {}
    }
    child
}

unsafe extern "C-unwind" fn wait(status: *mut c_int) -> pid_t {
    type Function = unsafe extern "C-unwind" fn(*mut c_int) -> pid_t;
    // SAFETY: it is the C library's `wait`, and the argument is the caller's or our own.
    unsafe { reap("wait", status, |status| std::mem::transmute::<usize, Function>(WAIT.address())(status)) }
}

interpose! {
    waitpid(pid: pid_t, status: *mut c_int, flags: c_int) -> pid_t, next {
        reap("waitpid", status, |status| next(pid, status, flags))
    }
    wait3(status: *mut c_int, flags: c_int, usage: *mut c_void) -> pid_t, next {
        reap("wait3", status, |status| next(status, flags, usage))
    }
    wait4(pid: pid_t, status: *mut c_int, flags: c_int, usage: *mut c_void) -> pid_t, next {
        reap("wait4", status, |status| next(pid, status, flags, usage))
    }
    waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, flags: c_int) -> c_int, next {
        let mut own_place = MaybeUninit::zeroed();
        let info = if info.is_null() { own_place.as_mut_ptr() } else { info };
        let result = for_child("waitid", || next(kind, id, info, flags));
        // Linux fills these fields on success, with zeros if no child was ready.
        if result == 0 {
            let (child, number) = ((*info).si_pid(), (*info).si_status() as u8);
            match (*info).si_code {
                libc::CLD_EXITED => tell(child, Ending::Exited(number)),
                libc::CLD_KILLED | libc::CLD_DUMPED => tell(child, Ending::Killed(number)),
                _ => {}
            }
        }
        result
    }
}
