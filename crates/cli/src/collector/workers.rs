//! A few threads that run the drains of any number of processes.
//!
//! A worker stays with a process while events flow, and sleeps on its arena between steps. It parks the
//! process when a step finds nothing, so an idle one costs no thread.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use ringtrace::unstable::collect::{Wishes, verb};

use super::commands::filter_for_first_release;
use super::traced::{End, Orders, Traced, Writer};
use super::tree::{Tree, lock};

/// More than there are cores on a small machine, since a worker may be waiting for a program's own sink.
const LEAST_WORKERS: usize = 8;

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Arc<Traced>>,
    /// Those that workers have now.
    served: Vec<Arc<Traced>>,
    workers: usize,
}

impl Queue {
    fn is_short_of_workers(&self) -> bool {
        self.waiting.len() + self.served.len() > self.workers
    }
}

pub struct Workers {
    tree: Arc<Tree>,
    queue: Mutex<Queue>,
    has_work: Condvar,
    most: usize,
}

impl Workers {
    pub fn new(tree: Arc<Tree>) -> Arc<Self> {
        let most = std::thread::available_parallelism().map_or(0, usize::from).max(LEAST_WORKERS);
        Arc::new(Self { tree, queue: Mutex::default(), has_work: Condvar::new(), most })
    }

    /// Has a worker attend to `traced` soon.
    pub fn call(self: &Arc<Self>, traced: &Arc<Traced>) {
        if !traced.unpark() {
            return traced.arena.wake_drain();
        }
        let mut queue = lock(&self.queue);
        queue.waiting.push_back(traced.clone());
        if queue.is_short_of_workers() {
            let this = self.clone();
            let spawn = || std::thread::Builder::new().spawn(move || this.work()).is_ok();
            if queue.workers < self.most && spawn() {
                queue.workers += 1;
            } else if queue.workers == 0 {
                // There is no thread to be had, so the caller must do.
                queue.waiting.pop_back();
                drop(queue);
                return self.serve(traced, || true).park_or_leave(traced);
            } else {
                queue.served.iter().for_each(|served| served.arena.wake_drain());
            }
        }
        self.has_work.notify_one();
    }

    fn work(self: Arc<Self>) {
        loop {
            let queue = self.has_work.wait_while(lock(&self.queue), |queue| queue.waiting.is_empty());
            let mut queue = queue.unwrap_or_else(PoisonError::into_inner);
            let Some(traced) = queue.waiting.pop_front() else { continue };
            queue.served.push(traced.clone());
            drop(queue);
            let turn = self.serve(&traced, || lock(&self.queue).is_short_of_workers());
            lock(&self.queue).served.retain(|served| !Arc::ptr_eq(served, &traced));
            turn.park_or_leave(&traced);
            // A call that came just before the parking has woken nobody.
            if traced.is_parked() && (turn.is_busy() || traced.arena.is_called() || traced.has_orders()) {
                self.call(&traced);
            }
        }
    }

    /// Runs a drain until it is idle or over, or until it `must_yield` to others.
    fn serve(&self, traced: &Traced, must_yield: impl Fn() -> bool) -> Turn {
        let (tree, arena) = (&self.tree, &traced.arena);
        tree.start_up_to(traced);
        loop {
            let Orders { end, follower, title, .. } = std::mem::take(&mut *traced.orders());
            let activity = arena.activity();
            let step = traced.with_drain(|drain| {
                title.into_iter().for_each(|title| drain.set_title(title));
                if let Some(mut socket) = follower {
                    // The program waits for the answer, so the copy starts exactly there.
                    drain.catch_up();
                    writeln!(socket, "{}", verb::ACCEPTED).is_ok().then(|| drain.follow(socket));
                }
                if let Some(filter) =
                    (traced.writer == Writer::FirstRelease).then(|| filter_for_first_release(tree)).flatten()
                {
                    drain.set_filter(&tree.options, filter);
                }
                drain.pause_waits(!lock(&tree.waits).is_on);
                let step = end.is_none().then(|| drain.step())?;
                drain.failure().inspect(|error| tree.fail_output(error));
                (drain.has_outputs() && !arena.is_unreadable()).then_some(step)
            });
            let Some(step) = step.flatten() else {
                let end = end.unwrap_or(End::Left(None));
                // A snapshot may have been its last wish.
                let wishes = Wishes::pending(arena);
                let drained = traced.finish(&end);
                wishes.fulfil(arena, tree.flight.as_ref(), || tree.parts());
                let is_free = matches!(end, End::Gone { .. }) && traced.writer != Writer::Observer;
                tree.retire(traced, drained, if is_free { arena.recycle() } else { Vec::new() });
                return Turn::Over;
            };
            step.wishes.fulfil(arena, tree.flight.as_ref(), || tree.parts());
            if !step.was_active || must_yield() {
                return Turn::Paused { activity, is_busy: step.sleep.is_none() };
            }
            if let Some(sleep) = step.sleep.filter(|_| !traced.has_orders()) {
                arena.sleep(sleep);
            }
        }
    }
}

/// How a worker's time with a drain ended.
#[derive(Clone, Copy)]
enum Turn {
    Over,
    Paused { activity: u64, is_busy: bool },
}

impl Turn {
    fn park_or_leave(self, traced: &Traced) {
        if let Self::Paused { activity, .. } = self {
            traced.park(activity);
        }
    }

    fn is_busy(self) -> bool {
        matches!(self, Self::Paused { is_busy: true, .. })
    }
}
