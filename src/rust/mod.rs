//! The macros and adapters of Rust programs.

/// Re-exported at the crate's root.
pub(crate) mod public {}

/// Re-exported from `ringtrace::internal`.
pub(crate) mod internal {}
