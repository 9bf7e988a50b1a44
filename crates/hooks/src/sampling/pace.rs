//! Starts the clocks of a sampler, and says which kind it got.

use std::ffi::c_int;
use std::io;
use std::sync::OnceLock;

use libc::pid_t;
use ringtrace::unstable::control::note;
use ringtrace::unstable::sample::name_sampler;

use super::sandbox::{self, Refusal};
use super::thread_clock::{self, with_signals_blocked};
use super::timer::{self, CpuTimer, NANOSECONDS_A_SECOND};
use super::{owner, perf_event};

/// How many threads in a row may start with an event before any has been seen to need one.
const MAX_CREDIT: u32 = 16;

/// The clocks with one signal and one rate. Dropping it stops the events; each timer stops by itself.
pub(crate) struct Pace {
    signal: c_int,
    period_ns: u64,
    /// The period of the timers.
    step_ns: u64,
    has_events: bool,
    started: u64,
    /// An event costs more than a thread does, so idle and very short threads should have none. A thread
    /// that starts without one gets it at its first tick.
    credit: u32,
}

impl Pace {
    /// The signal must have its handler, since this thread's event starts at once.
    pub(crate) fn new(signal: c_int, rate: u32) -> Self {
        owner::prepare();
        let period_ns = NANOSECONDS_A_SECOND / u64::from(rate);
        let mut pace =
            Self { signal, period_ns, step_ns: period_ns, has_events: false, started: 0, credit: 0 };
        // Mono that is loaded late has a sampler beside the native one, which keeps the events.
        if thread_clock::claim(signal) {
            match pace.start_events() {
                Ok(()) => name_sampler("perf_event"),
                Err(refusal) => explain_timers(refusal),
            }
        }
        pace
    }

    fn start_events(&mut self) -> Result<(), Refusal> {
        // A forked child has its parent's answer.
        static FILTERS: OnceLock<Result<(), Refusal>> = OnceLock::new();
        (*FILTERS.get_or_init(|| sandbox::examine(|| with_signals_blocked(perf_event::try_in_child))))?;
        // The timers have to see every tick, to find those that fall in the kernel.
        let step_ns = self.period_ns.min(timer::tick_ns().max(1));
        thread_clock::start(self.period_ns, step_ns)?;
        (self.step_ns, self.has_events) = (step_ns, true);
        self.credit = MAX_CREDIT;
        Ok(())
    }

    pub(crate) fn timer(&mut self, thread: pid_t) -> io::Result<CpuTimer> {
        // The first signals are spread over the period, so that threads shorter than it get their share.
        self.started += 1;
        let first_ns = 1 + thread_clock::spread(self.started) % self.step_ns;
        CpuTimer::start(thread, self.signal, first_ns, self.step_ns)
    }

    /// For a thread that starts. It is to call the result once it has let go of this.
    pub(crate) fn begin_thread(&mut self) -> impl FnOnce() + use<> {
        let (has_events, is_eager) = (self.has_events, self.credit > 0);
        self.credit = self.credit.saturating_sub(1);
        move || {
            if has_events {
                thread_clock::begin(is_eager);
            }
        }
    }

    /// For a thread that ends.
    pub(crate) fn end_thread(&mut self) {
        if self.has_events {
            thread_clock::end();
            if !sandbox::is_entered() && timer::thread_time_ns() >= self.period_ns {
                self.credit = MAX_CREDIT.min(self.credit + 2);
            }
        }
    }
}

impl Drop for Pace {
    fn drop(&mut self) {
        if self.has_events {
            thread_clock::stop();
        }
    }
}

fn explain_timers(refusal: Refusal) {
    /// A forked child need not repeat it.
    static SAID: OnceLock<()> = OnceLock::new();
    name_sampler("timer");
    if SAID.set(()).is_ok() {
        let ticks = NANOSECONDS_A_SECOND / timer::tick_ns().max(1);
        note(
            false,
            format!(
                "Samples come from timers, which look at a thread at most {ticks} times a second, because {refusal}."
            ),
        );
    }
}
