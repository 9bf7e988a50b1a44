//! Call trees, heap figures and reports from ringtrace events.
//!
//! A part of the `ringtrace` program, with no stable interface of its own.

pub mod heap;
