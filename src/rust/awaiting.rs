//! Tells a future which of its children took its time. A child ends inside a poll of its parent.

use std::cell::Cell;

use ringtrace_trace::{Awaited, EndedFuture, MethodId};

use crate::recorder::guard;

/// A future that is being polled, and its children that have ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Polled {
    pub(super) method: MethodId,
    pub(super) awaited: Awaited,
}

impl Polled {
    pub(super) const NONE: Self = Self { method: MethodId::NONE, awaited: Awaited::NONE };
}

thread_local! {
    static INNERMOST: Cell<Polled> = const { Cell::new(Polled::NONE) };
}

/// Makes `polled` this thread's innermost future, and gives the one that was.
#[inline]
pub(super) fn swap_innermost(polled: Polled) -> Polled {
    INNERMOST.replace(polled)
}

/// Records a future's end, and charges it to the future that is being polled.
pub(super) fn report(future: EndedFuture<'_>) {
    let mut parent = INNERMOST.get();
    if parent.method != MethodId::NONE {
        parent.awaited.add(future.method, future.latency_ns);
        INNERMOST.set(parent);
    }
    if let Some(guard) = guard() {
        EndedFuture { parent: parent.method, ..future }.events().iter().for_each(|event| guard.emit(event));
    }
}

/// A number that links the steps of one piece of work, given when it began and where it is in memory.
#[inline]
pub(super) fn flow_id<T>(start_ns: u64, place: *const T) -> u64 {
    start_ns ^ (place.addr() as u64).rotate_left(40)
}
