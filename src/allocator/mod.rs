//! Recording allocations, for Rust's global allocator and for the shared library's `malloc`.

mod counting;
mod global;
mod preloaded;
mod record;
mod sampled;
mod sampler;

pub(crate) use preloaded::HiddenFromLibrary;

/// Re-exported at the crate's root.
pub(crate) mod public {
    pub use super::counting::{AllocationCount, assert_allocations, count_allocations};
    pub use super::global::TracingAllocator;
}

/// Re-exported from `ringtrace::internal`.
pub(crate) mod internal {
    pub use super::preloaded::HeapHooks;
    pub use super::record::{record_alloc, record_free, record_free_undone, remember_if_sampling};
    pub use super::sampler::ByteSampler;
    pub use crate::unwind::{Registers, notice_unloads, unwind_from};
}
