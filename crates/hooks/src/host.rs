//! What kind of program the library finds itself in.

use std::sync::OnceLock;

/// Whether Mono was in the process when this was first asked, which is as the library starts.
pub(crate) fn is_mono() -> bool {
    static IS_MONO: OnceLock<bool> = OnceLock::new();
    // SAFETY: the name is terminated. `dlerror` clears the error that a failed search leaves.
    *IS_MONO.get_or_init(|| unsafe {
        let is_found = !libc::dlsym(libc::RTLD_DEFAULT, c"mono_profiler_create".as_ptr()).is_null();
        libc::dlerror();
        is_found
    })
}

/// The name of one of the host's functions, as a C string.
macro_rules! c_name {
    ($name:ident) => {
        const {
            match std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            }
        }
    };
}
pub(crate) use c_name;
