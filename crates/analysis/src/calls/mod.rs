//! Follows each thread's stack. Every enter and leave of a trace passes through here.

mod paths;
mod slowest;
mod summary;

use ringtrace::{ArgumentRole, Catalog, Exit, MethodId, ProcessId, ThreadId};
use rustc_hash::FxHashMap;

pub(crate) use self::paths::MAX_PATHS;
use self::paths::Paths;
use self::slowest::{Callee, Slowest, Values};
use crate::durations::Durations;
use crate::managed::Pauses;
use crate::names::Names;
use crate::{Argument, add, slot};

/// No collector stops and restarts the world in less time than this.
const SHORTEST_PAUSE_NS: u64 = 10_000;
/// Without watermarks, quiet stretches are settled once a process has this many.
const MAX_QUIET: usize = 1 << 19;
const MAX_ARGUMENTS: usize = 256;
/// A frame's list of callees is merged when it has doubled, and grown by this many.
const CALLEE_SLACK: usize = 64;

#[derive(Debug, Default)]
struct MethodTotals {
    /// Equal to `Calls::turn` while the method is on the current thread's stack.
    open_in_turn: u64,
    total_ns: u64,
    self_ns: u64,
    durations: Durations,
    resumes: u64,
    exceptions: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Frame {
    start: u64,
    callees_ns: u64,
    /// Where its part of `Stack::callees` starts, and the length at which to merge that part.
    callees_from: usize,
    merge_at: usize,
    node: u32,
    latest_child: u32,
    method: u32,
    is_outermost: bool,
    has_values: bool,
}

/// One thread's open calls.
#[derive(Debug, Default)]
pub(crate) struct Stack {
    thread: ThreadId,
    process: ProcessId,
    /// All ones, or zero if calls carry no times.
    time_mask: u64,
    latest: u64,
    /// The innermost call, or the root.
    top: Frame,
    below: Vec<Frame>,
    /// The distinct methods among the frames.
    distinct: Vec<u32>,
    /// What each frame has called so far, outermost frame first.
    callees: Vec<Callee>,
    /// One for each frame that has any.
    values: Vec<Values>,
    pub calls: u64,
}

impl Stack {
    pub fn new(catalog: &Catalog, thread: ThreadId) -> Self {
        let process = catalog.thread(thread).process;
        let is_untimed = catalog.process(process).calls && !catalog.process(process).timed;
        let top = Frame { method: paths::NONE, merge_at: CALLEE_SLACK, ..Frame::default() };
        Self { thread, process, time_mask: if is_untimed { 0 } else { u64::MAX }, top, ..Self::default() }
    }

    /// The time inside calls that have ended; asked when none is open.
    pub fn total_ns(&self) -> u64 {
        self.top.callees_ns
    }

    pub fn is_timed(&self) -> bool {
        self.time_mask != 0
    }

    /// The path of the innermost call, for [`Calls::path`].
    pub fn node(&self) -> u32 {
        self.top.node
    }

    /// The numbers of the open methods, innermost first.
    pub fn open_methods(&self) -> Vec<u32> {
        let frames = std::iter::once(&self.top).chain(self.below.iter().rev());
        frames.take(self.below.len()).map(|frame| frame.method).collect()
    }

    /// Gives back the memory of a thread that may have ended.
    pub fn shrink_if_idle(&mut self) {
        if self.below.is_empty() {
            (self.below, self.distinct, self.callees) = Default::default();
        }
    }

    fn top_values(&mut self) -> Option<&mut Values> {
        if !self.below.is_empty() && !std::mem::replace(&mut self.top.has_values, true) {
            self.values.push(Values::default());
        }
        self.values.last_mut()
    }

    pub fn set_value(&mut self, value: i64) {
        if let Some(values) = self.top_values() {
            values.value = Some(value);
        }
    }

    pub fn add_argument(&mut self, role: ArgumentRole, name: &str, value: &str) {
        let role = match role {
            ArgumentRole::This => "this",
            ArgumentRole::Result => "result",
            ArgumentRole::Local => "local",
            _ => "parameter",
        };
        if let Some(values) = self.top_values().filter(|values| values.arguments.len() < MAX_ARGUMENTS) {
            values.arguments.push(Argument { role, name: name.into(), value: value.into() });
        }
    }
}

/// A time in which a thread neither entered nor left a call, long enough to hold a pause.
#[derive(Clone, Copy, Debug)]
struct Quiet {
    start: u64,
    end: u64,
    node: u32,
}

#[derive(Debug)]
pub(crate) struct Calls {
    names: Names,
    methods: Vec<MethodTotals>,
    paths: Paths,
    slowest: Slowest,
    /// Goes up whenever the events are those of another thread.
    turn: u64,
    turn_thread: Option<ThreadId>,
    /// For each process, until the pauses that other threads may yet report are known.
    quiet: Vec<Vec<Quiet>>,
    stopped_ns: FxHashMap<u32, u64>,
}

impl Calls {
    pub fn new(slowest: usize, max_paths: usize) -> Self {
        Self {
            names: Names::default(),
            methods: Vec::new(),
            paths: Paths::new(max_paths),
            slowest: Slowest::new(slowest),
            turn: 0,
            turn_thread: None,
            quiet: Vec::new(),
            stopped_ns: FxHashMap::default(),
        }
    }

    /// Must come before the events of `stack`, if another thread's came last.
    pub fn turn_to(&mut self, stack: &Stack) {
        if self.turn_thread.replace(stack.thread) != Some(stack.thread) {
            self.turn += 1;
            for &method in &stack.distinct {
                self.methods[method as usize].open_in_turn = self.turn;
            }
        }
    }

    #[inline(always)]
    fn advance(&mut self, stack: &mut Stack, time: u64) -> u64 {
        let time = (time & stack.time_mask).max(stack.latest);
        if time - stack.latest >= SHORTEST_PAUSE_NS {
            self.note_quiet(stack, time);
        }
        stack.latest = time;
        time
    }

    #[cold]
    fn note_quiet(&mut self, stack: &Stack, end: u64) {
        if !stack.below.is_empty() {
            let quiet = Quiet { start: stack.latest, end, node: stack.top.node };
            slot(&mut self.quiet, stack.process.index()).push(quiet);
        }
    }

    /// Charges pauses to the calls that they stopped, up to a watermark or else to the end.
    pub fn settle_pauses(&mut self, pauses: &Pauses, process: ProcessId, watermark: Option<u64>) {
        let Some(quiet) = self.quiet.get_mut(process.index()) else { return };
        let time = watermark.map_or(u64::MAX, |time| time.min(pauses.open_since(process).unwrap_or(time)));
        for stretch in quiet.extract_if(.., |stretch| stretch.end <= time) {
            let stopped = pauses.overlap(process, stretch.start, stretch.end);
            if stopped > 0 {
                add(self.stopped_ns.entry(stretch.node).or_default(), stopped);
            }
        }
        if quiet.is_empty() {
            *quiet = Vec::new();
        }
    }

    /// Bounds the memory of a trace that has no watermarks.
    pub fn settle_if_full(&mut self, pauses: &Pauses, stack: &Stack) {
        if self.quiet.get(stack.process.index()).is_some_and(|quiet| quiet.len() >= MAX_QUIET) {
            self.settle_pauses(pauses, stack.process, None);
        }
    }

    #[cold]
    fn learn(&mut self, catalog: &Catalog, id: MethodId) -> u32 {
        let number = self.names.number(catalog, id);
        slot(&mut self.methods, number as usize);
        number
    }

    #[inline(always)]
    pub fn enter(&mut self, catalog: &Catalog, stack: &mut Stack, time: u64, id: MethodId, is_new: bool) {
        let start = self.advance(stack, time);
        let method = self.names.known(id).unwrap_or_else(|| self.learn(catalog, id));
        let totals = &mut self.methods[method as usize];
        let is_outermost = std::mem::replace(&mut totals.open_in_turn, self.turn) != self.turn;
        if is_outermost {
            stack.distinct.push(method);
        }
        let node = self.paths.child(stack.top.node, stack.top.latest_child, method, is_outermost);
        if is_new {
            self.paths.nodes[node as usize].calls += 1;
            stack.calls += 1;
        } else {
            totals.resumes += 1;
        }
        stack.below.push(Frame { latest_child: node, ..stack.top });
        let callees_from = stack.callees.len();
        let merge_at = callees_from + CALLEE_SLACK;
        stack.top = Frame { start, callees_from, merge_at, node, method, is_outermost, ..Frame::default() };
    }

    /// Ends the innermost call; `exit` is `None` if only the end of the trace does.
    #[inline(always)]
    pub fn leave(&mut self, stack: &mut Stack, time: u64, exit: Option<Exit>) {
        let time = self.advance(stack, time);
        let Some(caller) = stack.below.pop() else { return };
        let frame = std::mem::replace(&mut stack.top, caller);
        let duration = time - frame.start;
        add(&mut self.paths.nodes[frame.node as usize].total_ns, duration);

        let totals = &mut self.methods[frame.method as usize];
        add(&mut totals.self_ns, duration - frame.callees_ns);
        if frame.is_outermost {
            add(&mut totals.total_ns, duration);
            totals.open_in_turn = 0;
            stack.distinct.pop();
        }
        if exit == Some(Exit::Exception) {
            totals.exceptions += 1;
        }
        let is_worst = duration > totals.durations.max();
        totals.durations.add(duration);
        if is_worst || frame.has_values || duration > self.slowest.threshold() {
            self.slowest.offer(stack, frame, duration, is_worst, exit.is_some());
        }

        stack.top.callees_ns += duration;
        stack.callees.truncate(frame.callees_from);
        stack.callees.push(Callee { method: frame.method, calls: 1, total_ns: duration });
        if stack.callees.len() >= stack.top.merge_at {
            let kept = self.slowest.merge_callees(&mut stack.callees, stack.top.callees_from);
            stack.top.merge_at = stack.callees.len() + kept + CALLEE_SLACK;
        }
    }

    /// Ends the calls that are open when the trace does.
    pub fn close(&mut self, stack: &mut Stack, time: u64) {
        self.turn_to(stack);
        while !stack.below.is_empty() {
            self.leave(stack, time, None);
        }
    }

    /// The methods on the way to a node, innermost first; only that one if it is outside the tree.
    pub fn path(&self, node: u32) -> impl Iterator<Item = MethodId> {
        let known = |index: u32| self.paths.nodes.get(index as usize).filter(|_| index != 0);
        let nodes = std::iter::successors(known(node), move |node| known(node.parent));
        nodes.map(|node| self.names.id(node.method))
    }
}
