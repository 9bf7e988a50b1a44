//! Follows each thread's stack. Every enter and leave of a trace passes through here, or else through `fold`.

mod fold;
mod folding;
mod merge;
mod paths;
mod slowest;
mod stack;
mod summary;
mod tally;

use ringtrace_trace::{Catalog, Events, Exit, MethodId, ProcessId, Step};
use rustc_hash::FxHashMap;

pub(crate) use self::fold::Folded;
pub(crate) use self::folding::{Folding, Ready};
use self::merge::Mirror;
pub use self::paths::PathBudget;
use self::paths::{FIRST_CHILD, NEXT_SIBLING, Paths};
use self::slowest::{Callee, Slowest};
pub(crate) use self::stack::Stack;
use self::stack::{CALLEE_SLACK, Frame};
use self::tally::Tally;
use crate::managed::Pauses;
use crate::names::Names;
use crate::waits::Wait;
use crate::{Allocated, Config, add, slot};

/// No collector stops and restarts the world in less time than this.
const SHORTEST_PAUSE_NS: u64 = 10_000;
/// Without watermarks, quiet stretches are settled once a process has this many.
const MAX_QUIET: usize = 1 << 19;

/// What the nodes of the call tree do not hold.
#[derive(Debug, Default)]
struct MethodTotals {
    resumes: u64,
    exceptions: u64,
    /// Calls that have no enter.
    counted: u64,
    /// While it was the innermost call.
    waiting_ns: u64,
    allocated: Allocated,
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
    durations: Tally,
    /// For each process, until the pauses that other threads may yet report are known.
    quiet: Vec<Vec<Quiet>>,
    /// By node.
    stopped_ns: FxHashMap<u32, u64>,
    compiling_ns: FxHashMap<u32, u64>,
    /// By folder.
    mirrors: FxHashMap<std::thread::ThreadId, Mirror>,
    keeps_spreads: bool,
}

impl Calls {
    pub fn new(config: &Config) -> Self {
        Self {
            names: Names::default(),
            methods: Vec::new(),
            paths: Paths::new(config.paths.clone()),
            slowest: Slowest::new(config.slowest),
            durations: Tally::default(),
            mirrors: FxHashMap::default(),
            keeps_spreads: config.spreads,
            quiet: Vec::new(),
            stopped_ns: FxHashMap::default(),
            compiling_ns: FxHashMap::default(),
        }
    }

    #[inline(always)]
    fn advance(&mut self, stack: &mut Stack, time: u64) -> u64 {
        let mut time = time & stack.time_mask;
        if time.wrapping_sub(stack.latest) >= SHORTEST_PAUSE_NS {
            time = time.max(stack.latest);
            self.note_quiet(stack, time);
        }
        stack.latest = time;
        time
    }

    #[cold]
    fn note_quiet(&mut self, stack: &Stack, end: u64) {
        if !stack.is_idle() && end > stack.latest {
            let quiet = Quiet { start: stack.latest, end, node: stack.node() };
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

    /// Takes calls that were only counted.
    pub fn add_counted(&mut self, catalog: &Catalog, id: MethodId, calls: u64) {
        let number = self.learn(catalog, id);
        add(&mut self.methods[number as usize].counted, calls);
    }

    /// Charges a compilation that has just ended to the innermost call, or else to the root.
    pub fn add_compilation(&mut self, stack: &Stack, duration_ns: u64) {
        add(self.compiling_ns.entry(stack.node()).or_default(), duration_ns);
    }

    /// Charges the open calls with a wait that ended at `time`.
    pub fn add_wait(&mut self, stack: &mut Stack, time: u64, wait: Wait) {
        if let waited @ 1.. = stack.add_wait(time, wait) {
            add(&mut self.methods[stack.top().method as usize].waiting_ns, waited);
        }
    }

    #[inline(never)]
    fn add_allocation(&mut self, stack: &mut Stack, bytes: u64) {
        let allocated = Allocated { count: 1, bytes };
        self.methods[stack.top().method as usize].allocated.absorb(allocated);
        stack.add_allocation(allocated);
    }

    /// Takes events up to the first that needs more than the stack or counting, and gives how many
    /// of them count as recorded.
    #[inline(never)]
    pub fn take_run(&mut self, catalog: &Catalog, stack: &mut Stack, events: &mut Events<'_>) -> u64 {
        let (mut rest, mut counted) = (events.clone(), 0);
        while let Some((time, step)) = rest.next_step() {
            counted += u64::from(match step {
                Step::Call { method, is_new } => {
                    self.enter(catalog, stack, time, method, is_new);
                    is_new
                }
                Step::Leave(exit) => {
                    self.leave(stack, time, Some(exit));
                    matches!(exit, Exit::Return | Exit::Exception)
                }
                Step::Alloc(bytes) if !stack.is_idle() && stack.has_every_allocation => {
                    self.add_allocation(stack, bytes);
                    true
                }
                Step::Alloc(_) | Step::Free => true,
            });
        }
        *events = rest;
        counted
    }

    #[inline(always)]
    fn enter(&mut self, catalog: &Catalog, stack: &mut Stack, time: u64, id: MethodId, is_new: bool) {
        let start = self.advance(stack, time);
        let method = self.names.known(id).unwrap_or_else(|| self.learn(catalog, id));
        let mut node = stack.top().guess;
        let path = match self.paths.nodes.get_mut(node as usize) {
            Some(path) if path.method == method => path,
            _ => {
                node = self.find_path(stack, method);
                &mut self.paths.nodes[node as usize]
            }
        };
        let guess = path.guesses[FIRST_CHILD];
        if is_new {
            path.calls += 1;
            stack.calls += 1;
        } else {
            self.methods[method as usize].resumes += 1;
        }
        let callees_from = stack.callees.len();
        let merge_at = callees_from + CALLEE_SLACK;
        stack.frames.push(Frame { start, callees_from, merge_at, node, latest_child: 0, guess, method });
    }

    #[cold]
    fn find_path(&mut self, stack: &mut Stack, method: u32) -> u32 {
        let &Frame { node, latest_child, .. } = stack.top();
        self.paths.child(node, latest_child, method, || {
            !stack.open.contains(stack.frames.len(), |frame| stack.frames[frame].method, method)
        })
    }

    /// Ends the innermost call; `exit` is `None` if only the end of the trace does.
    #[inline(always)]
    fn leave(&mut self, stack: &mut Stack, time: u64, exit: Option<Exit>) {
        let time = self.advance(stack, time);
        let [.., caller, frame] = &mut stack.frames[..] else { return };
        let Frame { start, callees_from, node, method, .. } = *frame;
        let duration = time - start;
        let path = &mut self.paths.nodes[node as usize];
        add(&mut path.total_ns, duration);
        (caller.latest_child, caller.guess) = (node, path.guesses[NEXT_SIBLING]);
        let depth = stack.frames.len() - 1;
        stack.frames.truncate(depth);
        stack.open.unchanged = stack.open.unchanged.min(depth);

        self.durations.add(method, duration);
        if exit == Some(Exit::Exception) {
            self.methods[method as usize].exceptions += 1;
        }
        if duration > self.slowest.threshold() || stack.valued_frame == depth {
            let frame = Frame { start, callees_from, method, ..Frame::default() };
            self.slowest.offer(stack, frame, duration, exit.is_some());
        }

        stack.callees.truncate(callees_from);
        self.add_callee(stack, Callee { method, calls: 1, total_ns: duration });
    }

    #[inline(always)]
    fn add_callee(&mut self, stack: &mut Stack, callee: Callee) {
        stack.callees.push(callee);
        if let Some(caller) = stack.frames.last_mut().filter(|caller| stack.callees.len() >= caller.merge_at)
        {
            let kept = self.slowest.merge_callees(&mut stack.callees, caller.callees_from);
            caller.merge_at = stack.callees.len() + kept + CALLEE_SLACK;
        }
    }

    /// Ends the calls that are open when the trace does.
    pub fn close(&mut self, stack: &mut Stack, time: u64) {
        while !stack.is_idle() {
            self.leave(stack, time, None);
        }
    }

    /// The open calls of a thread, outermost first, each with when it began. They will not count among the slowest here.
    pub fn hand_over(&mut self, stack: &Stack) -> Vec<(MethodId, u64)> {
        self.slowest.wants_only_ended = true;
        let mut calls: Vec<_> =
            stack.frames[1..].iter().map(|frame| (self.names.id(frame.method), frame.start)).collect();
        stack
            .values
            .iter()
            .filter(|(frame, _)| *frame > 0)
            .for_each(|(frame, values)| calls[frame - 1].1 -= values.earlier_ns);
        calls
    }

    /// Goes on, from `time`, with calls that were handed over.
    pub fn take_over(&mut self, catalog: &Catalog, stack: &mut Stack, time: u64, calls: &[(MethodId, u64)]) {
        stack.latest = time & stack.time_mask;
        for &(method, start) in calls {
            self.enter(catalog, stack, time, method, false);
            let earlier_ns = stack.latest.saturating_sub(start);
            stack.top_values().into_iter().for_each(|values| values.earlier_ns = earlier_ns);
        }
    }

    /// The methods on the way to a node, innermost first; only that one if it is outside the tree.
    pub fn path(&self, node: u32) -> impl Iterator<Item = MethodId> {
        let known = |index: u32| self.paths.nodes.get(index as usize).filter(|_| index != 0);
        let nodes = std::iter::successors(known(node), move |node| known(node.parent));
        nodes.map(|node| self.names.id(node.method))
    }
}
