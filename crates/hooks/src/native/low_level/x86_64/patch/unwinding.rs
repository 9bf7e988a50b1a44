//! Tells unwinders and debuggers of the stubs, for a fault or a signal that lands in one.

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};

use ringtrace::unstable::unwind::map_stubs;
use ringtrace_patch::{Origin, describe_stubs};

use super::stubs;
use crate::native::next::Next;

static FIND_ENTRY: Next = Next::new(c"_Unwind_Find_FDE", c"libgcc_s.so.1");

pub(super) fn start() {
    FIND_ENTRY.address();
}

/// Describes an image's stubs, and gives the address of their entry for unwinders. For one thread at a time.
pub(super) fn describe(code: &Range<usize>, bias: usize, origins: &'static [Origin]) -> usize {
    map_stubs(stubs::origin_of);
    let addresses = code.start as u64..code.end as u64;
    let description = describe_stubs(addresses, bias as u64, origins.as_ptr() as u64, origins.len());
    let file = &*Vec::leak(description.bytes().to_vec());
    show_to_debuggers(file);
    file.as_ptr().addr() + description.fde_offset()
}

/// What the addresses in an unwind entry are relative to.
#[repr(C)]
struct Bases {
    text: usize,
    data: usize,
    function: usize,
}

/// libgcc's unwinder asks this for each frame. Registering the stubs with it instead would make it take a
/// lock, on which a backtrace in a signal handler could hang.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn _Unwind_Find_FDE(address: usize, bases: *mut Bases) -> usize {
    type Find = unsafe extern "C" fn(usize, *mut Bases) -> usize;
    // SAFETY: that is the function's type, and the arguments are the caller's.
    let found = unsafe { std::mem::transmute::<usize, Find>(FIND_ENTRY.address())(address, bases) };
    if found != 0 {
        return found;
    }
    stubs::all().find(|stubs| stubs.code.contains(&address)).map_or(0, |stubs| {
        // SAFETY: the caller has given a place for the result.
        unsafe { bases.write(Bases { text: 0, data: 0, function: stubs.code.start }) };
        stubs.unwind_entry
    })
}

/// An ELF file in memory, in the list that debuggers read of compilers that make code at run time.
#[repr(C)]
struct CodeFile {
    next: *mut CodeFile,
    previous: *mut CodeFile,
    start: *const u8,
    size: u64,
}

/// Relaxed: a debugger reads it while the process stands still.
#[repr(C)]
struct CodeFiles {
    version: u32,
    action: AtomicU32,
    changed: AtomicPtr<CodeFile>,
    first: AtomicPtr<CodeFile>,
}

static FILES: CodeFiles = CodeFiles {
    version: 1,
    action: AtomicU32::new(0),
    changed: AtomicPtr::new(std::ptr::null_mut()),
    first: AtomicPtr::new(std::ptr::null_mut()),
};

// Debuggers look for these two names. They are not exported, since the program may have a compiler with its own.
std::arch::global_asm!(
    ".pushsection .text.__jit_debug_register_code, \"ax\", @progbits",
    ".globl __jit_debug_register_code, __jit_debug_descriptor",
    ".hidden __jit_debug_register_code, __jit_debug_descriptor",
    ".type __jit_debug_register_code, @function",
    "__jit_debug_register_code:",
    "ret",
    ".set __jit_debug_descriptor, {files}",
    ".popsection",
    files = sym FILES,
);

fn show_to_debuggers(file: &'static [u8]) {
    const REGISTER: u32 = 1;
    unsafe extern "C" {
        safe fn __jit_debug_register_code();
    }
    let (next, previous) = (FILES.first.load(Relaxed), std::ptr::null_mut());
    let new =
        Box::into_raw(Box::new(CodeFile { next, previous, start: file.as_ptr(), size: file.len() as u64 }));
    // SAFETY: the entries are never freed, and only this thread changes them.
    if let Some(next) = unsafe { next.as_mut() } {
        next.previous = new;
    }
    FILES.first.store(new, Relaxed);
    FILES.changed.store(new, Relaxed);
    FILES.action.store(REGISTER, Relaxed);
    __jit_debug_register_code();
}
