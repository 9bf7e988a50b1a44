//! One thread's times off the processor, and how they join its events.

use std::collections::VecDeque;

use ringtrace_trace::{Batch, Catalog, Event, ManagedEvent, StackId, WaitKind};

use crate::sys::blocking::FUTEX;
use crate::sys::switches::Turn;

/// The functions in which locks that are built on a futex wait, in Rust, parking_lot and Abseil.
const IN_LOCKS: [&str; 5] =
    ["_contended", "lock_slow", "lock_shared_slow", "lock_exclusive_slow", "::LockSlow"];
const IN_CONDITIONS: [&str; 3] = ["Condvar", "condvar", "__atomic_"];
/// How many of a stack's innermost frames are searched for those.
const SEARCHED_FRAMES: usize = 12;

/// Why a thread was blocked.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reason<'a> {
    pub(super) kind: WaitKind,
    pub(super) name: &'a str,
    pub(super) object: u64,
    pub(super) stack: StackId,
}

impl<'a> Reason<'a> {
    fn event(self, duration_ns: u64) -> Event<'a> {
        Event::Wait { stack: self.stack, kind: self.kind, duration_ns, object: self.object, name: self.name }
    }

    /// A futex serves locks and conditions alike, so its callers tell which this is.
    pub(super) fn refined(self, catalog: &Catalog) -> Self {
        let is_in = |parts: &[&str]| {
            let mut names =
                catalog.frames(self.stack).take(SEARCHED_FRAMES).map(|id| &catalog.method(id).name);
            names.any(|name| parts.iter().any(|part| name.contains(part)))
        };
        match self.kind {
            _ if self.name != FUTEX => self,
            WaitKind::Other if is_in(&IN_LOCKS) => Self { kind: WaitKind::Lock, ..self },
            WaitKind::Lock if !is_in(&IN_LOCKS) && is_in(&IN_CONDITIONS) => {
                Self { kind: WaitKind::Other, ..self }
            }
            _ => self,
        }
    }
}

/// A time off the processor.
#[derive(Clone, Copy, Debug)]
pub(super) struct Absence {
    pub(super) start_ns: u64,
    /// `u64::MAX` while it lasts.
    pub(super) end_ns: u64,
    pub(super) is_preempted: bool,
    /// When `/proc` was asked about it, and what that said.
    pub(super) look: Option<(u64, Reason<'static>)>,
}

#[derive(Debug, Default)]
pub(super) struct ThreadWaits {
    /// Those that have ended and are not yet delivered, in order.
    pub(super) ended: VecDeque<Absence>,
    pub(super) current: Option<Absence>,
    /// The managed lock that it is contending for.
    monitor: Option<Reason<'static>>,
}

impl ThreadWaits {
    pub(super) fn switch(&mut self, time_ns: u64, turn: Turn) {
        let is_preempted = turn == Turn::IsPreempted;
        let next = Absence { start_ns: time_ns, end_ns: u64::MAX, is_preempted, look: None };
        match std::mem::replace(&mut self.current, (turn != Turn::Runs).then_some(next)) {
            Some(absence) if turn == Turn::Runs => {
                self.ended.push_back(Absence { end_ns: time_ns, ..absence })
            }
            _ => {}
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ended.is_empty() && self.current.is_none() && self.monitor.is_none()
    }

    /// Adds a wait to `out`, whose thread's latest event was at `latest_ns`.
    pub(super) fn push(
        &self,
        absence: Absence,
        told: Option<Reason<'_>>,
        latest_ns: &mut u64,
        out: &mut Batch,
    ) {
        let Absence { start_ns, end_ns, is_preempted, look } = absence;
        let seen = look.filter(|&(time_ns, _)| time_ns <= end_ns).map(|(_, reason)| reason);
        let reason = match self.monitor.or(told).or(seen) {
            _ if is_preempted => Reason { kind: WaitKind::Runnable, ..Reason::default() },
            reason => reason.unwrap_or_default(),
        };
        // The two clocks differ a little, and a thread cannot have recorded anything meanwhile.
        if let duration_ns @ 1.. = end_ns.saturating_sub(start_ns.max(*latest_ns)) {
            out.push(end_ns, &reason.event(duration_ns));
            *latest_ns = end_ns;
        }
    }

    /// Copies `batch` to `out`, with the waits that lie before or among its events. Without `has_switches`,
    /// they are what the blocking functions say of themselves.
    pub(super) fn merge(
        &mut self,
        catalog: &Catalog,
        batch: &Batch,
        mut latest_ns: u64,
        has_switches: bool,
        out: &mut Batch,
    ) {
        for (time_ns, event) in batch {
            let mut told = None;
            if let Event::Blocked { stack, kind, elapsed_ns, off_ns, object, name } = event {
                told = Some((
                    time_ns.saturating_sub(elapsed_ns),
                    Reason { kind, name, object, stack }.refined(catalog),
                ));
                if !has_switches {
                    self.switch(time_ns.saturating_sub(off_ns), Turn::Blocks);
                    self.switch(time_ns, Turn::Runs);
                }
            }
            while let Some(absence) = self.ended.pop_front_if(|it| it.start_ns.midpoint(it.end_ns) < time_ns)
            {
                let told = told.filter(|&(since_ns, _)| absence.end_ns > since_ns).map(|(_, reason)| reason);
                self.push(
                    Absence { end_ns: absence.end_ns.min(time_ns), ..absence },
                    told,
                    &mut latest_ns,
                    out,
                );
            }
            if let Event::Managed(ManagedEvent::Monitor { stack, action, object, .. }) = event {
                let reason = Reason { kind: WaitKind::Lock, name: WaitKind::MONITOR, object, stack };
                self.monitor = (action == 1).then_some(reason);
            }
            if told.is_none() {
                out.push(time_ns, &event);
            }
            latest_ns = time_ns;
        }
    }
}

#[cfg(test)]
mod tests {
    use ringtrace_trace::{Exit, MethodId};

    use super::*;

    fn merged(switches: &[(u64, Turn)], has_switches: bool) -> Vec<(u64, &'static str, u64)> {
        let (mut thread, mut batch, mut out) = (ThreadWaits::default(), Batch::default(), Batch::default());
        switches.iter().for_each(|&(time_ns, turn)| thread.switch(time_ns, turn));
        let (stack, kind) = (StackId::NONE, WaitKind::Io);
        batch.push(100, &Event::Enter(MethodId::NONE));
        batch.push(
            900,
            &Event::Blocked { stack, kind, elapsed_ns: 500, off_ns: 450, object: 0, name: "read" },
        );
        batch.push(1000, &Event::Leave(Exit::Return));
        thread.merge(&Catalog::default(), &batch, 0, has_switches, &mut out);
        let spell = |(time_ns, event)| match event {
            Event::Wait { kind, duration_ns, .. } => (time_ns, kind.name(), duration_ns),
            _ => (time_ns, "call", 0),
        };
        out.iter().map(spell).collect()
    }

    #[test]
    fn only_the_absences_inside_a_blocking_function_get_its_reason() {
        use Turn::{Blocks, IsPreempted, Runs};
        let switches = [
            (95, Blocks),
            (200, Runs),
            (420, Blocks),
            (800, Runs),
            (820, IsPreempted),
            (905, Runs),
            (1100, Blocks),
        ];
        let waits = [(200, "other", 100), (800, "io", 380), (900, "runnable", 80)];
        assert_eq!(merged(&switches, true), [&[(100, "call", 0)], &waits[..], &[(1000, "call", 0)]].concat());
    }

    #[test]
    fn a_function_is_believed_only_where_the_kernel_says_nothing() {
        assert_eq!(merged(&[], true), [(100, "call", 0), (1000, "call", 0)]);
        assert_eq!(merged(&[], false), [(100, "call", 0), (900, "io", 450), (1000, "call", 0)]);
    }
}
