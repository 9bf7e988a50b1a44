//! Narrows one thread's calls, and keeps them paired.

use std::collections::VecDeque;

use ringtrace_trace::format::follow_stack;
use ringtrace_trace::{ArgumentRole, Batch, CallStack, EndedCall, Event, Exit, MethodId, Move};

/// The most values that wait for one call.
const MAX_HELD: usize = 256;

/// What a call must meet, with times on the clock of the events.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub from: u64,
    pub to: u64,
    pub min_duration: u64,
    pub depth: usize,
}

#[derive(Debug, Default)]
struct Open {
    is_hidden: bool,
    /// Where its part of `held` starts.
    held_from: usize,
}

#[derive(Debug)]
enum Held {
    Value(i64),
    Argument(ArgumentRole, String, String),
    Flow(u64, bool),
}

/// A wait with its end, which stays when the call around it is left out.
type HeldWait = (u64, Event<'static>, String);

/// A call is passed on only once it is known to qualify, with its callers before it.
#[derive(Debug, Default)]
pub(super) struct OpenCalls {
    frames: CallStack<Open>,
    /// How many of the outermost frames have been passed on, or passed over as hidden.
    passed: usize,
    /// How many frames are not hidden.
    depth: usize,
    /// The values of frames that have not been passed on.
    held: Vec<Held>,
    /// The waits in those frames, in order. Each has its name apart.
    waits: VecDeque<HeldWait>,
}

impl OpenCalls {
    /// Takes an enter or a resume.
    pub fn enter(&mut self, limits: &Limits, time: u64, event: &Event<'_>, is_allowed: bool) {
        if let Move::Began(call) = self.frames.follow(time, event) {
            let is_hidden = !is_allowed || self.depth >= limits.depth || time > limits.to;
            self.depth += usize::from(!is_hidden);
            call.data = Open { is_hidden, held_from: self.held.len() };
        }
    }

    pub fn leave(&mut self, limits: &Limits, time: u64, exit: Exit, out: &mut Batch) {
        if self.frames.last().is_some_and(|frame| !frame.data.is_hidden) {
            self.pass_proven(limits, time, out);
        }
        let Some(EndedCall { call: frame, .. }) = self.frames.end(time, Some(exit)) else { return };
        self.depth -= usize::from(!frame.data.is_hidden);
        self.held.truncate(frame.data.held_from);
        if self.passed >= self.frames.len() {
            self.pass_waits(u64::MAX, out);
        }
        if self.passed > self.frames.len() {
            self.passed = self.frames.len();
            if !frame.data.is_hidden {
                out.push(
                    time.min(limits.to),
                    &Event::Leave(if time > limits.to { Exit::Suspend } else { exit }),
                );
            }
        }
    }

    /// Follows a batch that is passed on as it is.
    pub fn pass_whole(&mut self, batch: &Batch) {
        let (time, mut opened) = (batch.time_range().map_or(0, |(_, last)| last), Vec::new());
        (0..batch.outline().closed).for_each(|_| _ = self.frames.end(time, None));
        follow_stack(&mut opened, batch);
        opened.into_iter().for_each(|method| _ = self.frames.follow(time, &Event::Enter(MethodId(method))));
        (self.passed, self.depth) = (self.frames.len(), self.frames.len());
        self.held.clear();
    }

    /// Takes an event that belongs to the innermost call.
    pub fn attach(&mut self, time: u64, event: &Event<'_>, out: &mut Batch) {
        let Some(frame) = self.frames.last().filter(|frame| !frame.data.is_hidden) else { return };
        if self.is_decided() {
            return out.push(time, event);
        }
        if self.held.len().saturating_sub(frame.data.held_from) < MAX_HELD {
            self.held.extend(match *event {
                Event::Value { value } => Some(Held::Value(value)),
                Event::Argument { role, name, value } => {
                    Some(Held::Argument(role, name.into(), value.into()))
                }
                Event::Flow { id, is_first } => Some(Held::Flow(id, is_first)),
                _ => None,
            });
        }
    }

    /// Takes the part of a wait that lies in the window, and ignores any other event.
    pub fn add_wait(&mut self, limits: &Limits, time: u64, event: Event<'_>, out: &mut Batch) {
        let Event::Wait { stack, kind, duration_ns, object, name } = event else { return };
        let end = time.min(limits.to);
        if let duration_ns @ 1.. = end.saturating_sub(time.saturating_sub(duration_ns).max(limits.from)) {
            self.waits.push_back((
                end,
                Event::Wait { stack, kind, duration_ns, object, name: "" },
                name.into(),
            ));
            self.pass_proven(limits, time, out);
        }
    }

    fn pass_waits(&mut self, until: u64, out: &mut Batch) {
        while let Some((end, wait, name)) = self.waits.pop_front_if(|(end, ..)| *end <= until) {
            if let Event::Wait { stack, kind, duration_ns, object, .. } = wait {
                out.push(end, &Event::Wait { stack, kind, duration_ns, object, name: &name });
            }
        }
    }

    /// Passes on the calls that qualify, given that they are still open at `time`.
    #[inline]
    pub fn pass_proven(&mut self, limits: &Limits, time: u64, out: &mut Batch) {
        loop {
            self.pass_waits(self.frames.get(self.passed).map_or(u64::MAX, |frame| frame.start_ns), out);
            let Some(frame) = self.frames.get(self.passed) else { return };
            if time < limits.from || time.saturating_sub(frame.start_ns) < limits.min_duration {
                return;
            }
            self.passed += 1;
            if frame.data.is_hidden {
                continue;
            }
            let start = frame.start_ns.max(limits.from);
            out.push(
                start,
                &if start == frame.start_ns { frame.event() } else { Event::Resume(frame.method) },
            );
            let held_to = self.frames.get(self.passed).map_or(self.held.len(), |inner| inner.data.held_from);
            for held in &self.held[frame.data.held_from..held_to] {
                out.push(
                    start,
                    &match held {
                        &Held::Value(value) => Event::Value { value },
                        &Held::Flow(id, is_first) => Event::Flow { id, is_first },
                        Held::Argument(role, name, value) => Event::Argument { role: *role, name, value },
                    },
                );
            }
        }
    }

    /// Whether every open call has been passed on or over.
    pub fn is_decided(&self) -> bool {
        self.passed == self.frames.len()
    }

    /// Ends the window for calls that are still open at `time`, which lies after it.
    pub fn close(&mut self, limits: &Limits, time: u64, out: &mut Batch) {
        self.pass_proven(limits, time, out);
        let open = std::mem::take(self);
        for _ in open.frames[..open.passed].iter().filter(|frame| !frame.data.is_hidden) {
            out.push(limits.to, &Event::Leave(Exit::Suspend));
        }
    }
}
