//! Runs the destructors of the library's own thread-local values.
//!
//! glibc registers one under the lock that `dlopen` holds while constructors run, and every Rust
//! thread registers one as it starts. A constructor that waited for the drain would wait for ever.
//! So the linker sends this library's requests here; the program's are not affected.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use ringtrace::unstable::hook::untraced;

struct Destructor {
    function: unsafe extern "C" fn(*mut c_void),
    value: *mut c_void,
    earlier: *mut Destructor,
}

/// Holds each thread's latest [`Destructor`].
fn key() -> Option<libc::pthread_key_t> {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is a valid place for the result.
        (unsafe { libc::pthread_key_create(&mut key, Some(run)) } == 0).then_some(key)
    })
}

/// glibc calls it again if these register more.
unsafe extern "C" fn run(latest: *mut c_void) {
    let mut next = latest.cast::<Destructor>();
    while !next.is_null() {
        // SAFETY: the list is of boxes that only the key pointed to, and glibc has cleared that.
        let destructor = unsafe { Box::from_raw(next) };
        // SAFETY: the function was given for this value, to be called once as the thread ends.
        untraced(|| unsafe { (destructor.function)(destructor.value) });
        next = destructor.earlier;
    }
}

/// If it fails, the value is leaked.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap___cxa_thread_atexit_impl(
    function: unsafe extern "C" fn(*mut c_void),
    value: *mut c_void,
    _library: *mut c_void,
) -> c_int {
    let Some(key) = key() else { return -1 };
    // SAFETY: the key exists, and holds null or a list as `run` expects it.
    untraced(|| unsafe {
        let earlier = libc::pthread_getspecific(key).cast();
        libc::pthread_setspecific(
            key,
            Box::into_raw(Box::new(Destructor { function, value, earlier })).cast(),
        )
    })
}
