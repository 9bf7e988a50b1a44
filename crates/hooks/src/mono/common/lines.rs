//! Source lines for managed frames, which Mono knows under `--debug`.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ringtrace::unstable::control::note;

use crate::mono::api::*;

/// The start of `MonoDebugSourceLocation`.
#[repr(C)]
pub struct SourceLocation {
    file: *const c_char,
    line: u32,
}

mono_api! {
    pub fn load;
    safe fn mono_debug_enabled() -> c_int;
    safe fn mono_debug_lookup_source_location(method: MonoMethod, native_offset: u32, domain: Option<MonoDomain>) -> *mut SourceLocation;
    safe fn mono_debug_lookup_method(method: MonoMethod) -> *mut c_void;
    unsafe fn mono_debug_method_lookup_location(symbols: *mut c_void, il_offset: c_int) -> *mut SourceLocation;
    unsafe fn mono_debug_free_source_location(location: *mut SourceLocation);
}

// Relaxed: only init writes it, before there are other threads.
static ARE_ON: AtomicBool = AtomicBool::new(false);

/// Has methods and stacks tell lines, if Mono knows them. Only during init.
pub fn turn_on(has_stacks: bool) {
    // The interpreter's frames have no native offset.
    if load().is_err() || precompiled::is_interpreting() {
        return;
    }
    ARE_ON.store(mono_debug_enabled() != 0, Relaxed);
    let has_symbols = |program: &std::path::Path| {
        program.with_extension("pdb").exists() || program.with_added_extension("mdb").exists()
    };
    if has_stacks
        && !are_on()
        && precompiled::COMMAND_LINE.program.as_ref().is_some_and(|it| has_symbols(it.as_ref()))
    {
        note(false, "The program has symbols, so under `mono --debug` its stacks would have lines.");
    }
}

pub fn are_on() -> bool {
    ARE_ON.load(Relaxed)
}

/// The file and the line of the code at `native_offset` in a method.
pub fn look_up(method: MonoMethod, native_offset: u32, domain: Option<MonoDomain>) -> Option<(String, u32)> {
    // SAFETY: it is fresh from Mono.
    unsafe { take(mono_debug_lookup_source_location(method, native_offset, domain)) }
}

/// The file and the first line of a method.
pub fn start_of(method: MonoMethod) -> Option<(String, u32)> {
    let symbols = are_on().then(|| mono_debug_lookup_method(method)).filter(|it| !it.is_null())?;
    // SAFETY: the symbols live as long as the method's image, and the location is fresh from Mono.
    unsafe { take(mono_debug_method_lookup_location(symbols, 0)) }
}

/// # Safety
/// `location` is null, or ours to read and free.
unsafe fn take(location: *mut SourceLocation) -> Option<(String, u32)> {
    // SAFETY: as the caller promises.
    unsafe {
        let found = location.as_ref().map(|it| (text(it.file), it.line))?;
        mono_debug_free_source_location(location);
        Some(found)
    }
}
