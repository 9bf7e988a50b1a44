//! The thread that feeds a process's own sinks: the drain itself, or under `record` a reader of what
//! that drain sends back.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ringtrace_trace::options::Options;
use ringtrace_trace::{Ending, Error, Reader, Resolver, Sink, Summary};

use crate::drain::{Drain, FanOut, FanOutHandle, Flight, Setup, unmatched_error, unmatched_patterns};
use crate::recorder::{spawn_untraced, with_own_descriptors};
use crate::shared::arena::Arena;
use crate::shared::request::Request;
use crate::sys::clock::Timebase;
use crate::sys::tasks::{Pid, exit_if_only_ours_are_left};
use crate::sys::{self, GuardedFile};

const THREAD_NAME: &str = "ringtrace";
const WAIT_STEP: Duration = Duration::from_millis(100);

/// Makes what names native code for a drain in this process.
pub(super) static RESOLVER: OnceLock<fn() -> Box<dyn Resolver>> = OnceLock::new();

pub(super) struct DrainThread {
    arena: &'static Arena,
    sinks: Option<FanOutHandle>,
    thread: Option<JoinHandle<Result<Summary, Error>>>,
    /// Tells a drain of our own how the recording ended.
    ending: Option<Sender<Ending>>,
    /// What `record` had counted when the session began.
    counted_before: Summary,
}

/// Makes sure that no producer waits for a drain that has ended, even by a panic.
struct StopAccepting(&'static Arena);

impl Drop for StopAccepting {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

impl DrainThread {
    fn new(arena: &'static Arena) -> Self {
        Self { arena, sinks: None, thread: None, ending: None, counted_before: Summary::default() }
    }

    fn spawn(&mut self, work: impl FnOnce() -> Result<Summary, Error> + Send + 'static) -> Result<(), Error> {
        self.thread = Some(
            spawn_untraced(THREAD_NAME, work)
                .map_err(|error| Error::io("cannot start the drain thread", error))?,
        );
        Ok(())
    }

    /// Drains the rings in this process.
    pub(super) fn drain(
        arena: &'static Arena,
        options: &Options,
        sinks: Vec<Box<dyn Sink>>,
        flight: Option<Flight>,
    ) -> Result<Self, Error> {
        let ((sinks, handle), (sender, ending)) = (FanOut::new(sinks, true), mpsc::channel());
        let (pid, filter) = (Pid::Same(std::process::id()), options.filter.clone());
        #[cfg(ringtrace_portable)]
        RESOLVER.get_or_init(|| || Box::new(sys::images::OwnNames));
        let resolver = RESOLVER.get().map(|make| make());
        let mut drain = Drain::new(
            Setup { arena, options, resolver, pid, with_files: with_own_descriptors },
            sinks,
            flight.as_ref(),
        );
        // Before the program goes on, so that the threads that it starts are covered.
        if options.waits {
            sys::signals::with_signals_blocked(|| drain.follow_waits(true));
        }
        let stop_accepting = StopAccepting(arena);
        arena.header().fatal_signal.store(0, Relaxed);
        arena.accept();
        let mut this = Self { sinks: Some(handle), ending: Some(sender), ..Self::new(arena) };
        this.spawn(move || {
            let _stop_accepting = stop_accepting;
            #[cfg(ringtrace_portable)]
            sys::tasks::become_drain();
            drain.set_timebase(Timebase::calibrate);
            let mut next_look = Instant::now() + WAIT_STEP;
            let ending = loop {
                let step = drain.step();
                step.wishes.fulfil(arena, flight.as_ref(), || drain.part().into_iter().collect());
                // After the step, so that a call that comes with the ending cuts the sleep short.
                let killed = arena.header().fatal_signal.load(Relaxed).checked_sub(1);
                match ending.try_recv().ok().or(killed.map(|signal| Ending::Killed(signal as u8))) {
                    Some(ending) => break ending,
                    None if !drain.has_outputs() => break Ending::Unknown,
                    None => {}
                }
                step.sleep.inspect(|&sleep| arena.sleep(sleep));
                if Instant::now() >= next_look {
                    next_look = Instant::now() + WAIT_STEP;
                    exit_if_only_ours_are_left();
                }
            };
            let mut unmatched = None;
            let mut drained = drain.finish(ending, None, |catalog, process| {
                unmatched = unmatched_error(
                    &unmatched_patterns(&filter, catalog),
                    catalog.process(process).has_calls,
                );
                if let Some(error) = &unmatched {
                    catalog.add_advice(process, format!("In this recording, {error}."));
                }
            });
            if let Some(Err(error)) = flight.map(|flight| flight.finish(None)) {
                sys::warn(&error);
                drained.error.get_or_insert(error.into());
            }
            // A handler of a fatal signal is waiting for this. It only ends a wait, so it is relaxed.
            arena.header().fatal_signal.store(0, Relaxed);
            drained.error.or(unmatched).map_or(Ok(drained.summary), Err)
        })?;
        Ok(this)
    }

    /// Reads the trace that `record` sends through `socket`.
    pub(super) fn follow(
        arena: &'static Arena,
        socket: GuardedFile,
        sinks: Vec<Box<dyn Sink>>,
    ) -> Result<Self, Error> {
        let (mut sinks, handle) = FanOut::new(sinks, true);
        let mut this = Self { sinks: Some(handle), ..Self::new(arena) };
        this.spawn(move || {
            let summary = Reader::new(socket).on_cores(1).read_into(&mut sinks);
            let summary = summary.inspect_err(|error| {
                sys::warn(format_args!("lost the trace that `record` sends back: {error}"))
            })?;
            sinks.into_error().map_or(Ok(summary), Err)
        })?;
        Ok(this)
    }

    /// For a session under `record` that has no outputs of its own, and only wants its totals.
    pub(super) fn count_only(arena: &'static Arena) -> Self {
        Self { counted_before: totals(arena), ..Self::new(arena) }
    }

    pub(super) fn add(&self, sink: Box<dyn Sink>) {
        if let Some(sinks) = &self.sinks {
            sinks.add(sink);
        }
    }

    pub(super) fn has_thread(&self) -> bool {
        self.thread.is_some()
    }

    pub(super) fn sinks(&self) -> Option<FanOutHandle> {
        self.sinks.clone().filter(|_| !self.is_this_thread())
    }

    pub(super) fn is_this_thread(&self) -> bool {
        self.thread.as_ref().is_some_and(sys::is_current_thread)
    }

    pub(super) fn finish(self, ending: Ending) -> Result<Summary, Error> {
        let Some(thread) = self.thread else {
            let mut counted = totals(self.arena);
            counted.events -= self.counted_before.events;
            counted.dropped_events -= self.counted_before.dropped_events;
            return Ok(counted);
        };
        match self.ending {
            // A drain that has ended already has its result waiting.
            Some(sender) => drop(sender.send(ending)),
            None => drop(self.arena.header().unfollow.ask()),
        }
        self.arena.wake_drain();
        let result = thread
            .join()
            .unwrap_or_else(|_| Err(Error::state("the helper thread panicked, and the trace is cut short")));
        if !self.arena.is_shared() {
            self.arena.directory().used().for_each(|(index, slot)| self.arena.trim(index, slot));
        }
        result
    }
}

/// Asks the drain for something, and waits. False if there is no drain to answer.
pub(super) fn ask(arena: &Arena, request: &Request) -> bool {
    let number = request.ask();
    arena.wake_drain();
    while arena.directory().is_accepting() {
        if request.wait(number, WAIT_STEP) {
            return true;
        }
        super::link::check_on_record(arena);
    }
    false
}

/// What the drain has delivered, once it has caught up.
pub(super) fn totals(arena: &Arena) -> Summary {
    let mut totals = Summary::default();
    totals.has_problems = !ask(arena, &arena.header().flush);
    // The answer orders them.
    [totals.events, totals.dropped_events] =
        arena.header().totals.each_ref().map(|total| total.load(Relaxed));
    totals
}
