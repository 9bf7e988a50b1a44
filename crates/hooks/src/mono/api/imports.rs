//! Finds Mono's functions at run time, so that the library also loads where there is no Mono.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering};

/// The runtime as a library, for a host that loaded it without making its symbols global.
pub const EMBEDDED_RUNTIMES: [&CStr; 4] =
    [c"libmonosgen-2.0.so.1", c"libmonosgen-2.0.so", c"libmonoboehm-2.0.so.1", c"libmonobdwgc-2.0.so"];

/// The address of a function or variable of the runtime.
pub fn symbol(name: &CStr) -> Option<NonNull<c_void>> {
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
pub struct Import {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Import {
    pub const fn new(name_and_nul: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_and_nul.as_bytes()) else { panic!("not a C name") };
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    pub fn load(&self) -> Result<*mut c_void, String> {
        let missing = || format!("this Mono lacks `{}`", self.name.to_string_lossy());
        let address = symbol(self.name).ok_or_else(missing)?.as_ptr();
        // Relaxed: every thread would store the same address, and it publishes no data.
        self.address.store(address, Ordering::Relaxed);
        Ok(address)
    }

    #[inline]
    pub fn address(&self) -> *mut c_void {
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
                use $crate::mono::api::imports::Import;
                pub static IMPORT: Import = Import::new(concat!(stringify!($name), "\0"));
            }
            $crate::mono::api::imports::mono_api!(@$safety $vis $name($($argument: $type),*) $(-> $result)? {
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
pub(crate) use mono_api;

/// What the loader knows of the file that holds `code`.
pub fn file_holding(code: *const c_void) -> Option<libc::Dl_info> {
    // SAFETY: `Dl_info` is only pointers, and `dladdr` takes any address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(code, &raw mut info) != 0 && !info.dli_fname.is_null()).then_some(info)
    }
}
