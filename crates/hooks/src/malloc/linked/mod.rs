//! Allocators that are linked into a program. Their functions are known by name, and patched to lead here.

mod entry;
mod symbols;

use std::ffi::c_void;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use ringtrace::unstable::control::note;
use ringtrace::unstable::hook::untraced;

pub(crate) use self::entry::{divert, prepare};
pub(crate) use self::symbols::{Clue, Role, clue_of};
use super::{Thread, allocate, deallocate, is_recording_here, reallocate};

/// A function of an allocator, with room for all its arguments.
pub(super) type Function =
    unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> *mut c_void;

/// Has `real` serve a call, and records it. Gives the result, if the function has one.
///
/// # Safety
/// `real` has this role, and these are the arguments that the program has given it.
#[inline(always)]
pub(super) unsafe fn serve(role: Role, real: Function, arguments: [usize; 6]) -> Option<usize> {
    let [first, second, third, fourth, fifth, sixth] = arguments;
    // SAFETY: the caller's promise.
    let call = || unsafe { real(first, second, third, fourth, fifth, sixth) };
    let block = match role {
        Role::RustAllocate | Role::RustResize | Role::RustFree if RUST.load(Relaxed) != OWN_MEMORY => {
            return Some(judge_rust(role, first, call).addr()).filter(|_| role != Role::RustFree);
        }
        Role::Allocate | Role::New | Role::RustAllocate => allocate(first, call),
        Role::AllocateArray => allocate(first.wrapping_mul(second), call),
        Role::AllocateSecond => allocate(second, call),
        Role::Resize => reallocate(first, second, call),
        Role::ResizeArray => reallocate(first, second.saturating_mul(third), call),
        Role::RustResize => reallocate(first, fourth, call),
        Role::AllocateInto => {
            let mut error = 0;
            allocate(third, || {
                error = call().addr();
                if error as u32 != 0 {
                    return std::ptr::null_mut();
                }
                // SAFETY: on success, the function has written the block there.
                unsafe { *(first as *const *mut c_void) }
            });
            return Some(error);
        }
        Role::Free | Role::RustFree => {
            deallocate(first, call);
            return None;
        }
    };
    Some(block.addr())
}

/// The same for `new`. It has nothing to clean up, since a program's own copy of the unwinder would abort in a frame that has.
///
/// # Safety
/// As for [`serve`].
#[inline(always)]
pub(super) unsafe fn serve_new(real: Function, [size, second, third, ..]: [usize; 6]) -> usize {
    #[inline(never)]
    extern "C" fn begin() {
        Thread::current().has_allocated.set(false);
    }
    /// Most pass the request on to `malloc`, where it has been recorded.
    #[inline(never)]
    extern "C" fn end(block: *mut c_void, size: usize) -> usize {
        if Thread::current().has_allocated.get() { block } else { allocate(size, || block) }.addr()
    }
    begin();
    // SAFETY: the caller's promise.
    end(unsafe { real(size, second, third, 0, 0, 0) }, size)
}

const UNKNOWN: u8 = 0;
const OWN_MEMORY: u8 = 1;
const PASSES_ON: u8 = 2;
const MIXED: u8 = 3;
/// Where Rust's global allocator gets its blocks. Relaxed: it publishes nothing, and the first block comes before any thread.
static RUST: AtomicU8 = AtomicU8::new(UNKNOWN);

/// One that passes requests on to `malloc` is recorded there, which also sees the calls that were inlined.
fn judge_rust(role: Role, size: usize, call: impl FnOnce() -> *mut c_void) -> *mut c_void {
    if RUST.load(Relaxed) == MIXED || role != Role::RustAllocate || !is_recording_here() {
        return call();
    }
    let thread = Thread::current();
    thread.has_allocated.set(false);
    let block = call();
    match (RUST.load(Relaxed), thread.has_allocated.get() || block.is_null()) {
        (UNKNOWN, true) => RUST.store(PASSES_ON, Relaxed),
        (UNKNOWN, false) => {
            RUST.store(OWN_MEMORY, Relaxed);
            allocate(size, || block);
        }
        (PASSES_ON, false) if RUST.swap(MIXED, Relaxed) == PASSES_ON => {
            let text = "Rust's global allocator takes only some blocks from `malloc`, and the others are missing. \
                        `ringtrace::TracingAllocator` sees all.";
            untraced(|| note(true, text));
        }
        _ => {}
    }
    block
}
