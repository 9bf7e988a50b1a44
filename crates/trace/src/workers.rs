//! Threads that take jobs, for readers that use every core.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

/// More than this would only wait for the one thread that puts the results in order.
const MOST_CORES: usize = 16;

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// How many cores a reader should use.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get().min(MOST_CORES))
}

/// The result of a job.
pub struct Ticket<T>(Receiver<T>);

impl<T> Ticket<T> {
    /// Waits for it.
    pub fn wait(self) -> T {
        self.0.recv().expect("a worker has panicked")
    }
}

/// Runs jobs on threads that each have an `S` of their own. Without threads, a job runs at once.
pub struct Workers<S> {
    jobs: Sender<Job<S>>,
    threads: Vec<JoinHandle<S>>,
    own: S,
}

impl<S: Default + Send + 'static> Workers<S> {
    /// Starts `count` threads, or as many as the system allows.
    pub fn new(count: usize) -> Self {
        let (jobs, queue) = mpsc::channel::<Job<S>>();
        let queue = Arc::new(Mutex::new(queue));
        let start = |_| {
            let queue = Arc::clone(&queue);
            let next = move || queue.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
            let work = move || {
                let mut state = S::default();
                std::iter::from_fn(next).for_each(|job| job(&mut state));
                state
            };
            thread::Builder::new().spawn(work).ok()
        };
        Self { jobs, threads: (0..count).map_while(start).collect(), own: S::default() }
    }

    /// How many threads it has.
    pub fn count(&self) -> usize {
        self.threads.len()
    }

    /// Gives `job` to the next thread that is free.
    pub fn submit<T: Send + 'static>(&mut self, job: impl FnOnce(&mut S) -> T + Send + 'static) -> Ticket<T> {
        let (result, ticket) = mpsc::sync_channel(1);
        // After an error, nobody waits for the result.
        let job: Job<S> = Box::new(move |state| _ = result.send(job(state)));
        if let Err(mpsc::SendError(job)) = self.jobs.send(job) {
            job(&mut self.own);
        }
        Ticket(ticket)
    }

    /// Waits for all jobs, and gives the states.
    pub fn finish(self) -> Vec<S> {
        drop(self.jobs);
        let join =
            |thread: JoinHandle<S>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.threads.into_iter().map(join).chain([self.own]).collect()
    }
}
