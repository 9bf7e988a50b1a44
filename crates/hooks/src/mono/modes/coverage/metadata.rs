//! Asks Mono for the names, statements and counters of methods.

use std::cell::RefCell;
use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::data::{Method, Statement};
use crate::mono::api::profiler::{MonoProfilerHandle, Profiler, shield};
use crate::mono::api::*;
use crate::mono::common::bodies;

/// `MonoProfilerCoverageData`.
#[repr(C)]
pub(super) struct Entry {
    method: *mut c_void,
    il_offset: u32,
    counter: u32,
    file: *const c_char,
    line: u32,
    column: u32,
}

/// More than the size of a `MonoError`.
type ErrorSpace = [usize; 32];

mono_api! {
    pub(super) fn load;
    safe fn mono_profiler_get_coverage_data(
        profiler: MonoProfilerHandle,
        method: MonoMethod,
        callback: extern "C" fn(*mut c_void, &Entry),
    ) -> c_int;
    safe fn mono_get_method(image: MonoImage, token: u32, class: Option<MonoClass>) -> Option<MonoMethod>;
    safe fn mono_signature_get_desc(signature: MonoSignature, with_namespaces: c_int) -> *mut c_char;
    unsafe fn mono_method_signature_checked_slow(
        method: MonoMethod,
        error: *mut ErrorSpace,
    ) -> Option<MonoSignature>;
    unsafe fn mono_error_init(error: *mut ErrorSpace);
    unsafe fn mono_error_cleanup(error: *mut ErrorSpace);
}

/// The method as it is declared, without generic arguments; `None` if its class does not load.
pub(super) fn definition(image: MonoImage, token: u32) -> Option<MonoMethod> {
    mono_get_method(image, token, None)
}

/// Mono aborts when it is asked for the statements of a method that has no IL.
pub(super) fn has_body(image: MonoImage, token: u32) -> bool {
    bodies::address_of_body(image, token).is_some()
}

/// The name of the class of `method`, such as `Ns.Outer.Box<T>`.
pub(super) fn class_of(method: MonoMethod) -> String {
    class_name(mono_method_get_class(method))
}

/// The names of `method`, with no statements yet.
pub(super) fn describe(method: MonoMethod, class: String) -> Method {
    let nesting = std::iter::successors(Some(mono_method_get_class(method)), |&class| {
        mono_class_get_nesting_type(class)
    });
    let mut parts = Vec::new();
    for class in nesting {
        // SAFETY: both strings live as long as the class.
        parts.extend(unsafe { [text(mono_class_get_name(class)), text(mono_class_get_namespace(class))] });
    }
    parts.retain(|part| !part.is_empty());
    parts.reverse();
    // SAFETY: the name lives as long as the method.
    let name = format!("{} ({})", unsafe { text(mono_method_get_name(method)) }, parameters(method));
    Method { class, metadata_class: parts.join("."), name, ..Method::default() }
}

/// The plain getter would print a warning among the program's output for a type that is missing.
fn parameters(method: MonoMethod) -> String {
    let mut error = ErrorSpace::default();
    // SAFETY: `error` is large enough, and is initialised before use and cleaned up after.
    let signature = unsafe {
        mono_error_init(&raw mut error);
        let signature = mono_method_signature_checked_slow(method, &raw mut error);
        mono_error_cleanup(&raw mut error);
        signature
    };
    // SAFETY: Mono allocates the text for the caller.
    signature.map_or("?".into(), |signature| unsafe { take_text(mono_signature_get_desc(signature, 1)) })
}

type Entries = Vec<(u32, Statement)>;

thread_local! {
    /// The callback gets no pointer of the caller's choosing. This has no destructor, since those
    /// have run by the time of an exit handler; it is empty between calls.
    static ENTRIES: RefCell<ManuallyDrop<Entries>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// The statements of `method` with their IL offsets: those of its latest compiled copy, with their
/// counts, or else those in its symbols.
pub(super) fn statements(profiler: Profiler, method: MonoMethod) -> Entries {
    extern "C" fn keep(_: *mut c_void, entry: &Entry) {
        // SAFETY: the name is null or valid during this call.
        let file = unsafe { text(entry.file) };
        shield(|| {
            ENTRIES.with_borrow_mut(|entries| {
                let shared = entries.last().map(|(_, last)| &last.file).filter(|last| ***last == file);
                let file = shared.map_or_else(|| file.into(), Arc::clone);
                let (count, line, column) = (entry.counter.into(), entry.line, entry.column);
                entries.push((entry.il_offset, Statement { count, file, line, column }));
            });
        });
    }
    mono_profiler_get_coverage_data(profiler.handle(), method, keep);
    ManuallyDrop::into_inner(ENTRIES.take())
}
