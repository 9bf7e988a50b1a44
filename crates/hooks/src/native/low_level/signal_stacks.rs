//! Stands a larger alternate signal stack in for one that is too small for samples.
//!
//! A sample must arrive on the alternate stack, since Go and others keep no room on the ordinary one.
//! The kernel puts all the registers there, and kills the program if they do not fit. That can be
//! more than `MINSIGSTKSZ`, and a handler of the program's may be on the stack already.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;

use libc::stack_t;
use ringtrace::unstable::hook::Unseen;
use ringtrace::unstable::os::zeroed_thread_local;

use super::sampler;
use crate::native::next::Next;
use crate::native::shielded;

const SUBSTITUTE_BYTES: usize = 64 << 10;
/// What the kernel needs for AVX-512. Before Linux 5.14 it does not say how much it needs.
const USUAL_KERNEL_FRAME: usize = 3632;
/// For the frames of two handlers.
const MARGIN: usize = 2048;
const NO_STACK: stack_t = stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

static SIGALTSTACK: Next = Next::in_libc(c"sigaltstack");

thread_local! {
    /// This thread's substitute, or 0, and the stack that it last stood in for.
    static SUBSTITUTE: Cell<(usize, stack_t)> = const { Cell::new((0, NO_STACK)) };
}

/// The start and the size of the thread's alternate stack, as the kernel has it.
struct InUse(Cell<(usize, usize)>);

// Zeros stand for none, and the cell keeps it from being `Sync`.
zeroed_thread_local!(unsafe InUse, "ringtrace_signal_stack");

/// Whether `address` is on this thread's alternate stack.
pub(super) fn holds(address: usize) -> bool {
    let (start, size) = InUse::current().0.get();
    address.wrapping_sub(start) < size
}

pub(super) fn start() {
    SIGALTSTACK.address();
}

/// # Safety
/// As for `sigaltstack`.
unsafe fn next(new: *const stack_t, old: *mut stack_t) -> c_int {
    type Function = unsafe extern "C" fn(*const stack_t, *mut stack_t) -> c_int;
    // SAFETY: that is the function's type, and the caller's promise is the same.
    let result = unsafe { std::mem::transmute::<usize, Function>(SIGALTSTACK.address())(new, old) };
    if result == 0 && !new.is_null() {
        // Asked anew, since `old` may have been written over `new`.
        let _unseen = Unseen::new();
        let stack = current();
        InUse::current().0.set((stack.ss_sp.addr(), stack.ss_size));
    }
    result
}

fn current() -> stack_t {
    let mut stack = NO_STACK;
    // SAFETY: it only reads the setting, into a valid place.
    unsafe { next(ptr::null(), &mut stack) };
    stack
}

/// The program gets the kernel's own answer, and is told of its own stack when it asks.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    if !sampler::is_installed() {
        // SAFETY: the caller's promise is the same.
        return unsafe { next(new, old) };
    }
    sampler::with_samples_blocked(|| {
        // SAFETY: the caller's promise is the same.
        let result = unsafe { next(new, old) };
        if result == 0 {
            let (ours, theirs) = SUBSTITUTE.get();
            // SAFETY: the kernel has just written to it, unless it is null.
            if let Some(old) = unsafe { old.as_mut() }.filter(|old| ours != 0 && old.ss_sp.addr() == ours) {
                (old.ss_sp, old.ss_size) = (theirs.ss_sp, theirs.ss_size);
            }
            if !new.is_null() {
                shielded(make_room);
            }
        }
        result
    })
}

/// Replaces this thread's alternate stack, if it has one that is too small.
pub(super) fn make_room() {
    let theirs = current();
    // SAFETY: it only reads the auxiliary vector.
    let kernel_frame = match unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } {
        0 => USUAL_KERNEL_FRAME,
        bytes => bytes as usize,
    };
    // With any flag, there is no stack, or it is in use, or the program switches away from it.
    if theirs.ss_flags != 0 || theirs.ss_size >= (2 * kernel_frame + MARGIN).min(SUBSTITUTE_BYTES) {
        return;
    }
    let known = Some(SUBSTITUTE.get().0).filter(|&ours| ours != 0);
    let Some(ours) = known.or_else(|| sampler::map_stack(SUBSTITUTE_BYTES)) else { return };
    SUBSTITUTE.set((ours, theirs));
    // SAFETY: the memory is this thread's until `release`.
    unsafe { next(&stack_t { ss_sp: ours as _, ss_flags: 0, ss_size: SUBSTITUTE_BYTES }, ptr::null_mut()) };
}

/// Frees the substitute of a thread that is ending, and whose timer has been stopped.
pub(super) fn release() {
    let (ours, theirs) = SUBSTITUTE.replace((0, NO_STACK));
    // SAFETY: the program gave that stack. Once ours is not the thread's, nothing uses it.
    unsafe {
        if ours != 0 && (current().ss_sp.addr() != ours || next(&theirs, ptr::null_mut()) == 0) {
            libc::munmap(ours as _, SUBSTITUTE_BYTES);
        }
    }
}
