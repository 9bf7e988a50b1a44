//! Sees the paths that the class library uses.
//!
//! It reaches the file system through `System.Native`, whose functions Mono's library map can send
//! here. Opening a file is not among them, but is always preceded by a test for a directory.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null;
use std::sync::OnceLock;

use ringtrace::unstable::hook::untraced;
use ringtrace::unstable::os::warn;

use super::findings::{self, Sight};
use super::strings::{self, string_text};
use super::{location, resolve};
use crate::mono::api::framework::mono_get_corlib;
use crate::mono::api::profiler::{Profiler, shield};
use crate::mono::api::*;
use crate::mono::common::shutdown;

mono_api! {
    fn load;
    unsafe fn mono_class_from_name(
        image: MonoImage,
        namespace: *const c_char,
        name: *const c_char,
    ) -> Option<MonoClass>;
    unsafe fn mono_class_get_method_from_name(
        class: MonoClass,
        name: *const c_char,
        parameters: c_int,
    ) -> Option<MonoMethod>;
    unsafe fn mono_class_get_field_from_name(class: MonoClass, name: *const c_char) -> Option<MonoField>;
    unsafe fn mono_field_get_value(object: MonoObject, field: MonoField, value: *mut Option<MonoObject>);
    unsafe fn mono_lookup_pinvoke_call(
        method: MonoMethod,
        error_class: *mut *const c_char,
        error_text: *mut *const c_char,
    ) -> *const c_void;
    unsafe fn mono_dllmap_insert(
        assembly: Option<MonoImage>,
        library: *const c_char,
        function: *const c_char,
        target_library: *const c_char,
        target_function: *const c_char,
    );
}

const LIBRARY: &CStr = c"System.Native";

struct Redirect {
    name: &'static CStr,
    replacement: &'static str,
    original: OnceLock<usize>,
}

/// Declares the stand-in for each function whose first argument is a path.
macro_rules! redirects {
    ($($index:literal $name:literal => $stand_in:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        static REDIRECTS: [Redirect; [$($index),*].len()] = [$(
            Redirect { name: $name, replacement: concat!(stringify!($stand_in), "\0"), original: OnceLock::new() }
        ),*];

        $(
            /// Exported because Mono looks it up by name. It is no part of the C API.
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $stand_in(path: *const c_char, $($argument: $type),*) -> $result {
                type Original = unsafe extern "C" fn(*const c_char, $($type),*) -> $result;
                let original = *REDIRECTS[$index].original.wait();
                // SAFETY: the class library passes null or a C string, and the original has this signature.
                unsafe {
                    observe(path);
                    std::mem::transmute::<usize, Original>(original)(path, $($argument),*)
                }
            }
        )*
    };
}

redirects! {
    0 c"SystemNative_Stat2" => ringtrace_iomap_stat(status: *mut c_void) -> c_int;
    1 c"SystemNative_LStat2" => ringtrace_iomap_lstat(status: *mut c_void) -> c_int;
    2 c"SystemNative_OpenDir" => ringtrace_iomap_opendir() -> *mut c_void;
    3 c"SystemNative_Unlink" => ringtrace_iomap_unlink() -> c_int;
    4 c"SystemNative_ChMod" => ringtrace_iomap_chmod(mode: c_int) -> c_int;
}

/// # Safety
/// `path` is null or ends in NUL.
unsafe fn observe(path: *const c_char) {
    if path.is_null() {
        return;
    }
    // SAFETY: the caller's promise, and this thread's `errno` is always there.
    let (path, errno) = unsafe { (CStr::from_ptr(path), *libc::__errno_location()) };
    shield(|| untraced(|| examine(Path::new(OsStr::from_bytes(path.to_bytes())), Sight::Call)));
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
}

/// Looks at a path that the program is about to use, or has failed to.
fn examine(path: &Path, sight: Sight) {
    // The class library asks for this in the wrong case on purpose, to learn about the file system.
    let is_probe =
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"casesensitivetest"));
    if is_probe || shutdown::has_ended() {
        return;
    }
    let Some(mismatch) = resolve::mismatch(path) else { return };
    attached::in_runtime(|| {
        let stack = location::walk();
        if findings::is_new_use(path, &stack, sight) {
            findings::add(mismatch, &stack, strings::origin(path));
        }
    });
}

pub(super) fn start(profiler: Profiler) -> Result<(), String> {
    load()?;
    profiler.runtime_initialized(|| {
        if redirect().is_none() {
            warn("iomap: this Mono's class library does not use System.Native, so most paths go unseen");
        }
    });
    profiler.exception_throw(|exception| {
        if let Some(file) = missing_file(exception).and_then(|file| std::path::absolute(file).ok()) {
            examine(&file, Sight::Exception);
        }
    });
    Ok(())
}

fn redirect() -> Option<()> {
    let own_file = file_holding(redirect as *const c_void)?.dli_fname;
    // Having Mono bind a function that stays as it is finds the library wherever it is configured to be.
    // SAFETY: all names end in NUL, and the two results of an error have a place to go.
    let bystander = unsafe {
        let class = mono_class_from_name(mono_get_corlib()?, c"".as_ptr(), c"Interop/Sys".as_ptr())?;
        let method = mono_class_get_method_from_name(class, c"GetEUid".as_ptr(), 0)?;
        mono_lookup_pinvoke_call(method, &mut null(), &mut null())
    };
    let real_file = file_holding(bystander)?.dli_fname;
    // SAFETY: the names end in NUL, and `RTLD_NOLOAD` runs no code.
    let real = unsafe { libc::dlopen(real_file, libc::RTLD_LAZY | libc::RTLD_NOLOAD).as_mut()? };
    let mut is_whole = true;
    for Redirect { name, replacement, original } in &REDIRECTS {
        // SAFETY: the library is open.
        let address = unsafe { libc::dlsym(real, name.as_ptr()) };
        is_whole &= !address.is_null();
        if !address.is_null() {
            original.get_or_init(|| address as usize);
            // SAFETY: Mono copies the four strings.
            unsafe {
                mono_dllmap_insert(
                    None,
                    LIBRARY.as_ptr(),
                    name.as_ptr(),
                    own_file,
                    replacement.as_ptr().cast(),
                )
            };
        }
    }
    // The latest entry for the library decides where its other functions go.
    // SAFETY: as above.
    unsafe { mono_dllmap_insert(None, LIBRARY.as_ptr(), null(), real_file, null()) };
    is_whole.then_some(())
}

/// The file of a `FileNotFoundException`. That is the only sign of a path that the runtime itself
/// looked for, as `Assembly.LoadFrom` has it do.
fn missing_file(exception: MonoObject) -> Option<String> {
    let class = mono_object_get_class(exception);
    // SAFETY: the name lives as long as the class.
    if unsafe { CStr::from_ptr(mono_class_get_name(class)) } != c"FileNotFoundException"
        || Some(mono_class_get_image(class)) != mono_get_corlib()
    {
        return None;
    }
    let names = [c"<FileName>k__BackingField", c"_fileName"];
    // SAFETY: the names end in NUL.
    let field =
        names.iter().find_map(|name| unsafe { mono_class_get_field_from_name(class, name.as_ptr()) })?;
    let mut file = None;
    // SAFETY: the field is a string of this object, and `file` has room for a reference.
    unsafe { mono_field_get_value(exception, field, &raw mut file) };
    string_text(file?)
}
