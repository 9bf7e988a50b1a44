//! What kind of program the library finds itself in.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::OnceLock;

use ringtrace::unstable::os::find_map_images;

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

/// Where the image that holds `address` starts, or null.
pub(crate) fn image_of(address: *mut c_void) -> *mut c_void {
    // SAFETY: zeros are a valid `Dl_info`, which stays so if the address is in no image.
    unsafe {
        let mut info = std::mem::zeroed();
        libc::dladdr(address, &raw mut info);
        info.dli_fbase
    }
}

/// The function that the loader binds the program's calls of `name` to; null if that is none, or ours.
pub(crate) fn first_definition(name: &CStr) -> *mut c_void {
    const WITH_SYMBOL: c_int = 1;
    // SAFETY: the names are terminated, nothing is loaded, and `dladdr1` gives null or an entry of a loaded table.
    unsafe {
        let is_definition = |address: *mut c_void| {
            let (mut info, mut symbol) = (std::mem::zeroed(), std::ptr::null_mut());
            libc::dladdr1(address, &raw mut info, &raw mut symbol, WITH_SYMBOL);
            symbol.cast::<libc::Elf64_Sym>().as_ref().is_none_or(|symbol| symbol.st_shndx != 0)
        };
        let first = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if first.is_null() || image_of(first) == image_of(is_mono as *mut c_void) {
            return std::ptr::null_mut();
        } else if is_definition(first) {
            return first;
        }
        // A program without PIE that takes a function's address has a stub that stands for it.
        let mut libraries = Vec::new();
        find_map_images::<(), _>(|image| {
            libraries.push((
                image.path().to_owned(),
                image.segments(libc::PT_LOAD).map(|it| it.0).collect::<Vec<_>>(),
            ));
            None
        });
        let own_definition = |(path, segments): &(CString, Vec<std::ops::Range<usize>>)| {
            let library =
                std::ptr::NonNull::new(libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?;
            let found = libc::dlsym(library.as_ptr(), name.as_ptr());
            libc::dlclose(library.as_ptr());
            segments.iter().any(|segment| segment.contains(&found.addr())).then_some(found)
        };
        libraries.iter().skip(1).find_map(own_definition).unwrap_or_default()
    }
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
