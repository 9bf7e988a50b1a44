//! What `-finstrument-functions` calls.

use ringtrace::unstable::hook::{Key, hook_enter, hook_leave};
use ringtrace_trace::Exit;

use super::libraries;
#[cfg(has_assembly)]
use super::low_level::processor;

/// Adds the caller's stack pointer, by which frames that are jumped over are told from live ones.
#[cfg(has_assembly)]
#[unsafe(naked)]
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn __cyg_profile_func_enter(function: usize, call_site: usize) {
    processor::with_stack_pointer_if_relocated!(enter)
}

#[cfg(not(has_assembly))]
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
    #[cfg(has_assembly)]
    processor::return_unless_relocated!();
    hook_leave(Key::address(function), Exit::Return);
}
