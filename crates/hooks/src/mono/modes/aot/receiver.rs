//! `send-to-method`: hands the profile to the program, where there is no file system to write to.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::null_mut;

use super::pattern::Pattern;
use crate::mono::api::*;
use crate::mono::common::runtime;

handles!(MonoThread);

mono_api! {
    pub(super) fn load;
    unsafe fn mono_runtime_invoke(
        method: MonoMethod,
        this: Option<MonoObject>,
        arguments: *mut *mut c_void,
        exception: &mut Option<MonoObject>,
    ) -> Option<MonoObject>;
    safe fn mono_runtime_is_shutting_down() -> c_int;
    safe fn mono_signature_is_instance(signature: MonoSignature) -> c_int;
    unsafe fn mono_string_new(domain: MonoDomain, text: *const c_char) -> Option<MonoObject>;
    safe fn mono_thread_attach(domain: MonoDomain) -> MonoThread;
    safe fn mono_thread_detach(thread: MonoThread);
}

pub(super) struct Receiver {
    pub pattern: Pattern,
    pub argument: Option<CString>,
}

/// A thread that tries to attach during shutdown never comes back.
pub(super) fn is_too_late_to_attach() -> bool {
    mono_runtime_is_shutting_down() != 0
}

impl Receiver {
    /// From a thread that Mono does not know.
    pub(super) fn attach_and_send(&self, profile: Vec<u8>) -> Result<(), String> {
        let domain = mono_get_root_domain().filter(|_| runtime::is_ready() && !is_too_late_to_attach());
        let thread = mono_thread_attach(domain.ok_or("the runtime is not running")?);
        let result = self.send(profile);
        mono_thread_detach(thread);
        result
    }

    /// From one of Mono's threads.
    pub(super) fn send(&self, mut profile: Vec<u8>) -> Result<(), String> {
        let domain = mono_domain_get().filter(|_| runtime::is_ready()).ok_or("the runtime is not running")?;
        let method = self.pattern.find().ok_or("no loaded assembly has that method")?;
        let is_static = mono_method_signature(method).is_some_and(|of| mono_signature_is_instance(of) == 0);
        let name = method_name(method);
        if !is_static || !name.ends_with(" (byte&,int,string)") {
            return Err(format!("`{name}` is no static method that takes (ref byte, int, string)"));
        }
        let mut length = c_int::try_from(profile.len()).map_err(|error| error.to_string())?;
        // SAFETY: the text ends in NUL. The GC finds the string on this stack.
        let argument =
            self.argument.as_ref().and_then(|text| unsafe { mono_string_new(domain, text.as_ptr()) });
        let mut arguments = [
            profile.as_mut_ptr().cast(),
            (&raw mut length).cast(),
            argument.map_or(null_mut(), MonoObject::as_ptr),
        ];
        let mut exception = None;
        // SAFETY: the arguments fit the signature that was just checked, and outlive the call.
        unsafe { mono_runtime_invoke(method, None, arguments.as_mut_ptr(), &mut exception) };
        exception
            .map_or(Ok(()), |thrown| Err(format!("it threw {}", class_name(mono_object_get_class(thrown)))))
    }
}
