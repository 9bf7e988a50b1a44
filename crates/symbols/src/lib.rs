//! Names for native code addresses in ringtrace traces.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.
