//! What `-finstrument-functions` calls.

use ringtrace::unstable::hook::{Key, hook_enter, hook_leave};
use ringtrace_trace::Exit;

use super::libraries;

/// Adds the caller's stack pointer, by which frames that are jumped over are told from live ones.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __cyg_profile_func_enter(function: usize, call_site: usize) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "lea rsi, [rsp + 8]",
        if_relocated!(),
        "jne {}",
        "ret",
        ".cfi_endproc",
        sym enter,
    )
}

#[cfg(not(target_arch = "x86_64"))]
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __cyg_profile_func_enter(function: usize, _call_site: usize) {
    enter(function, 0);
}

extern "C" fn enter(function: usize, stack_pointer: usize) {
    if libraries::is_known(function) {
        hook_enter(Key::address(function), stack_pointer);
    } else {
        enter_new_code(function, stack_pointer);
    }
}

#[cold]
#[inline(never)]
extern "C" fn enter_new_code(function: usize, stack_pointer: usize) {
    if libraries::has_environment() {
        libraries::learn(function);
        hook_enter(Key::address(function), stack_pointer);
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __cyg_profile_func_exit(function: usize, _call_site: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it only reads a word of the library's own.
    unsafe {
        std::arch::asm!(if_relocated!(), "je {}", label { return }, options(nostack, readonly));
    }
    hook_leave(Key::address(function), Exit::Return);
}
