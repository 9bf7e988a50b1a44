//! Keeps the calls of each `makecontext` stack while it is switched out.
//!
//! A running coroutine's calls sit on top of those of the thread that runs it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

use ringtrace::unstable::control::note;
use ringtrace::unstable::hook::{Frame, Guard};
use ringtrace::unstable::os::zeroed_thread_local;
use ringtrace_trace::Exit;

struct Coroutine {
    stack_end: usize,
    suspended: Vec<Frame>,
}

/// By the start of their stacks, which never overlap.
type Coroutines = BTreeMap<usize, Coroutine>;

static COROUTINES: Mutex<Coroutines> = Mutex::new(BTreeMap::new());
/// Spares other programs the lock. Relaxed: the program itself hands a context to another thread.
static IS_USED: AtomicBool = AtomicBool::new(false);
/// Relaxed: a thread that misses it only finds out for itself.
static IS_LOCK_LOST: AtomicBool = AtomicBool::new(false);
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
struct Running {
    /// The start of the coroutine's stack; 0 for the thread's own.
    stack: usize,
    /// How many calls of the thread's own lie under it.
    floor: usize,
}

struct OnThread(Cell<Running>);

// Zeros stand for the thread's own stack, and the cell keeps it from being `Sync`.
zeroed_thread_local!(unsafe OnThread, "ringtrace_coroutine");

/// The depth at which the calls of the stack that is in use begin.
pub(super) fn floor() -> usize {
    OnThread::current().0.get().floor
}

/// Never waits for good: a `fork` or a signal handler may have taken the holder away.
fn lock() -> Option<MutexGuard<'static, Coroutines>> {
    let mut deadline = None;
    while !IS_LOCK_LOST.load(Relaxed) {
        match COROUTINES.try_lock() {
            Ok(coroutines) => return Some(coroutines),
            Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => std::thread::yield_now(),
        }
        let now = Instant::now();
        if now > *deadline.get_or_insert(now + LOCK_PATIENCE) && !IS_LOCK_LOST.swap(true, Relaxed) {
            note(
                true,
                "A switch of coroutines was interrupted; later calls in coroutines may have wrong callers.",
            );
        }
    }
    None
}

/// Notes a stack that is about to be used afresh, and forgets the abandoned ones that lay there.
pub(super) fn add(stack: Range<usize>) {
    IS_USED.store(true, Relaxed);
    let Some(mut coroutines) = lock() else { return };
    let running = OnThread::current().0.get().stack;
    // A coroutine may keep another's stack in a local array.
    while let Some((&start, _)) = coroutines
        .range(..stack.end)
        .rev()
        .take_while(|(_, old)| old.stack_end > stack.start)
        .find(|&(&start, old)| start >= stack.start || old.stack_end <= stack.end && start != running)
    {
        coroutines.remove(&start);
    }
    coroutines.insert(stack.start, Coroutine { stack_end: stack.end, suspended: Vec::new() });
}

/// Forgets a coroutine whose function has returned.
pub(super) fn remove(stack: usize) {
    if let Some(mut coroutines) = lock() {
        coroutines.remove(&stack);
    }
}

/// How many stacks in one coroutine's local arrays are searched past to find that coroutine.
const MAX_NESTED_STACKS: usize = 64;

/// On Arm, a new coroutine's stack pointer is at the very end.
fn stack_of(coroutines: &Coroutines, stack_pointer: usize) -> usize {
    let mut below = coroutines.range(..stack_pointer).rev().take(MAX_NESTED_STACKS);
    below.find(|(_, it)| stack_pointer <= it.stack_end).map_or(0, |(&start, _)| start)
}

/// Whether the thread's own calls lie in `stack`: its coroutine was abandoned, and the memory reused.
fn is_overrun(stack: Range<usize>, own: &[Frame]) -> bool {
    let mut pointers = own.iter().map(|frame| frame.stack_pointer).filter(|&pointer| pointer != 0);
    // The outermost call is the highest, so most stacks are ruled out at one end or the other.
    pointers.clone().next().is_some_and(|highest| highest > stack.start)
        && pointers.rfind(|&pointer| pointer > stack.start).is_some_and(|pointer| pointer < stack.end)
}

/// If `to` is on another stack than the running one, swaps their calls. Gives the stack pointer that
/// the rest of the move starts from: `from`, or 0 after a swap.
pub(super) fn switch(guard: &mut Guard, from: usize, to: usize) -> usize {
    let Some(mut coroutines) = IS_USED.load(Relaxed).then(lock).flatten() else { return from };
    let (running, depth) = (OnThread::current().0.get(), guard.frames().len());
    let floor = if running.stack == 0 { depth } else { running.floor.min(depth) };
    let mut target = stack_of(&coroutines, to);
    while target != running.stack
        && coroutines
            .get(&target)
            .is_some_and(|it| is_overrun(target..it.stack_end, &guard.frames()[..floor]))
    {
        coroutines.remove(&target);
        target = stack_of(&coroutines, to);
    }
    if target == running.stack {
        return from;
    }
    if let Some(left) = coroutines.get_mut(&running.stack) {
        left.suspended.clear();
        left.suspended.extend(&guard.frames()[floor..]);
    }
    let resumed = coroutines.get_mut(&target).map(|it| std::mem::take(&mut it.suspended));
    // Recording may wait for room in the ring.
    drop(coroutines);
    guard.close_above(floor, Exit::Suspend);
    for &frame in resumed.iter().flatten() {
        guard.resume(frame);
    }
    OnThread::current().0.set(Running { stack: target, floor: if target == 0 { 0 } else { floor } });
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_pointer_belongs_to_the_innermost_stack_around_it() {
        let stacks = [(1000, 2000), (1200, 1400), (3000, 4000)];
        let coroutines =
            stacks.map(|(start, stack_end)| (start, Coroutine { stack_end, suspended: Vec::new() })).into();
        let found = [500, 1100, 1300, 1500, 2500, 4000, 4001].map(|pointer| stack_of(&coroutines, pointer));
        assert_eq!(found, [0, 1000, 1200, 1000, 0, 3000, 0]);
    }
}
