//! The C allocator that comes after this library in the search order.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::bootstrap;
use crate::host::c_name;

pub(super) type Block = *mut c_void;

/// The definition of `name` that this library's hides, or null.
pub(super) fn find(name: &CStr) -> *mut c_void {
    if ringtrace::unstable::attach::is_guest() {
        return crate::host::first_definition(name);
    }
    // SAFETY: the name is terminated.
    unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }
}

macro_rules! next {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $early:path;)*) => {
        struct Functions {
            $($name: AtomicPtr<c_void>,)*
        }

        static NEXT: Functions = Functions { $($name: AtomicPtr::new($early as *mut c_void),)* };

        /// Each with the function that its calls are passed on to.
        pub(super) fn all() -> impl Iterator<Item = (&'static CStr, Block)> {
            [$((c_name!($name), NEXT.$name.load(Acquire)),)*].into_iter()
        }

        /// Puts the real functions in place of the early ones, in the order listed.
        pub(super) fn look_up() {
            for (function, address) in [$((&NEXT.$name, find(c_name!($name))),)*] {
                if !address.is_null() {
                    // Pairs with each call: whoever has a real block sees the real `free`.
                    function.store(address, Release);
                }
            }
        }

        $(
            #[inline(always)]
            pub(super) unsafe fn $name($($argument: $type),*) -> $result {
                // SAFETY: this is the function's type, and the caller keeps its rules. The load
                // pairs with `look_up`.
                unsafe {
                    std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $result>(
                        NEXT.$name.load(Acquire),
                    )($($argument),*)
                }
            }
        )*
    };
}

next! {
    free(block: Block) -> () = bootstrap::free;
    realloc(block: Block, size: usize) -> Block = bootstrap::realloc;
    malloc(size: usize) -> Block = bootstrap::malloc;
    calloc(count: usize, size: usize) -> Block = bootstrap::calloc;
    memalign(alignment: usize, size: usize) -> Block = bootstrap::memalign;
    aligned_alloc(alignment: usize, size: usize) -> Block = bootstrap::memalign;
    posix_memalign(out: *mut Block, alignment: usize, size: usize) -> c_int = bootstrap::posix_memalign;
    valloc(size: usize) -> Block = bootstrap::valloc;
    pvalloc(size: usize) -> Block = bootstrap::valloc;
}
