//! Mono's functions, found at run time so that the library also loads where there is no Mono.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering};

/// The runtime as a library, for a host that loaded it without making its symbols global.
const EMBEDDED_RUNTIMES: [&CStr; 4] =
    [c"libmonosgen-2.0.so.1", c"libmonosgen-2.0.so", c"libmonoboehm-2.0.so.1", c"libmonobdwgc-2.0.so"];

/// The address of a function or variable of the runtime.
pub(super) fn symbol(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: `library` is the default scope or an open library, and the name ends in NUL.
    let find = |library| NonNull::new(unsafe { libc::dlsym(library, name.as_ptr()) });
    find(libc::RTLD_DEFAULT).or_else(|| {
        EMBEDDED_RUNTIMES.iter().find_map(|file| {
            // SAFETY: `RTLD_NOLOAD` only finds what is loaded already, so no code runs.
            let library = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            find(NonNull::new(library)?.as_ptr())
        })
    })
}

/// One function of the runtime.
pub(super) struct Import {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Import {
    pub(super) const fn new(name_and_nul: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_and_nul.as_bytes()) else { panic!("not a C name") };
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    pub(super) fn load(&self) -> Result<*mut c_void, String> {
        let missing =
            || format!("this Mono lacks `{}`, which the profiler needs", self.name.to_string_lossy());
        let address = symbol(self.name).ok_or_else(missing)?.as_ptr();
        // Relaxed: every thread would store the same address, and it publishes no data.
        self.address.store(address, Ordering::Relaxed);
        Ok(address)
    }

    #[inline]
    pub(super) fn address(&self) -> *mut c_void {
        // Relaxed: see `load`.
        let address = self.address.load(Ordering::Relaxed);
        if address.is_null() { self.load().unwrap_or_else(|why| panic!("{why}")) } else { address }
    }
}

/// Declares functions of the runtime, and one that looks them all up. Call that during init:
/// `dlsym` must not run in a signal handler or while the world is stopped.
///
/// A `safe fn` takes only handles and numbers. Like everything that calls Mono, it is for threads
/// that Mono knows, inside its callbacks.
macro_rules! mono_api {
    ($vis:vis fn $load:ident;
     $($safety:ident fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        $(
            mod $name {
                use $crate::mono::api::Import;
                pub(super) static IMPORT: Import = Import::new(concat!(stringify!($name), "\0"));
            }
            $crate::mono::api::mono_api!(@$safety $vis $name($($argument: $type),*) $(-> $result)? {
                type Function = unsafe extern "C" fn($($type),*) $(-> $result)?;
                let address = $name::IMPORT.address();
                // SAFETY: the declaration gives the function's C signature. Handles are live, and
                // the caller of an `unsafe fn` answers for its other arguments.
                unsafe { std::mem::transmute::<*mut std::ffi::c_void, Function>(address)($($argument),*) }
            });
        )*

        $vis fn $load() -> Result<(), String> {
            [$(&$name::IMPORT),*].iter().try_for_each(|import| import.load().map(drop))
        }
    };
    (@safe $vis:vis $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block) => {
        #[inline]
        $vis fn $name($($argument: $type),*) $(-> $result)? $body
    };
    (@unsafe $vis:vis $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block) => {
        #[inline]
        $vis unsafe fn $name($($argument: $type),*) $(-> $result)? $body
    };
}
pub(super) use mono_api;

/// Declares pointers to things that Mono owns. Holding one asserts that the thing is alive.
macro_rules! handles {
    ($($name:ident),* $(,)?) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub(in $crate::mono) struct $name(std::ptr::NonNull<std::ffi::c_void>);

        // SAFETY: it is only an address; Mono does its own locking.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        #[allow(dead_code, reason = "not every handle needs every conversion")]
        impl $name {
            #[inline]
            pub(in $crate::mono) fn address(self) -> usize {
                self.0.as_ptr() as usize
            }

            #[inline]
            pub(in $crate::mono) fn as_ptr(self) -> *mut std::ffi::c_void {
                self.0.as_ptr()
            }

            /// # Safety
            /// `address` is 0, or that of a live thing of this type.
            #[inline]
            pub(in $crate::mono) unsafe fn from_address(address: usize) -> Option<Self> {
                std::ptr::NonNull::new(address as *mut std::ffi::c_void).map(Self)
            }
        }
    )*};
}
pub(super) use handles;

handles!(
    MonoAppContext,
    MonoAssembly,
    MonoCallContext,
    MonoClass,
    MonoDomain,
    MonoField,
    MonoImage,
    MonoJitInfo,
    MonoMethod,
    MonoObject,
    MonoSignature,
    MonoType,
    MonoVTable,
);

mono_api! {
    pub(super) fn load;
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
    safe fn mono_field_get_flags(field: MonoField) -> u32;
    safe fn mono_field_get_name(field: MonoField) -> *const c_char;
    safe fn mono_field_get_offset(field: MonoField) -> u32;
    safe fn mono_field_get_type(field: MonoField) -> Option<MonoType>;
    safe fn mono_get_root_domain() -> Option<MonoDomain>;
    safe fn mono_image_get_filename(image: MonoImage) -> *const c_char;
    safe fn mono_image_get_guid(image: MonoImage) -> *const c_char;
    safe fn mono_image_get_name(image: MonoImage) -> *const c_char;
    safe fn mono_image_is_dynamic(image: MonoImage) -> c_int;
    safe fn mono_method_get_class(method: MonoMethod) -> MonoClass;
    safe fn mono_method_get_name(method: MonoMethod) -> *const c_char;
    safe fn mono_method_get_token(method: MonoMethod) -> u32;
    safe fn mono_method_signature(method: MonoMethod) -> Option<MonoSignature>;
    safe fn mono_object_get_class(object: MonoObject) -> MonoClass;
    safe fn mono_signature_get_param_count(signature: MonoSignature) -> u32;
    safe fn mono_type_get_type(of: MonoType) -> c_int;
    safe fn mono_vtable_class(vtable: MonoVTable) -> MonoClass;
}

/// Copies a string that Mono keeps. Null gives an empty one.
///
/// # Safety
/// `text` is null or ends in NUL.
pub(super) unsafe fn text(text: *const c_char) -> String {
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
pub(super) unsafe fn take_text(owned: *mut c_char) -> String {
    // SAFETY: the caller's promise covers both calls.
    unsafe {
        let copy = text(owned);
        mono_free(owned.cast());
        copy
    }
}
