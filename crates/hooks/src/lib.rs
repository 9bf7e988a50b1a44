//! The shared library of ringtrace: C API, compiler hooks, malloc and Mono.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.

mod capi;
mod malloc;
mod mono;
mod native;
