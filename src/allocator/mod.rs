//! Allocation tracking for Rust programs.

mod sampler;

/// Re-exported at the crate's root.
pub(crate) mod public {}

/// Re-exported from `ringtrace::internal`.
pub(crate) mod internal {
    pub use super::sampler::ByteSampler;
    pub use crate::unwind::{Registers, forget_unwind_rules, image_range, unwind_from};
}
