//! Loom models of the shared-memory protocols. The protocol files below are those that ship, compiled
//! against `sync` and `sys` of this crate.
//!
//! Not modelled: the futex hints, whose waits time out; `dashmap` and `arc-swap`; signals and fork.

#[allow(dead_code, reason = "the models use a part")]
#[path = "../../src/shared"]
mod shared {
    pub(crate) mod counts;
    pub(crate) mod handoff;
    pub(crate) mod index;
    pub(crate) mod mailbox;
    pub(crate) mod request;
    pub(crate) mod ring;
    pub(crate) mod slots;
    pub(crate) mod stock;
    pub(crate) mod store;
    pub(crate) mod table;
}

#[path = "../../src/unwind/cache.rs"]
mod cache;
#[path = "../../src/sys/ranges.rs"]
mod ranges;
#[path = "../../src/allocator/sampled.rs"]
mod sampled;

mod address_models;
mod count_models;
mod heap_models;
mod models;
mod pool_models;
mod sync;
mod weakening;

mod sys {
    pub(crate) fn futex_wait(_: &crate::sync::AtomicU32, _: u32, _: std::time::Duration) {
        loom::thread::yield_now();
    }

    pub(crate) fn futex_wake(_: &crate::sync::AtomicU32) {}
}
