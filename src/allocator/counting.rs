//! Counting a closure's allocations, for tests.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::recorder::{is_inside_tracer, untraced};

/// What [`count_allocations`] found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AllocationCount {
    count: u64,
    bytes: u64,
}

impl AllocationCount {
    /// The number of allocations. A reallocation is one.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The bytes that they asked for.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}

thread_local! {
    static TOTAL: Cell<AllocationCount> = const { Cell::new(AllocationCount { count: 0, bytes: 0 }) };
}

#[inline(always)]
pub(super) fn count(size: usize) {
    if !is_inside_tracer() {
        let AllocationCount { count, bytes } = TOTAL.get();
        TOTAL.set(AllocationCount { count: count.wrapping_add(1), bytes: bytes.wrapping_add(size as u64) });
    } else if !IS_INSTALLED.load(Relaxed) {
        IS_INSTALLED.store(true, Relaxed);
    }
}

/// Relaxed: a thread that asks has set it itself.
static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// Whether the global allocator is a [`TracingAllocator`](crate::TracingAllocator).
pub(crate) fn is_installed() -> bool {
    untraced(|| drop(black_box(Box::new(0u8))));
    IS_INSTALLED.load(Relaxed)
}

/// Runs `work`, and counts the allocations that it makes on this thread. It needs no session.
///
/// # Panics
/// If the global allocator is not a [`TracingAllocator`](crate::TracingAllocator), or in a live
/// [`Sink`](crate::Sink), since the count would always be zero.
#[track_caller]
pub fn count_allocations<T>(work: impl FnOnce() -> T) -> (T, AllocationCount) {
    let before = TOTAL.get();
    drop(black_box(Box::new(0u8)));
    assert!(
        TOTAL.replace(before) != before,
        "allocations are not being counted: make `ringtrace::TracingAllocator` the `#[global_allocator]`"
    );
    let result = black_box(work());
    let after = TOTAL.get();
    let (count, bytes) = (after.count.wrapping_sub(before.count), after.bytes.wrapping_sub(before.bytes));
    (result, AllocationCount { count, bytes })
}

/// Runs `work`, and asserts that it makes exactly `expected` allocations on this thread.
///
/// ```
/// #[global_allocator]
/// static ALLOC: ringtrace::TracingAllocator = ringtrace::TracingAllocator::system();
///
/// fn main() {
///     let mut numbers = ringtrace::assert_allocations(1, || Vec::with_capacity(8));
///     ringtrace::assert_allocations(0, || numbers.extend(0..8));
/// }
/// ```
///
/// # Panics
/// If it makes any other number, and as [`count_allocations`] does.
#[track_caller]
pub fn assert_allocations<T>(expected: u64, work: impl FnOnce() -> T) -> T {
    let (result, AllocationCount { count, bytes }) = count_allocations(work);
    assert!(
        count == expected,
        "expected {expected} allocations, but there were {count}, of {bytes} bytes in all"
    );
    result
}
