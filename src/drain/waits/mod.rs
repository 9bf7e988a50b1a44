//! Makes waits of the kernel's switch records, which say when, and of what the program's blocking functions
//! or `/proc` say of why.

mod feed;
mod thread;

use std::collections::HashMap;

use ringtrace_trace::format::BATCH_EVENTS;
use ringtrace_trace::{Batch, Catalog, ProcessId, StackId};

pub use self::feed::{Feed, Switches};
use self::thread::{Absence, Reason, ThreadWaits};
use super::names::Names;
use crate::sys::blocking::{BlockingCall, blocking_call};
use crate::sys::clock::Timebase;

/// How long an absence that has ended waits for its thread to say why it was away.
const GRACE_NS: u64 = 20_000_000;
/// `/proc` is asked about a thread that has been blocked for this long.
const LOOK_AFTER_NS: u64 = 1_000_000;

/// Where a drain learns when threads were off the processor.
#[derive(Default)]
pub enum WaitSource {
    /// Nowhere: `waits` is off, or another stream of the process has them.
    #[default]
    None,
    /// From the kernel.
    Switches(Feed),
    /// Only from the blocking functions that the library watches. The phrase says why.
    Functions(String),
}

#[derive(Default)]
pub(super) struct Waits {
    pub(super) source: WaitSource,
    /// By the system's id.
    threads: HashMap<u32, ThreadWaits>,
    lost: u64,
    /// Whether a command has them switched off, and whether one ever has.
    is_paused: bool,
    was_paused: bool,
    spare: Batch,
}

impl Waits {
    pub(super) fn set_paused(&mut self, is_paused: bool) {
        if is_paused && self.is_on() {
            self.threads.values_mut().for_each(|thread| thread.current = None);
            self.was_paused = true;
        }
        self.is_paused = is_paused;
    }

    /// Takes the new switches. Call it after the rings' heads have been read, so that it has all that came before
    /// their events. Gives the share of the kernel's fullest buffer that was in use.
    pub(super) fn read_switches(&mut self, timebase: Timebase) -> f32 {
        let WaitSource::Switches(feed) = &self.source else { return 0.0 };
        let ((switches, lost, fullness), lead_ns) = (feed.take(), timebase.lead_ns());
        if self.is_paused {
            return fullness;
        }
        for switch in switches {
            let time_ns = switch.time_ns.saturating_add_signed(lead_ns);
            self.threads.entry(switch.thread).or_default().switch(time_ns, switch.turn);
        }
        if lost > 0 {
            self.lost += lost;
            // Any of them may have come back unseen.
            self.threads.values_mut().for_each(|thread| thread.current = None);
        }
        fullness
    }

    /// Puts a thread's waits among the events of `batch`. The event before them was at `latest_ns`.
    pub(super) fn merge(&mut self, catalog: &Catalog, batch: &mut Batch, latest_ns: u64) {
        if matches!(self.source, WaitSource::None) {
            return;
        }
        let thread = self.threads.entry(catalog.thread(batch.thread).os_id as u32).or_default();
        if batch.has_records() || !thread.ended.is_empty() {
            let has_switches = matches!(self.source, WaitSource::Switches(_)) || self.is_paused;
            let merged = &mut self.spare;
            merged.reset(batch.thread);
            thread.merge(catalog, batch, latest_ns, has_switches, merged);
            merged.outline = batch.outline;
            std::mem::swap(batch, merged);
        }
    }

    /// Asks `/proc` about the threads that have newly been blocked for a while, among those that are `known`.
    pub(super) fn look_at_blocked(
        &mut self,
        timebase: Timebase,
        names: &mut Names,
        known: impl Iterator<Item = u32>,
        with_files: fn(&mut (dyn FnMut() + Send)),
    ) {
        let WaitSource::Switches(Feed { pid, stacks, .. }) = &mut self.source else { return };
        let now = timebase.now();
        let is_due = |it: Absence| !it.is_preempted && it.look.is_none() && it.start_ns + LOOK_AFTER_NS < now;
        let due: Vec<u32> = known
            .filter(|id| self.threads.get(id).and_then(|thread| thread.current).is_some_and(is_due))
            .collect();
        let mut looks = Vec::new();
        let mut look = || {
            for &id in &due {
                let found = blocking_call(*pid, id);
                let frames = found.zip(stacks.as_mut()).map(|((_, place), stacks)| stacks(place));
                looks.push((id, timebase.now(), found.unwrap_or_default().0, frames.unwrap_or_default()));
            }
        };
        if !due.is_empty() {
            with_files(&mut look);
        }
        for (id, time_ns, BlockingCall { kind, name, object }, frames) in looks {
            let stack = frames.into_iter().fold(StackId::NONE, |callers, frame| names.stack(callers, frame));
            if let Some(absence) = self.threads.get_mut(&id).and_then(|thread| thread.current.as_mut()) {
                absence.look = Some((time_ns, Reason { kind, name, object, stack }.refined(&names.catalog)));
            }
        }
    }

    /// Adds to `out` the waits of a thread that no later event has brought along, as far as they are settled by
    /// `now`, or all if `everything`. Gives the time before which it holds none back.
    pub(super) fn flush(
        &mut self,
        os_id: u32,
        now: u64,
        everything: bool,
        latest_ns: &mut u64,
        out: &mut Batch,
    ) -> u64 {
        let Some(thread) = self.threads.get_mut(&os_id) else { return now };
        // A thread that lost the processor as soon as it woke has had no time to say why it slept.
        let ran_until = thread.current.filter(|it| it.is_preempted).map_or(now, |it| it.start_ns);
        let until = if everything { now } else { ran_until.min(now).saturating_sub(GRACE_NS) };
        while out.len() < BATCH_EVENTS
            && let Some(absence) = thread.ended.pop_front_if(|absence| absence.end_ns <= until)
        {
            thread.push(absence, None, latest_ns, out);
        }
        if let Some(&absence) =
            thread.ended.front().or(thread.current.as_ref()).filter(|it| everything && it.end_ns > now)
        {
            // The rest follows as another wait.
            let look = absence.look.map(|(_, reason)| (0, reason));
            thread.push(Absence { end_ns: now, look, ..absence }, None, latest_ns, out);
        }
        thread.ended.front().map_or(now, |absence| absence.end_ns.min(now))
    }

    /// Lets go of what no thread has come for: one without a ring has recorded nothing.
    pub(super) fn tidy(&mut self, now: u64) {
        self.threads.retain(|_, thread| {
            while thread.ended.pop_front_if(|absence| absence.end_ns + 50 * GRACE_NS < now).is_some() {}
            !thread.is_empty()
        });
    }

    pub(super) fn is_on(&self) -> bool {
        !matches!(self.source, WaitSource::None)
    }

    /// Says what the trace lacks.
    pub(super) fn explain(&self, catalog: &mut Catalog, process: ProcessId) {
        if let WaitSource::Functions(why) = &self.source {
            let text = format!(
                "The kernel gave no switch records ({why}). Only waits in the C library's blocking functions are \
                 seen, and only with ringtrace's library loaded. Other waits, and time without a processor, count as \
                 running."
            );
            catalog.add_advice(process, text);
        }
        if self.was_paused {
            catalog.add_advice(
                process,
                "Waits were switched off for a part of the run, where they count as running.",
            );
        }
        if let lost @ 1.. = self.lost {
            let text = format!("At least {lost} switch records were lost, so some waits count as running.");
            catalog.add_problem(process, text);
        }
    }
}
