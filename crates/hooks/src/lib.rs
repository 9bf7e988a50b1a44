//! The shared library of ringtrace: C API, compiler hooks, malloc and Mono.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.

// In a unit test nothing replaces the C library's functions or runs at load, so much is never called.
#![cfg_attr(test, allow(dead_code, non_snake_case))]
// Some of it serves only what x86-64 alone can do.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]

mod capi;
#[cfg(target_arch = "x86_64")]
mod guest;
mod host;
mod malloc;
mod mono;
mod naming;
mod native;
mod own_destructors;
mod own_heap;
mod sampling;

use ringtrace::unstable::control::ambient;
use ringtrace::unstable::hook::untraced;

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

/// Does nothing unless the environment asks for a recording.
extern "C" fn at_load() {
    let start = || {
        ambient::set_resolver(naming::new_resolver);
        ambient::arm();
        malloc::start();
        native::start();
        capi::watch_forks();
        #[cfg(target_arch = "x86_64")]
        guest::start();
    };
    native::shielded(|| untraced(start));
    native::after_start();
    native::shielded(mono::load_into_host);
}
