//! The durations of each method. Counting one is mostly waiting for memory, so they are counted many
//! at a time, and for a long trace on a thread of their own.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::JoinHandle;

use crate::durations::Durations;
use crate::slot;

const LOT: usize = 1 << 14;
/// How many lots the thread may be behind.
const QUEUE: usize = 8;

/// Method numbers, each with a duration.
type Lot = Vec<(u32, u64)>;

#[derive(Debug)]
struct Worker {
    lots: SyncSender<Lot>,
    emptied: Receiver<Lot>,
    thread: JoinHandle<Vec<Durations>>,
}

#[derive(Debug)]
pub(super) struct Tally {
    lot: Lot,
    /// What is counted here, if there is no worker.
    by_method: Vec<Durations>,
    may_use_thread: bool,
    worker: Option<Worker>,
}

fn count(lot: &mut Lot, by_method: &mut Vec<Durations>) {
    lot.iter().for_each(|&(method, duration)| slot(by_method, method as usize).add(duration));
    lot.clear();
}

impl Worker {
    fn start() -> Option<Self> {
        let ((lots, queue), (done, emptied)) = (mpsc::sync_channel::<Lot>(QUEUE), mpsc::channel());
        let thread = std::thread::Builder::new().spawn(move || {
            let mut by_method = Vec::new();
            for mut lot in queue {
                count(&mut lot, &mut by_method);
                // After the last lot, nobody takes them back.
                let _ = done.send(lot);
            }
            by_method
        });
        Some(Self { lots, emptied, thread: thread.ok()? })
    }
}

impl Tally {
    pub fn new(may_use_thread: bool) -> Self {
        Self { lot: Vec::new(), by_method: Vec::new(), may_use_thread, worker: None }
    }

    #[inline(always)]
    pub fn add(&mut self, method: u32, duration: u64) {
        if self.lot.len() == self.lot.capacity() {
            self.make_room();
        }
        self.lot.push((method, duration));
    }

    #[cold]
    fn make_room(&mut self) {
        if self.lot.len() < LOT {
            return;
        }
        if std::mem::take(&mut self.may_use_thread) {
            self.worker = Worker::start();
        }
        let Some(worker) = &self.worker else { return count(&mut self.lot, &mut self.by_method) };
        let empty = worker.emptied.try_recv().unwrap_or_else(|_| Vec::with_capacity(LOT));
        // Only a panic ends the worker early, and `finish` passes that on.
        let _ = worker.lots.send(std::mem::replace(&mut self.lot, empty));
    }

    /// The durations of each of so many methods, by number.
    pub fn finish(&mut self, methods: usize) -> Vec<Durations> {
        if let Some(Worker { lots, thread, .. }) = self.worker.take() {
            drop(lots);
            self.by_method = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        count(&mut self.lot, &mut self.by_method);
        self.by_method.resize_with(methods, Durations::default);
        std::mem::take(&mut self.by_method)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_duration_is_counted_with_a_thread_or_without() {
        for may_use_thread in [false, true] {
            let mut tally = Tally::new(may_use_thread);
            (0..300_000).for_each(|index| tally.add(index % 3, index.into()));
            let found: Vec<_> = tally.finish(4).iter().map(|it| (it.count(), it.max())).collect();
            assert_eq!(found, [(100_000, 299_997), (100_000, 299_998), (100_000, 299_999), (0, 0)]);
        }
    }
}
