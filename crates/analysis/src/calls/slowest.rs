//! Keeps the few calls that are worth a look of their own.

use ringtrace_trace::{ProcessId, ThreadId};

use super::stack::{Frame, Stack};
use crate::ranking::Ranking;
use crate::waits::WaitSum;
use crate::{Allocated, Argument, slot};

/// A shorter call is no outlier, however quick its like are.
const SHORTEST_OUTLIER_NS: u64 = 1_000_000;

/// One or more calls that a frame made of one method.
#[derive(Clone, Copy, Debug)]
pub(super) struct Callee {
    pub method: u32,
    pub calls: u64,
    pub total_ns: u64,
}

/// What only some calls have.
#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    pub value: Option<i64>,
    pub arguments: Vec<Argument>,
    /// These two include those of its callees.
    pub waits: Vec<WaitSum>,
    pub allocated: Allocated,
    /// How long it had been open when this interval of a live analysis began.
    pub earlier_ns: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Kept {
    /// Tells calls apart. An outer call has a higher one than those inside it.
    pub serial: u64,
    pub thread: ThreadId,
    pub process: ProcessId,
    pub method: u32,
    pub caller: u32,
    pub start: u64,
    pub duration: u64,
    pub ended: bool,
    pub values: Values,
    pub callees: Vec<Callee>,
}

#[derive(Debug)]
pub(super) struct Slowest {
    overall: Ranking<Kept>,
    with_values: Ranking<Kept>,
    /// By method number.
    worst: Vec<Option<Box<Kept>>>,
    serial: u64,
    threshold: u64,
    /// By method number, where it was last put while merging.
    places: Vec<usize>,
    pub wants_only_ended: bool,
}

impl Slowest {
    pub fn new(limit: usize) -> Self {
        let (overall, with_values) = (Ranking::new(limit), Ranking::new(limit));
        let threshold = overall.threshold.min(SHORTEST_OUTLIER_NS - 1);
        Self {
            overall,
            with_values,
            worst: Vec::new(),
            serial: 0,
            threshold,
            places: Vec::new(),
            wants_only_ended: false,
        }
    }

    /// A call without values is of no interest unless it took longer.
    #[inline(always)]
    pub fn threshold(&self) -> u64 {
        self.threshold
    }

    pub fn limit(&self) -> usize {
        self.overall.limit
    }

    /// Considers the call that has just left `stack`, and takes its values off.
    #[inline(never)]
    pub fn offer(&mut self, stack: &mut Stack, frame: Frame, duration: u64, ended: bool) {
        let values = stack.take_values();
        if !ended && self.wants_only_ended {
            return;
        }
        let earlier_ns = values.as_ref().map_or(0, |values| values.earlier_ns);
        let (frame, duration) = (Frame { start: frame.start - earlier_ns, ..frame }, duration + earlier_ns);
        let for_overall = duration > self.overall.threshold;
        // Untimed calls all tie, and the first few still show their values.
        let has_values = values.as_ref().is_some_and(|it| it.value.is_some() || !it.arguments.is_empty());
        let for_values = has_values && self.with_values.wants(duration);
        let worst = self.worst.get(frame.method as usize).and_then(Option::as_deref);
        let for_worst = worst.map_or(duration >= SHORTEST_OUTLIER_NS, |worst| duration > worst.duration);
        if !(for_overall || for_values || for_worst) {
            return;
        }
        self.merge_callees(&mut stack.callees, frame.callees_from);
        self.serial += 1;
        let call = Kept {
            serial: self.serial,
            thread: stack.thread,
            process: stack.process,
            method: frame.method,
            caller: stack.top().method,
            start: frame.start,
            duration,
            ended,
            values: values.unwrap_or_default(),
            callees: stack.callees[frame.callees_from..].to_vec(),
        };
        if for_overall {
            self.overall.insert(duration, self.serial, call.clone());
            self.threshold = self.overall.threshold.min(SHORTEST_OUTLIER_NS - 1);
        }
        if for_values {
            self.with_values.insert(duration, self.serial, call.clone());
        }
        if for_worst {
            *slot(&mut self.worst, frame.method as usize) = Some(Box::new(call));
        }
    }

    /// Leaves one entry for each method in `callees[from..]`, and gives their number.
    #[inline(never)]
    pub fn merge_callees(&mut self, callees: &mut Vec<Callee>, from: usize) -> usize {
        let mut end = from;
        for index in from..callees.len() {
            let callee = callees[index];
            let place = slot(&mut self.places, callee.method as usize);
            if (from..end).contains(place) && callees[*place].method == callee.method {
                callees[*place].calls += callee.calls;
                callees[*place].total_ns += callee.total_ns;
            } else {
                (*place, callees[end]) = (end, callee);
                end += 1;
            }
        }
        callees.truncate(end);
        end - from
    }

    /// The calls of both rankings, the longest first.
    pub fn ranked(&self) -> Vec<&Kept> {
        self.overall.joined(&self.with_values)
    }

    /// The worst call of each method, where that is long enough to be an outlier.
    pub fn worst_calls(&self) -> impl Iterator<Item = &Kept> {
        self.worst.iter().filter_map(Option::as_deref)
    }
}
