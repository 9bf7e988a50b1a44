//! Turns the signals of a thread's timer and of its perf event into samples, so that all its processor
//! time is counted once.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

use libc::siginfo_t;
use ringtrace::unstable::os::{now_ns, zeroed_thread_local};
use ringtrace::unstable::sample::{PreparedNote, is_own_thread, wants_samples};

use super::sandbox::{self, Refusal};
use super::{perf_event, timer};

/// At a higher rate the program would do little but take signals, so each stands for several samples.
const MIN_EVENT_PERIOD_NS: u64 = 100_000;
/// An event that has missed this much time, and not for want of user mode, is replaced.
const MAX_MISSED_NS: i64 = 100_000_000;
const TICKS_BETWEEN_ATTEMPTS: u8 = 250;
/// Where stacks are slow to walk, signals are passed over so that walks take about one part in this many.
const WALKS_SHARE: u64 = 8;
const MAX_PASSED_OVER: u64 = 32;
/// So many samples still fit in a ring.
const MAX_WEIGHT: u64 = 8000;
/// The codes of an event's signals: `POLL_IN`, and `POLL_HUP` for its last.
const EVENT_CODES: [c_int; 2] = [1, 6];

// Relaxed throughout: settings that publish no data. A thread that reads stale ones misjudges one signal.
/// The signal of the one sampler that may have events.
static SIGNAL: AtomicI32 = AtomicI32::new(0);
/// The process whose threads have them.
static PROCESS: AtomicU32 = AtomicU32::new(0);
/// The time that a sample stands for, or 0 while there are to be no events.
static PERIOD_NS: AtomicU64 = AtomicU64::new(0);
/// The period of the timers.
static STEP_NS: AtomicU64 = AtomicU64::new(0);
static HAS_EXPLAINED: AtomicBool = AtomicBool::new(false);
/// Why some threads have no event: because of a filter, or for another reason.
static EXPLANATIONS: OnceLock<[PreparedNote; 2]> = OnceLock::new();

/// All zeros is how it starts. Outside the handler it is changed only while signals are blocked.
struct ThreadClock {
    /// The event's page, or 0.
    page: Cell<usize>,
    /// What the timer has counted, less what has been made due.
    missed_ns: Cell<i64>,
    /// Time that the next sample is to stand for.
    due_ns: Cell<u64>,
    /// The system time at the last tick.
    system_ns: Cell<u64>,
    /// The `PERIOD_NS` that the rest was counted under.
    period_ns: Cell<u32>,
    last_walk_ns: Cell<u32>,
    /// The event is replaced after this many more signals, well before it would stop.
    signals_left: Cell<u16>,
    signals_to_pass: Cell<u8>,
    ticks_to_wait: Cell<u8>,
    /// Set while the thread must get no event.
    is_closed: Cell<bool>,
}

zeroed_thread_local!(unsafe ThreadClock, "ringtrace_thread_clock");

/// Scatters successive numbers.
pub(super) fn spread(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16
}

/// The C library's function would leave out the native sampler's signal.
fn change_mask(how: c_int, signals: u64) -> u64 {
    let mut before = 0u64;
    // SAFETY: both pointers are valid, and the last argument is the size of a mask.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, ptr::from_ref(&signals), &raw mut before, 8usize) };
    before
}

pub(super) fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let before = change_mask(libc::SIG_BLOCK, !0);
    let result = work();
    change_mask(libc::SIG_SETMASK, before);
    result
}

fn is_in_process() -> bool {
    SIGNAL.load(Relaxed) != 0 && PROCESS.load(Relaxed) == std::process::id()
}

/// Whether the sampler with this signal is the one that may have events.
pub(super) fn claim(signal: c_int) -> bool {
    if SIGNAL.compare_exchange(0, signal, Relaxed, Relaxed).is_err_and(|other| other != signal) {
        return false;
    }
    if PROCESS.swap(std::process::id(), Relaxed) != std::process::id() {
        // A forked child has neither the page nor the time of its parent's thread.
        ThreadClock::current().page.set(0);
        ThreadClock::current().period_ns.set(0);
        stop();
    }
    true
}

/// Has threads get events from now on, if this one can get one.
pub(super) fn start(period_ns: u64, step_ns: u64) -> Result<(), Refusal> {
    EXPLANATIONS.get_or_init(|| {
        ["the program added a seccomp filter", "perf events were refused, as they are beyond `ulimit -l`"]
            .map(|why| {
                PreparedNote::new(format!(
                    "Some samples come from timers, at the kernel's tick, because {why}."
                ))
            })
    });
    let clock = ThreadClock::current();
    with_signals_blocked(|| {
        clock.follow(period_ns);
        clock.open()?;
        if step_ns < period_ns || is_own_thread() {
            clock.close();
        }
        STEP_NS.store(step_ns, Relaxed);
        PERIOD_NS.store(period_ns, Relaxed);
        Ok(())
    })
}

/// Each thread closes its event at its next signal.
pub(super) fn stop() {
    PERIOD_NS.store(0, Relaxed);
}

/// With a period beyond a tick, the timer takes the first sample. An event could not take it early, and so
/// would never see a short thread.
pub(super) fn begin(is_eager: bool) {
    let (clock, period_ns) = (ThreadClock::current(), PERIOD_NS.load(Relaxed));
    clock.is_closed.set(false);
    if is_eager && period_ns == STEP_NS.load(Relaxed) && is_in_process() {
        with_signals_blocked(|| {
            clock.follow(period_ns);
            clock.renew();
        });
    }
}

pub(super) fn end() {
    let clock = ThreadClock::current();
    if is_in_process() {
        with_signals_blocked(|| {
            clock.is_closed.set(true);
            clock.close();
        });
    }
}

/// Runs `exec`. An event's signal that was waiting would kill the new program. A `vfork` child may call it.
pub(crate) fn around_exec<T>(exec: impl FnOnce() -> T) -> T {
    if !is_in_process() {
        return exec();
    }
    let (clock, mask) = (ThreadClock::current(), change_mask(libc::SIG_BLOCK, !0));
    let was_closed = clock.is_closed.replace(true);
    clock.close();
    // The handler takes those that the thread has blocked.
    change_mask(libc::SIG_SETMASK, mask & !(1 << (SIGNAL.load(Relaxed) - 1)));
    change_mask(libc::SIG_SETMASK, mask);
    let failure = exec();
    clock.is_closed.set(was_closed);
    failure
}

/// Whether a timer or a perf event has sent the signal.
pub(crate) fn is_from_clock(signal: &siginfo_t) -> bool {
    signal.si_code == libc::SI_TIMER || EVENT_CODES.contains(&signal.si_code)
}

/// Handles such a signal, and calls `take` with the number of samples that are due, if any are.
pub(crate) fn on_signal(signal: &siginfo_t, take: impl FnOnce(usize)) {
    if is_own_thread() {
        return;
    }
    let take = |weight| _ = wants_samples().then(|| take(weight));
    let (clock, steps) = (ThreadClock::current(), timer::periods(signal));
    let (period_ns, may_have_event) = (PERIOD_NS.load(Relaxed), signal.si_signo == SIGNAL.load(Relaxed));
    if may_have_event {
        clock.follow(period_ns);
    }
    if !may_have_event || period_ns == 0 {
        return steps.map_or((), |steps| take(steps.min(MAX_WEIGHT as usize)));
    }
    let is_wanted = match steps {
        Some(steps) => clock.on_tick(steps as u64 * STEP_NS.load(Relaxed)),
        None => clock.on_event(),
    };
    let weight = MAX_WEIGHT.min(clock.due_ns.get() / period_ns);
    if is_wanted && weight > 0 {
        clock.due_ns.set(clock.due_ns.get() - weight * period_ns);
        let start_ns = now_ns();
        take(weight as usize);
        clock.note_walk(now_ns().saturating_sub(start_ns));
    }
}

impl ThreadClock {
    /// Starts afresh if the rate has changed.
    fn follow(&self, period_ns: u64) {
        if u64::from(self.period_ns.replace(period_ns as u32)) != period_ns {
            self.close();
            self.missed_ns.set(0);
            self.due_ns.set(spread(now_ns()).checked_rem(period_ns).unwrap_or(0));
        }
    }

    fn event_period_ns(&self) -> u64 {
        u64::from(self.period_ns.get()).max(MIN_EVENT_PERIOD_NS)
    }

    fn make_due(&self, time_ns: i64) {
        self.missed_ns.set(self.missed_ns.get() - time_ns);
        self.due_ns.set(self.due_ns.get() + time_ns as u64);
    }

    /// Gives whether a sample may be taken here.
    fn on_event(&self) -> bool {
        self.make_due(self.event_period_ns() as i64);
        self.signals_left.set(self.signals_left.get().saturating_sub(1));
        // The kernel may not tick for a while on a thread that runs in short bursts.
        if self.signals_left.get() == 0 && self.page.get() != 0 {
            self.renew();
        }
        self.signals_to_pass.replace(self.signals_to_pass.get().saturating_sub(1)) == 0
    }

    /// The same for a tick, at which the timer has counted a further `time_ns`.
    fn on_tick(&self, time_ns: u64) -> bool {
        // On a virtual machine the event counts stolen time too, which must not hide later system time.
        let period_ns = self.event_period_ns() as i64;
        self.missed_ns.set((self.missed_ns.get() + time_ns as i64).max(-2 * period_ns));
        if self.page.get() == 0 {
            self.make_due(self.missed_ns.get().max(0));
            let is_due = self.due_ns.get() >= self.period_ns.get().into();
            if self.ticks_to_wait.replace(self.ticks_to_wait.get().saturating_sub(1)) == 0 && is_due {
                self.renew();
            }
            return true;
        }
        // The event's next signal will cover up to a period.
        let lost_ns = self.missed_ns.get() - period_ns;
        let is_taken = (self.is_tick_in_kernel() || lost_ns > MAX_MISSED_NS) && lost_ns > 0;
        if is_taken {
            self.make_due(lost_ns);
        }
        if lost_ns > MAX_MISSED_NS {
            self.renew();
        }
        is_taken
    }

    /// If so, the thread now stands just after the system call or the fault that took the time.
    fn is_tick_in_kernel(&self) -> bool {
        sandbox::is_entered() || {
            let system_ns = timer::system_time_ns();
            self.system_ns.replace(system_ns) < system_ns
        }
    }

    fn note_walk(&self, time_ns: u64) {
        // One slow walk may only have been descheduled.
        let usual_ns = time_ns.min(self.last_walk_ns.replace(time_ns.try_into().unwrap_or(u32::MAX)).into());
        self.signals_to_pass
            .set((usual_ns * WALKS_SHARE / self.event_period_ns()).min(MAX_PASSED_OVER) as u8);
    }

    fn open(&self) -> Result<(), Refusal> {
        self.close();
        let (page, limit) = perf_event::open(SIGNAL.load(Relaxed), self.event_period_ns())?;
        self.page.set(page);
        self.signals_left.set((limit / 2) as u16);
        Ok(())
    }

    fn renew(&self) {
        if !self.is_closed.get()
            && let Err(refusal) = with_signals_blocked(|| self.open())
        {
            self.ticks_to_wait.set(TICKS_BETWEEN_ATTEMPTS);
            if let Some(notes) = EXPLANATIONS.get().filter(|_| !HAS_EXPLAINED.swap(true, Relaxed)) {
                notes[usize::from(refusal != Refusal::Filter)].leave();
            }
        }
    }

    fn close(&self) {
        if let page @ 1.. = self.page.replace(0) {
            perf_event::close(page);
        }
    }
}
