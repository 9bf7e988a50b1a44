//! One runtime in one process: its arena, and the drain that empties it.

use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ringtrace::unstable::collect::{Arena, Drain, Drained, Flight, Pid, Setup, Timebase, WaitSource};
use ringtrace_trace::format::TraceFile;
use ringtrace_trace::options::Options;
use ringtrace_trace::{Ending, Resolver, Sink, TraceWriter};

/// Where a drain's batches go.
pub enum Destination<'a> {
    File(&'a TraceFile),
    Flight(&'a Flight),
}

/// Why a drain ends.
pub enum End {
    /// The program that wrote to the arena is no more, so its memory can go to others.
    Gone { ending: Ending, time_ns: u64 },
    /// The program may go on. The sentence, if any, says what is missing because of that.
    Left(Option<String>),
}

/// What the watcher has learned, for a worker to pass on to the drain.
#[derive(Default)]
pub struct Orders {
    pub end: Option<End>,
    /// A program that wants a copy of its trace.
    pub follower: Option<UnixStream>,
    pub title: Option<Vec<String>>,
    /// For the start of the drain.
    pub waits: WaitSource,
}

/// Empty once it has finished, or has panicked.
type MaybeDrain<'a> = Option<Drain<'a>>;

self_cell::self_cell!(
    struct Draining {
        owner: Arc<Arena>,
        #[covariant]
        dependent: MaybeDrain,
    }
);

/// What writes to an arena.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    Runtime,
    /// The first release's runtime, which obeys no commands from the hub.
    FirstRelease,
    /// An observer in this process. It may go on for a moment after its subject has ended.
    Observer,
}

pub struct Traced {
    /// Counts up in the order in which recordings began.
    pub number: u64,
    /// For messages: its id as it knows it.
    pub pid: u32,
    seen_as: Pid,
    pub writer: Writer,
    pub arena: Arc<Arena>,
    draining: Mutex<Draining>,
    orders: Mutex<Orders>,
    // These pass the arena between the watcher and the workers. Each side writes one and then reads
    // another, which takes sequential consistency.
    has_started: AtomicBool,
    is_parked: AtomicBool,
    /// The arena's activity as of the drain's last step, or `RESTLESS`.
    drained_activity: AtomicU64,
}

/// Stands for the activity of an arena whose drain wants another step in any case.
const RESTLESS: u64 = u64::MAX;

impl Traced {
    pub fn new(number: u64, pid: u32, seen_as: Pid, arena: Arena, writer: Writer) -> Self {
        let arena = Arc::new(arena);
        Self {
            number,
            pid,
            seen_as,
            writer,
            draining: Mutex::new(Draining::new(arena.clone(), |_| None)),
            arena,
            orders: Mutex::default(),
            has_started: AtomicBool::new(false),
            is_parked: AtomicBool::new(true),
            drained_activity: AtomicU64::new(RESTLESS),
        }
    }

    /// Its id here.
    pub fn outer_pid(&self) -> Option<u32> {
        if let Pid::Same(pid) | Pid::Outer(pid) = self.seen_as { Some(pid) } else { None }
    }

    pub fn orders(&self) -> MutexGuard<'_, Orders> {
        self.orders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_orders(&self) -> bool {
        let orders = self.orders();
        orders.end.is_some() || orders.follower.is_some() || orders.title.is_some()
    }

    pub fn has_started(&self) -> bool {
        self.has_started.load(SeqCst)
    }

    /// Makes the drain, and has it write who the process is.
    pub fn start(
        &self,
        options: &Options,
        destination: Destination<'_>,
        resolver: Box<dyn Resolver>,
        timebase: impl FnOnce() -> Timebase,
    ) {
        let (sinks, flight): (Vec<Box<dyn Sink>>, _) = match destination {
            Destination::File(file) => (vec![Box::new(TraceWriter::in_file(file.clone(), false))], None),
            Destination::Flight(flight) => (Vec::new(), Some(flight)),
        };
        self.draining.lock().unwrap_or_else(PoisonError::into_inner).with_dependent_mut(|arena, place| {
            let setup = Setup {
                arena,
                options,
                resolver: Some(resolver),
                pid: self.seen_as,
                with_files: |work| work(),
            };
            let drain = place.insert(Drain::from_outside(setup, sinks, flight));
            drain.set_timebase(timebase);
            drain.set_wait_source(std::mem::take(&mut self.orders().waits));
        });
        self.with_drain(|drain| drain.introduce());
        self.has_started.store(true, SeqCst);
    }

    /// A panic ends the drain, and gives `None` as a finished one does.
    fn with_place<T>(&self, work: impl FnOnce(&mut MaybeDrain<'_>) -> Option<T>) -> Option<T> {
        self.draining.lock().unwrap_or_else(PoisonError::into_inner).with_dependent_mut(|_, place| {
            catch_unwind(AssertUnwindSafe(|| work(place))).inspect_err(|_| *place = None).ok()?
        })
    }

    pub fn with_drain<T>(&self, work: impl for<'a> FnOnce(&mut Drain<'a>) -> T) -> Option<T> {
        self.with_place(|place| place.as_mut().map(work))
    }

    pub fn finish(&self, end: &End) -> Option<Drained> {
        let (ending, ended_ns) = match *end {
            End::Gone { ending, time_ns } => (ending, Some(time_ns)),
            End::Left(_) => (Ending::Finished, None),
        };
        let drained = self.with_place(|place| {
            Some(place.take()?.finish(ending, ended_ns, |catalog, process| {
                if let End::Left(Some(problem)) = end {
                    catalog.add_problem(process, problem);
                }
                if self.arena.is_unreadable() {
                    let (pid, why) = (self.pid, "`record` ran out of address space or mappings");
                    catalog
                        .add_problem(process, format!("Some of what process {pid} did is missing: {why}."));
                }
            }))
        });
        // Whatever became of the drain, the program must not wait for it.
        self.arena.abandon();
        drained
    }

    /// Leaves the arena to the watcher. `activity` was read before the drain's last step.
    pub fn park(&self, activity: u64) {
        let is_at_rest = self.with_drain(|drain| drain.rest()).unwrap_or(false);
        self.drained_activity.store(if is_at_rest { activity } else { RESTLESS }, SeqCst);
        self.arena.park();
        self.is_parked.store(true, SeqCst);
    }

    pub fn is_parked(&self) -> bool {
        self.is_parked.load(SeqCst)
    }

    /// Whether the arena has something that the drain has not seen.
    pub fn has_news(&self) -> bool {
        let drained = self.drained_activity.load(SeqCst);
        drained == RESTLESS || drained != self.arena.activity()
    }

    /// Takes a parked arena for a worker. False if another has it.
    pub fn unpark(&self) -> bool {
        self.is_parked.swap(false, SeqCst)
    }
}
