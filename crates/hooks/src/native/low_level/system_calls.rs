//! `syscall` and `prctl`, by which sandboxes such as bubblewrap fork and add seccomp filters, and some locks block.

use std::ffi::{c_int, c_long};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::processor::{self, Call};
use super::waits;
use crate::native::forks::{is_fork, with_handlers};
use crate::native::next::Next;
use crate::sampling::sandbox;

/// The hidden `syscall`, or 0 until the library has started. Relaxed: either value works.
static NEXT: AtomicUsize = AtomicUsize::new(0);
/// The same for `prctl`.
static NEXT_PRCTL: AtomicUsize = AtomicUsize::new(0);

pub(super) fn start() {
    NEXT_PRCTL.store(Next::in_libc(c"prctl").address(), Relaxed);
    NEXT.store(Next::in_libc(c"syscall").address(), Relaxed);
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    if option == libc::PR_SET_SECCOMP {
        sandbox::before_entering();
    }
    type Function = unsafe extern "C" fn(c_int, ...) -> c_int;
    // SAFETY: that is the function's type, and the arguments are the caller's.
    unsafe {
        match std::mem::transmute::<usize, Option<Function>>(NEXT_PRCTL.load(Relaxed)) {
            Some(next) => next(option, a, b, c, d),
            None => pass_on(libc::SYS_prctl, option as usize, a, b, c, d) as c_int,
        }
    }
}

/// Every other system call goes straight on, with no use of the stack.
#[unsafe(naked)]
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn syscall() {
    // A child with a stack of its own could not return through a frame of ours, so the choice is made first.
    extern "C" fn choose(call: &Call) -> usize {
        let [number, first, second, third, ..] = call.arguments;
        let is_fork = examine(number as i32, first, second, third);
        (if is_fork { fork_with_handlers as *const () } else { pass_on as *const () }) as usize
    }
    #[unsafe(naked)]
    unsafe extern "C" fn examined() {
        processor::observed!(choose)
    }
    processor::sort_system_call!(waits::IS_ON, waits::futex, examined, pass_on)
}

/// Calls the hidden `syscall`. Until that is known it makes the system call itself, since the
/// library's own locks come here too, and since it may not even be relocated.
#[unsafe(naked)]
unsafe extern "C" fn pass_on(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize) -> c_long {
    processor::next_or_system_call!(NEXT, fail)
}

extern "C" fn fail(result: c_long) -> c_long {
    // SAFETY: `errno` is this thread's.
    unsafe { *libc::__errno_location() = -result as i32 };
    -1
}

/// Sees the call before it is made, and gives whether it is a fork.
fn examine(number: i32, first: usize, second: usize, third: usize) -> bool {
    let adds_filter = match c_long::from(number) {
        libc::SYS_prctl => first as c_int == libc::PR_SET_SECCOMP,
        // Without a filter, the call only asks what the kernel can do.
        libc::SYS_seccomp if first as u32 == libc::SECCOMP_SET_MODE_FILTER => third != 0,
        libc::SYS_seccomp => first as u32 == libc::SECCOMP_SET_MODE_STRICT && second == 0,
        _ => false,
    };
    if adds_filter {
        sandbox::before_entering();
    }
    makes_a_fork(number, first, second)
}

/// Whether the call makes a child that has a copy of the memory, and goes on with the same stack.
fn makes_a_fork(number: i32, first: usize, second: usize) -> bool {
    /// The size of the first `struct clone_args`, and where it has the flags and the stack.
    const SIZE: usize = 64;
    const FIELDS: [usize; 2] = [0, 40];
    match c_long::from(number) {
        libc::SYS_clone => is_fork(first as u64) && second == 0,
        libc::SYS_clone3 if second >= SIZE => match FIELDS.map(|offset| read(first.wrapping_add(offset))) {
            [Some(flags), Some(0)] => is_fork(flags),
            _ => false,
        },
        #[cfg(target_arch = "x86_64")]
        libc::SYS_fork => true,
        _ => false,
    }
}

/// The word at an address that may be bad: programs probe for `clone3` that way.
fn read(address: usize) -> Option<u64> {
    // The kernel reads a signal mask before it sees that the request is invalid.
    // SAFETY: the request changes nothing, and the word is read only if the kernel could read it.
    crate::native::shielded(|| unsafe {
        pass_on(libc::SYS_rt_sigprocmask, usize::MAX, address, 0, size_of::<u64>(), 0);
        let is_readable = address != 0 && *libc::__errno_location() == libc::EINVAL;
        is_readable.then(|| (address as *const u64).read_unaligned())
    })?
}

/// None of the three calls has more than five arguments.
unsafe extern "C" fn fork_with_handlers(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_long {
    // SAFETY: the arguments are the caller's, and the child goes on with this stack.
    with_handlers(|| unsafe { pass_on(number, a, b, c, d, e) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_copy_of_the_process_on_the_same_stack_is_a_fork() {
        let is = |number: c_long, first, second| makes_a_fork(number as i32, first, second);
        let (namespace, shared) = (libc::CLONE_NEWNS as usize | 17, libc::CLONE_VM as usize | 17);
        #[cfg(target_arch = "x86_64")]
        assert!(is(libc::SYS_fork, shared, 1));
        assert!(is(libc::SYS_clone, namespace, 0));
        assert!(!is(libc::SYS_clone, shared, 0) && !is(libc::SYS_clone, namespace, 0x1000));
        for (flags, stack, size, expected) in
            [(namespace, 0, 64, true), (shared, 0, 64, false), (0, 0x1000, 88, false), (0, 0, 8, false)]
        {
            let arguments = [flags, 0, 0, 0, 17, stack, 0, 0, 0, 0, 0];
            assert_eq!(is(libc::SYS_clone3, arguments.as_ptr().expose_provenance(), size), expected);
        }
        assert!([0, 8, usize::MAX].iter().all(|&bad| !is(libc::SYS_clone3, bad, 88)));
    }
}
