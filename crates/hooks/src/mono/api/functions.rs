//! The functions of Mono that every part of the module needs.

use std::ffi::{CStr, c_char, c_int, c_void};

use super::handles::*;
use super::imports::mono_api;

mono_api! {
    pub fn load;
    unsafe fn mono_free(memory: *mut c_void);
    safe fn mono_class_from_mono_type(of: MonoType) -> MonoClass;
    safe fn mono_class_get_element_class(class: MonoClass) -> MonoClass;
    unsafe fn mono_class_get_fields(class: MonoClass, cursor: *mut *mut c_void) -> Option<MonoField>;
    safe fn mono_class_get_image(class: MonoClass) -> MonoImage;
    safe fn mono_class_get_name(class: MonoClass) -> *const c_char;
    safe fn mono_class_get_namespace(class: MonoClass) -> *const c_char;
    safe fn mono_class_get_nesting_type(class: MonoClass) -> Option<MonoClass>;
    safe fn mono_class_get_parent(class: MonoClass) -> Option<MonoClass>;
    safe fn mono_class_get_type(class: MonoClass) -> MonoType;
    safe fn mono_domain_get() -> Option<MonoDomain>;
    safe fn mono_domain_get_id(domain: MonoDomain) -> c_int;
    safe fn mono_field_get_flags(field: MonoField) -> u32;
    safe fn mono_field_get_name(field: MonoField) -> *const c_char;
    safe fn mono_field_get_offset(field: MonoField) -> u32;
    safe fn mono_field_get_type(field: MonoField) -> Option<MonoType>;
    safe fn mono_get_root_domain() -> Option<MonoDomain>;
    safe fn mono_get_runtime_build_info() -> *mut c_char;
    safe fn mono_image_get_filename(image: MonoImage) -> *const c_char;
    safe fn mono_image_get_guid(image: MonoImage) -> *const c_char;
    safe fn mono_image_get_name(image: MonoImage) -> *const c_char;
    safe fn mono_image_is_dynamic(image: MonoImage) -> c_int;
    safe fn mono_method_full_name(method: MonoMethod, with_signature: c_int) -> *mut c_char;
    safe fn mono_method_get_class(method: MonoMethod) -> MonoClass;
    safe fn mono_method_get_name(method: MonoMethod) -> *const c_char;
    safe fn mono_method_get_token(method: MonoMethod) -> u32;
    safe fn mono_method_signature(method: MonoMethod) -> Option<MonoSignature>;
    safe fn mono_object_get_class(object: MonoObject) -> MonoClass;
    safe fn mono_signature_get_param_count(signature: MonoSignature) -> u32;
    safe fn mono_type_get_name(of: MonoType) -> *mut c_char;
    safe fn mono_type_get_type(of: MonoType) -> c_int;
    safe fn mono_vtable_class(vtable: MonoVTable) -> MonoClass;
}

/// Copies a string that Mono keeps. Null gives an empty one.
///
/// # Safety
/// `text` is null or ends in NUL.
pub unsafe fn text(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(text) };
    // The strict check is several times quicker than the lossy one.
    text.to_str().map_or_else(|_| text.to_string_lossy().into_owned(), String::from)
}

/// Copies a string that Mono handed over, and frees it.
///
/// # Safety
/// `owned` is null, or a string that Mono allocated for the caller.
pub unsafe fn take_text(owned: *mut c_char) -> String {
    // SAFETY: the caller's promise covers both calls.
    unsafe {
        let copy = text(owned);
        mono_free(owned.cast());
        copy
    }
}

/// The fields that `class` itself declares, static ones too.
pub fn declared_fields(class: MonoClass) -> impl Iterator<Item = MonoField> {
    let mut cursor = std::ptr::null_mut();
    // SAFETY: the cursor starts as null, and only Mono changes it.
    std::iter::from_fn(move || unsafe { mono_class_get_fields(class, &raw mut cursor) })
}

/// The simple name of the image's assembly, or else that of its file.
pub fn image_name(image: MonoImage) -> String {
    // SAFETY: both are null or strings that the image keeps.
    let (name, path) = unsafe { (text(mono_image_get_name(image)), text(mono_image_get_filename(image))) };
    if name.is_empty() { path.rsplit('/').next().unwrap_or_default().into() } else { name }
}

/// Such as `System.Collections.Generic.List<System.Int32>`.
pub fn class_name(class: MonoClass) -> String {
    // SAFETY: Mono hands the string over.
    unsafe { take_text(mono_type_get_name(mono_class_get_type(class))) }
}

/// Such as `Ns.Type:Method (int)`.
pub fn method_name(method: MonoMethod) -> String {
    // SAFETY: Mono hands the string over.
    unsafe { take_text(mono_method_full_name(method, 1)) }
}
