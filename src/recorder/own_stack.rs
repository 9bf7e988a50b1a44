//! A stack for the slow paths, since a hook may be on a coroutine's or a signal handler's small one.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicU64;

use super::thread::{Recorder, is_inside_tracer};
use super::unseen::Unseen;
use crate::arch;
use crate::shared::handoff::Lendable;
use crate::sys::{Bytes, KeepErrno, Mapping, MappingCell, loader, signals};

/// Its pages are touched only as they are needed.
const STACK_BYTES: usize = 128 << 10;
const LARGE_STACK_BYTES: usize = 2 << 20;

/// Each is mapped at its first use. A thread that finds all in use maps one for the moment.
static STACKS: [(Lendable, MappingCell); 4] =
    [const { (Lendable(AtomicU64::new(1)), MappingCell::new()) }; _];

/// Runs `work` on a stack of ours, and keeps `errno`.
///
/// Signals are blocked meanwhile, since the program's handlers and its garbage collector expect its own
/// stacks. So `work` must not wait long.
#[inline(always)]
pub fn on_own_stack<T>(work: impl FnOnce() -> T) -> T {
    through(work, |work| switch(work, None))
}

/// As [`on_own_stack`], for rare work that may recurse deeply.
pub fn on_large_stack<T>(work: impl FnOnce() -> T) -> T {
    through(work, |work| switch(work, Some(LARGE_STACK_BYTES)))
}

#[inline(always)]
fn through<T>(work: impl FnOnce() -> T, switch: impl FnOnce(&mut dyn FnMut())) -> T {
    let (mut work, mut result) = (Some(work), None);
    switch(&mut || result = work.take().map(|work| catch_unwind(AssertUnwindSafe(work))));
    result.expect("`switch` runs its work").unwrap_or_else(|panic| resume_unwind(panic))
}

/// `work` does not unwind. With a `size`, the stack is mapped for this one use.
#[inline(never)]
fn switch(work: &mut dyn FnMut(), size: Option<usize>) {
    let is_on_own_stack = &Recorder::current().is_on_own_stack;
    if is_on_own_stack.get() {
        return work();
    }
    // A probe would take a return on this stack for the end of the program's calls below it.
    let _unseen = (!is_inside_tracer()).then(Unseen::new);
    let (_errno, _blocked) = (KeepErrno::new(), signals::Blocked::all());
    // ThreadSanitizer would take two threads' turns on one stack for a race.
    let may_share = size.is_none() && loader::thread_sanitizer().is_none();
    let kept = STACKS.iter().find(|(turn, _)| may_share && turn.borrow().is_some());
    let passing = MappingCell::new();
    let stack: Option<Bytes> = kept
        .map_or(&passing, |(_, cell)| cell)
        .get_or_map(|| Mapping::stack(size.unwrap_or(STACK_BYTES)))
        .ok();
    is_on_own_stack.set(true);
    match stack {
        // SAFETY: the stack is mapped, ends on a page boundary, and is ours until its turn is put back.
        Some(stack) => unsafe { arch::call_on_stack(stack.cast::<u8>().wrapping_add(stack.len()), work) },
        None => work(),
    }
    is_on_own_stack.set(false);
    kept.inspect(|(turn, _)| turn.put(1));
}
