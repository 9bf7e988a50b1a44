//! The few words that each thread needs on every call.

use std::cell::Cell;

use ringtrace::unstable::heap::{ByteSampler, record_alloc};
use ringtrace::unstable::hook::alloc_sample;

/// All zeros is how it starts.
pub(super) struct Thread {
    sampler: Cell<ByteSampler>,
    is_inside: Cell<bool>,
}

// Rust's own thread-local access from a library is a call that may itself allocate.
#[cfg(all(ringtrace_library, target_arch = "x86_64"))]
std::arch::global_asm!(
    ".pushsection .tbss.ringtrace_malloc_thread,\"awT\",@nobits",
    ".balign {align}",
    ".globl ringtrace_malloc_thread",
    ".hidden ringtrace_malloc_thread",
    ".type ringtrace_malloc_thread,@object",
    "ringtrace_malloc_thread:",
    ".zero {size}",
    ".popsection",
    align = const align_of::<Thread>(),
    size = const size_of::<Thread>(),
);

impl Thread {
    /// The reference cannot leave the thread, since the type is not `Sync`.
    #[cfg(all(ringtrace_library, target_arch = "x86_64"))]
    #[inline(always)]
    pub fn current() -> &'static Self {
        let thread: *const Self;
        // SAFETY: this is the ELF sequence for the address of an initial-exec variable, which starts
        // as zeros and lasts as long as the thread.
        unsafe {
            std::arch::asm!(
                "mov {0}, qword ptr fs:[0]",
                "add {0}, qword ptr [rip + ringtrace_malloc_thread@GOTTPOFF]",
                out(reg) thread,
                options(pure, nomem, nostack),
            );
            &*thread
        }
    }

    /// The reference cannot leave the thread, since the type is not `Sync`.
    #[cfg(not(all(ringtrace_library, target_arch = "x86_64")))]
    #[inline(always)]
    pub fn current() -> &'static Self {
        thread_local! {
            static THREAD: Thread =
                const { Thread { sampler: Cell::new(ByteSampler::NEW), is_inside: Cell::new(false) } };
        }
        // SAFETY: the storage has no destructor, so it lasts as long as the thread.
        THREAD.with(|thread| unsafe { &*std::ptr::from_ref(thread) })
    }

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
        if self.is_sampled(size as u64) {
            record_alloc(address, size);
        }
    }
}
