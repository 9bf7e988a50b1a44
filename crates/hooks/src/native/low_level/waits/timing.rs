//! What a wrapper does around a function that may block, or that may wake another thread.
//!
//! Cancellation unwinds through a wrapper, so none holds anything that needs a destructor while it blocks.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use ringtrace::unstable::heap::record_with_stack;
use ringtrace::unstable::hook::guard;
use ringtrace::unstable::os::{now_ns, thread_time_ns, zeroed_thread_local};
use ringtrace::unstable::sample::is_inside_tracer;
use ringtrace::unstable::unwind::Registers;
use ringtrace_trace::{Event, StackId, WaitKind};

use crate::host::is_mono;
use crate::native::shielded;
use crate::sampling::sandbox;

/// A thread cannot leave the processor and come back in less time than this.
const SHORTEST_WAIT_NS: u64 = 1000;

/// A thread's clock is read anew before a call if that was last done this long ago. Time off the processor
/// in between can be mistaken for the call's.
const STALE_NS: u64 = 100_000;

struct ThreadState {
    /// When its clock was last read, and how far that was behind the monotonic one.
    read_ns: Cell<u64>,
    behind_ns: Cell<u64>,
    /// Whether it can be cancelled at any instruction, which recording would not survive.
    is_cancellable_anywhere: Cell<bool>,
}

zeroed_thread_local!(unsafe ThreadState, "ringtrace_waits");

impl ThreadState {
    /// How long the thread has been off the processor since this was last asked.
    fn take_time_off(&self, now_ns: u64) -> u64 {
        let behind_ns = now_ns.wrapping_sub(thread_time_ns());
        self.read_ns.set(now_ns);
        behind_ns.saturating_sub(self.behind_ns.replace(behind_ns))
    }
}

pub(super) fn note_asynchronous_cancellation() {
    ThreadState::current().is_cancellable_anywhere.set(true);
}

/// A sandbox may kill for what recording needs, even for reading the clock. The kernel still tells of the waits.
#[inline(always)]
pub(super) fn may_record() -> bool {
    !sandbox::is_entered() && !ThreadState::current().is_cancellable_anywhere.get()
}

/// How many threads wait on the objects with each hash. Relaxed: a count that is seen late, or that a cancelled
/// thread left too high, only means one wake fewer or more in the trace.
static WAITERS: [AtomicU32; 1 << 12] = [const { AtomicU32::new(0) }; _];

#[inline(always)]
fn waiters(object: usize) -> &'static AtomicU32 {
    &WAITERS[object.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52]
}

/// Runs `call`, and records it if it blocked. `object` is 0 unless another thread can wake it by that address.
#[inline(always)]
pub(super) fn blocking(
    name: &str,
    object: usize,
    call: impl FnOnce() -> usize,
    kind: impl FnOnce(usize) -> WaitKind,
) -> usize {
    if !may_record() {
        return call();
    }
    let waiters = (object != 0).then(|| waiters(object)).inspect(|it| _ = it.fetch_add(1, Relaxed));
    let start_ns = now_ns();
    if start_ns.wrapping_sub(ThreadState::current().read_ns.get()) > STALE_NS {
        ThreadState::current().take_time_off(start_ns);
    }
    let result = call();
    waiters.inspect(|it| _ = it.fetch_sub(1, Relaxed));
    // Another thread may have put a filter on all of them meanwhile.
    let end_ns = if may_record() { now_ns() } else { start_ns };
    if end_ns - start_ns > SHORTEST_WAIT_NS && !is_inside_tracer() {
        note_if_blocked(name, object, kind(result), start_ns, end_ns);
    }
    result
}

#[inline(never)]
fn note_if_blocked(name: &str, object: usize, kind: WaitKind, start_ns: u64, end_ns: u64) {
    let start = Registers::here();
    shielded(|| {
        let off_ns = ThreadState::current().take_time_off(end_ns).min(end_ns - start_ns);
        if off_ns > SHORTEST_WAIT_NS / 2 {
            let (stack, elapsed_ns, object) = (StackId::NONE, end_ns - start_ns, object as u64);
            record(&Event::Blocked { stack, kind, elapsed_ns, off_ns, object, name }, start);
        }
    });
}

/// Records that this thread is about to wake whoever waits on `object`.
#[inline(always)]
pub(super) fn waking(object: usize) {
    #[inline(never)]
    fn note(object: usize) {
        let start = Registers::here();
        shielded(|| record(&Event::Wake { stack: StackId::NONE, object: object as u64 }, start));
    }
    if waiters(object).load(Relaxed) != 0 && may_record() {
        note(object);
    }
}

fn record(event: &Event<'_>, start: Registers) {
    // A native stack would end at the first managed frame, so the open calls say more.
    if is_mono() {
        guard().inspect(|guard| guard.emit(event));
    } else {
        record_with_stack(event, start);
    }
}
