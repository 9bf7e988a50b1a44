//! Records each C++ throw and Rust panic, with its type and its stack.

use std::ffi::{CStr, c_char};
use std::hash::BuildHasher;

use ringtrace::unstable::define::{intern_class, is_in_defined_image};
use ringtrace::unstable::heap::{record_with_stack, wants_throws};
use ringtrace::unstable::os::on_own_stack;
use ringtrace::unstable::unwind::Registers;
use ringtrace_symbols::demangle_type;
use ringtrace_trace::{Class, ClassId, Event, ManagedEvent, StackId};
use rustc_hash::FxBuildHasher;

use super::processor::{Call, observed};
use crate::native::next::Next;
use crate::native::shielded;

static RAISE: Next = Next::new(c"_Unwind_RaiseException", c"libgcc_s.so.1");

/// The size of an `_Unwind_Exception`. The thrown object comes after it.
const HEADER_BYTES: usize = 32;
/// How far before the header both C++ runtimes have the address of the `std::type_info`.
const TYPE_DISTANCE: usize = 80;
/// On the key of a type, so that it is not the address of a managed class.
const NATIVE_KEY: u64 = 1 << 63;

pub(super) fn start() {
    RAISE.address();
}

/// It leaves no frame, so the unwinder starts from the stack that it would have had.
#[unsafe(naked)]
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn _Unwind_RaiseException() {
    unsafe extern "C" fn observe(call: &Call) -> usize {
        // SAFETY: this is what the unwinder is about to be given.
        unsafe { note_throw(call.arguments[0], call.caller()) };
        RAISE.address()
    }
    observed!(observe)
}

/// Records a throw if calls are being recorded, and the thread is not inside the tracer. `caller` has the
/// registers that `_Unwind_RaiseException` would return with, and its return address less one.
///
/// # Safety
/// `exception` is that function's argument.
pub(super) unsafe fn note_throw(exception: usize, caller: Registers) {
    shielded(|| {
        // SAFETY: the caller's promise.
        if let Some(class) = wants_throws().then(|| unsafe { class_of(exception) }).flatten() {
            let object = (exception + HEADER_BYTES) as u64;
            record_with_stack(
                &Event::Managed(ManagedEvent::Throw { class, stack: StackId::NONE, object }),
                caller,
            );
        }
    });
}

/// `None` for an exception of another language.
///
/// # Safety
/// `exception` is an `_Unwind_Exception`.
unsafe fn class_of(exception: usize) -> Option<ClassId> {
    // SAFETY: each address below is in the header, or in what that runtime puts before it.
    let word = |address: usize| unsafe { (address as *const usize).read() };
    let info = match &word(exception).to_be_bytes() {
        b"GNUCC++\0" | b"CLNGC++\0" | b"CLNGC++\x01" => word(exception - TYPE_DISTANCE),
        // For `rethrow_exception`, libstdc++ has the address of the first throw's object there.
        b"GNUCC++\x01" => word(word(exception - TYPE_DISTANCE) - HEADER_BYTES - TYPE_DISTANCE),
        // Rust has changed the order of the bytes.
        b"MOZ\0RUST" | b"TSUR\0ZOM" => return Some(intern("Rust panic", str::to_owned)),
        _ => return None,
    };
    Some(
        mangled_name(info)
            .map_or_else(|| intern("unknown type", str::to_owned), |it| intern(it, demangle_type)),
    )
}

/// Only what lies in an image is read, since libc++abi had another layout before LLVM 10.
fn mangled_name<'a>(info: usize) -> Option<&'a str> {
    // A `std::type_info` is the address of its vtable, and that of its name.
    let slot =
        Some(info.wrapping_add(8)).filter(|&slot| slot.is_multiple_of(8) && is_in_defined_image(slot))?;
    // SAFETY: both are in images, which stay loaded while their exception is thrown.
    let name = unsafe {
        CStr::from_ptr(Some(*(slot as *const *const c_char)).filter(|it| is_in_defined_image(it.addr()))?)
    };
    // gcc marks the types that are local to a file.
    Some(name.to_str().ok()?.trim_start_matches('*'))
}

/// A type is known by its name, since another may come to the same address.
fn intern(name: &str, spell: fn(&str) -> String) -> ClassId {
    let key = FxBuildHasher.hash_one(name) | NATIVE_KEY;
    intern_class(key, || Class::with(|class| class.name = on_own_stack(|| spell(name))))
}
