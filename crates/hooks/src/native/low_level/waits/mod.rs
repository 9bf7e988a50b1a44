//! `waits`: says why a thread blocked, and who woke it. The kernel's records, which the drain reads, say when.

mod functions;
mod timing;

use std::ffi::{c_int, c_long};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ringtrace::unstable::control::ambient;
use ringtrace::unstable::hook::guard;
use ringtrace::unstable::os::{FUTEX, kind_of_futex};
use ringtrace_trace::{Event, StackId, WaitKind};

use self::functions::{WRAPPED, Wrapped, has_timed_out};
use self::timing::{blocking, may_record, waking};
use super::imports::{self, Replacement, Unbound};
use crate::host::is_mono;
use crate::native::next::Next;
use crate::native::shielded;

/// Whether functions are being watched. Relaxed: either value works.
pub(super) static IS_ON: AtomicBool = AtomicBool::new(false);
static SYSCALL: Next = Next::in_libc(c"syscall");
static REPLACEMENTS: OnceLock<Vec<Replacement>> = OnceLock::new();

pub(super) fn start() {
    if ambient::options().is_some_and(|options| options.waits) {
        switch_on();
    }
    ambient::before_start(|options| _ = options.waits.then(|| shielded(switch_on)));
}

pub(super) fn switch_on() {
    // Both ask the loader at first, which a wrapper must not.
    is_mono();
    SYSCALL.address();
    let replacements = REPLACEMENTS.get_or_init(|| {
        // SAFETY: the handler is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(introduce_child)) };
        WRAPPED.iter().filter_map(replacement).collect()
    });
    // Without its wrappers, an image's longer waits are still named from `/proc`.
    imports::redirect(replacements, |_| true);
    IS_ON.store(true, Relaxed);
}

/// Leads every call past the wrappers again.
pub(super) fn switch_off() {
    if let Some(replacements) = REPLACEMENTS.get().filter(|_| IS_ON.swap(false, Relaxed)) {
        imports::redirect(&replacements.iter().map(Replacement::reversed).collect::<Vec<_>>(), |_| true);
    }
}

/// Gives this thread a ring, since the drain makes waits only for those that have one. Its calls may all be
/// in the program's other runtime, and of the two it is the first to start that gets the waits.
pub(in crate::native) fn introduce_thread() {
    if IS_ON.load(Relaxed) && may_record() {
        let (stack, kind) = (StackId::NONE, WaitKind::Other);
        let no_wait = Event::Blocked { stack, kind, elapsed_ns: 0, off_ns: 0, object: 0, name: "" };
        shielded(|| guard().inspect(|guard| guard.emit(&no_wait)).is_some());
    }
}

/// Without `record`, that would start a drain in every child that only calls `exec`.
extern "C" fn introduce_child() {
    if ambient::is_under_record() {
        introduce_thread();
    }
}

/// `None` if the function is missing, or if the program or a sanitizer has its own.
fn replacement(&Wrapped { name, real, wrapper }: &Wrapped) -> Option<Replacement> {
    // SAFETY: the name is terminated. `dlerror` clears the error that a failed search leaves.
    let [first, next] = [libc::RTLD_DEFAULT, libc::RTLD_NEXT].map(|scope| unsafe {
        let address = libc::dlsym(scope, name.as_ptr()) as usize;
        libc::dlerror();
        address
    });
    (first != 0 && first == next).then(|| {
        real.store(next, Relaxed);
        let has_old_version = cfg!(target_arch = "x86_64")
            && name.to_bytes().starts_with(b"pthread_cond_")
            && name != c"pthread_cond_clockwait";
        let unbound = if has_old_version { Unbound::OfCurrentVersion } else { Unbound::OfGlibc };
        Replacement { name, real: next, wrapper: wrapper as usize, unbound }
    })
}

/// The object that holds `caller` has been loaded, and has not yet run.
pub(super) fn before_constructors(caller: usize) {
    if let Some(replacements) = REPLACEMENTS.get().filter(|_| IS_ON.load(Relaxed)) {
        imports::redirect(replacements, |holds| holds(caller));
    }
}

/// Runs a function that waits for a child. Where the library stands in front of one, it gets no other wrapper.
#[inline(always)]
pub(super) fn for_child(name: &str, call: impl FnOnce() -> c_int) -> c_int {
    if IS_ON.load(Relaxed) {
        blocking(name, 0, || call() as usize, |_| WaitKind::Other) as c_int
    } else {
        call()
    }
}

/// Stands in for `syscall` with a futex, which is how Rust's and other libraries' own locks block.
pub(super) unsafe extern "C-unwind" fn futex(
    number: c_long,
    address: usize,
    operation: usize,
    value: usize,
    limit: usize,
    other: usize,
    bits: usize,
) -> usize {
    type Function = unsafe extern "C-unwind" fn(c_long, ...) -> usize;
    // SAFETY: it is the C library's `syscall`, and the arguments are the caller's.
    let call = || unsafe {
        std::mem::transmute::<usize, Function>(SYSCALL.address())(
            number, address, operation, value, limit, other, bits,
        )
    };
    match operation as c_int & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => blocking(FUTEX, address, call, |result| {
            if has_timed_out(result) { WaitKind::Sleep } else { kind_of_futex(value as u32) }
        }),
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => {
            waking(address);
            call()
        }
        _ => call(),
    }
}
