//! The few words that each thread needs on every call.

use std::cell::Cell;

use ringtrace::unstable::heap::{ByteSampler, record_alloc};
use ringtrace::unstable::hook::alloc_sample;

/// All zeros is how it starts.
pub(super) struct Thread {
    sampler: Cell<ByteSampler>,
    is_inside: Cell<bool>,
    /// Set with each block that the thread gets.
    pub has_allocated: Cell<bool>,
}

ringtrace::unstable::os::zeroed_thread_local!(unsafe Thread, "ringtrace_malloc_thread");

impl Thread {
    /// Sets whether the thread is inside the next allocator, and gives the previous setting. An
    /// allocator may serve `calloc` by calling `malloc`, and the block must be recorded once.
    #[inline(always)]
    pub fn set_inside(&self, is_inside: bool) -> bool {
        self.is_inside.replace(is_inside)
    }

    #[inline(always)]
    pub fn is_inside(&self) -> bool {
        self.is_inside.get()
    }

    #[inline(always)]
    pub fn is_sampled(&self, size: u64) -> bool {
        // SAFETY: the sampler allocates nothing, so nothing else reaches it during the call.
        unsafe { &mut *self.sampler.as_ptr() }.take(size, alloc_sample())
    }

    #[inline(always)]
    pub fn allocated(&self, address: usize, size: usize) {
        self.has_allocated.set(true);
        if self.is_sampled(size as u64) {
            record_alloc(address, size);
        }
    }
}
