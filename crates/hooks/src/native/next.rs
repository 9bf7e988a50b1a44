//! The definitions that this library's own hide.

use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A function of a system library, looked up at first use.
pub(super) struct Next {
    name: &'static CStr,
    library: &'static CStr,
    /// Relaxed throughout: every thread would find the same value, and it publishes nothing.
    address: AtomicUsize,
}

impl Next {
    pub(super) const fn new(name: &'static CStr, library: &'static CStr) -> Self {
        Self { name, library, address: AtomicUsize::new(0) }
    }

    pub(super) const fn in_libc(name: &'static CStr) -> Self {
        Self::new(name, c"libc.so.6")
    }

    /// Start-up makes the first call, which takes the loader's lock and clears the thread's `dlerror`.
    pub(super) fn address(&self) -> usize {
        match self.address.load(Relaxed) {
            0 => self.look_up(),
            address => address,
        }
    }

    #[cold]
    fn look_up(&self) -> usize {
        // SAFETY: the names are terminated, and the library is one that this one links.
        let address = ringtrace::unstable::hook::untraced(|| unsafe {
            let next = libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr());
            if !next.is_null() {
                return next;
            }
            // The library comes before this one in the search order.
            let library = libc::dlopen(self.library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let found = if library.is_null() { library } else { libc::dlsym(library, self.name.as_ptr()) };
            libc::dlerror();
            found
        });
        self.address.store(address as usize, Relaxed);
        address as usize
    }
}

/// Defines each function in front of the C library's, which `$next` then stands for.
macro_rules! interpose {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty, $next:ident $body:block)*) => {
        #[allow(non_upper_case_globals)]
        mod next {
            $(pub(super) static $name: $crate::native::next::Next =
                $crate::native::next::Next::in_libc($crate::host::c_name!($name));)*
        }

        /// The look-ups cannot wait for the first use, which may be in a `vfork` child.
        pub(super) fn look_up() {
            $(next::$name.address();)*
        }

        // A thread may be cancelled inside one that waits, which unwinds.
        $(#[cfg_attr(not(test), unsafe(no_mangle))]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            // SAFETY: that is the function's type, and its caller keeps the rules for the arguments.
            unsafe {
                let $next = std::mem::transmute::<usize, unsafe extern "C-unwind" fn($($type),*) -> $result>(next::$name.address());
                $body
            }
        })*
    };
}
pub(super) use interpose;
