//! The atomics of the shared-memory protocols.
//!
//! `tests/loom` and `tests/ring.rs` compile the same protocol files, the first with loom's atomics in
//! this module's place.

pub(crate) use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering};
