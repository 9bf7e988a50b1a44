//! The atomics of the shared-memory protocols.
//!
//! `tests/loom` compiles the same protocol files with loom's atomics in this module's place.

pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
