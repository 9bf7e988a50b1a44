//! The regression gate of ringtrace: comparisons and their statistics.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.
