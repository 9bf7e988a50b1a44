//! Recording allocations, for Rust's global allocator and for the shared library's `malloc`.

mod counting;
mod global;
mod record;
mod sampled;
mod sampler;

pub(crate) use counting::is_installed;
pub use counting::{AllocationCount, assert_allocations, count_allocations};
pub use global::TracingAllocator;
pub use record::{
    add_managed_callers, record_alloc, record_free, record_free_undone, record_resizing, record_with_stack,
    remember_if_sampling, wants_throws,
};
pub use sampler::ByteSampler;
