//! The trace attribute of ringtrace.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.
