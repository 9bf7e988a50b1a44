//! What an analysis yields. Times are in nanoseconds, and moments count from the trace's start.
#![allow(missing_docs)]

use ringtrace_trace::{ArgumentRole, MethodId, WaitKind};
use serde::Serialize;

use crate::heap::Heap;
use crate::{Clauses, ExceptionType, Gc, Jit, Lock, Metadata, Tree};

/// Everything that is known of a trace.
#[derive(Debug, Default)]
pub struct Report {
    /// What is lost or missing.
    pub problems: Vec<String>,
    /// Advice.
    pub notes: Vec<String>,
    /// The selectors in force, in words; empty for the whole trace.
    pub selection: String,
    pub events: u64,
    pub dropped_events: u64,
    pub duration_ns: u64,
    /// False if calls were only counted.
    pub has_times: bool,
    /// Whether any process was recorded with `adaptive`.
    pub is_adaptive: bool,
    /// Whether any was with `waits`.
    pub has_waits: bool,
    pub overhead: Overhead,
    pub processes: Vec<ProcessStats>,
    pub threads: Vec<ThreadStats>,
    /// One for each pair of image and name, by self time, then by calls.
    pub methods: Vec<MethodStats>,
    /// The calls of all threads, in nanoseconds. Its methods index `methods`.
    pub tree: Tree,
    pub images: Vec<ImageStats>,
    pub patching: Vec<PatchedImage>,
    /// The slowest calls, together with the slowest that carry a value or arguments.
    pub slowest: Vec<SlowCall>,
    /// The worst call of each method whose worst is far above its median.
    pub outliers: Vec<SlowCall>,
    pub futures: Vec<FutureStats>,
    /// The slowest futures, together with the slowest that carry a value or arguments.
    pub slowest_futures: Vec<SlowFuture>,
    /// The longest in sum first.
    pub waits: Vec<WaitSite>,
    pub marks: Vec<MarkStats>,
    pub counters: Vec<CounterStats>,
    pub samples: Samples,
    pub allocations: Heap,
    pub exceptions: Vec<ExceptionType>,
    pub clauses: Clauses,
    pub locks: Vec<Lock>,
    pub gc: Gc,
    pub jit: Jit,
    pub metadata: Metadata,
}

impl Report {
    /// Whether nothing is lost or missing.
    pub fn is_complete(&self) -> bool {
        self.problems.is_empty()
    }

    /// The calls of all methods.
    pub fn calls(&self) -> u64 {
        crate::sum(self.methods.iter().map(|method| method.calls))
    }

    /// Whether the times or callers of any method are estimates.
    pub fn has_estimates(&self) -> bool {
        self.methods.iter().any(|method| method.estimated)
    }
}

/// Time that is not the program's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Overhead {
    /// With `adaptive`, what is kept out of all methods' times. Without, what reading the clock is
    /// reckoned to have added to them.
    pub tracer_ns: u64,
    /// With `adaptive`, the time in a managed runtime's compiler, which is kept out of self times.
    pub jit_ns: u64,
}

/// What `patch` made of an image.
#[derive(Clone, Debug, Default, Serialize)]
pub struct PatchedImage {
    pub image: String,
    pub functions: u64,
    pub timed: u64,
    pub counted_only: u64,
    /// A trace may name only some of them.
    pub skipped: Vec<SkippedFunction>,
}

impl PatchedImage {
    /// How many functions were skipped, named or not.
    pub fn skipped_count(&self) -> u64 {
        self.functions.saturating_sub(self.timed + self.counted_only).max(self.skipped.len() as u64)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct SkippedFunction {
    pub name: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ProcessStats {
    pub pid: u32,
    pub parent_pid: u32,
    pub command: Vec<String>,
    pub host: String,
    pub runtime: String,
    pub options: String,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// `exited`, `killed`, `replaced`, `finished`, `gone` or `unknown`.
    pub ending: &'static str,
    /// Such as `killed by signal 11 (SIGSEGV)`.
    #[serde(skip)]
    pub ending_in_words: String,
    pub exit_status: Option<u8>,
    pub signal: Option<u8>,
    pub threads: u64,
    pub events: u64,
    pub calls: u64,
    /// The sum over its threads.
    pub total_ns: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ThreadStats {
    /// Unlike `os_id`, no other thread of the report has it.
    pub id: usize,
    pub name: String,
    pub pid: u32,
    pub os_id: u64,
    pub events: u64,
    pub dropped_events: u64,
    pub calls: u64,
    /// The time that it spent inside any traced call.
    pub total_ns: u64,
    /// With `waits`, the part of that in which it was on a processor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_ns: Option<u64>,
    pub samples: u64,
    /// The calls that never ended, innermost first, as indices into the report's methods.
    #[serde(skip)]
    pub open_stack: Vec<usize>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct MethodStats {
    /// One of the catalog's methods that it stands for.
    #[serde(skip)]
    pub id: MethodId,
    pub name: String,
    pub image: String,
    pub file: String,
    pub line: u32,
    pub calls: u64,
    /// Those of `calls` that were not only counted. The worst and the percentiles are of these alone.
    pub timed_calls: u64,
    /// Whether its times or callers are estimates.
    pub estimated: bool,
    /// Whether the latter are.
    #[serde(skip)]
    pub has_estimated_callers: bool,
    /// How often a call that had begun earlier came back on the stack.
    pub resumes: u64,
    /// How many calls an exception ended.
    pub exceptions: u64,
    /// With callees; of a recursive method, only the outermost frames.
    pub total_ns: u64,
    /// Without callees, and without `gc_ns` and `jit_ns`.
    pub self_ns: u64,
    /// With `waits`, the part of `self_ns` in which its thread was on a processor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_ns: Option<u64>,
    /// What was allocated while it was the innermost call.
    #[serde(skip_serializing_if = "Allocated::is_nothing")]
    pub allocated: Allocated,
    /// The standard error of an estimated `self_ns`.
    pub self_error_ns: u64,
    /// The time for which a collector stopped the world while this was the innermost call.
    pub gc_ns: u64,
    /// With `adaptive`, the time for which a managed runtime compiled code for it.
    pub jit_ns: u64,
    pub max_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    /// The most frequent first.
    #[serde(skip)]
    pub callers: Vec<Caller>,
    /// The durations of its timed calls, if they were asked for.
    #[serde(skip)]
    pub spread: Vec<Band>,
}

/// The calls whose durations lie in a range, with both ends. Below 16 ns a range has 8, and then each is half a doubling.
#[derive(Clone, Copy, Debug)]
pub struct Band {
    pub from_ns: u64,
    pub to_ns: u64,
    pub calls: u64,
}

impl MethodStats {
    /// Whether it is in a library that was not patched, so that samples give its time and nothing its calls.
    pub fn is_only_sampled(&self) -> bool {
        self.estimated && self.calls == 0 && self.resumes == 0
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Caller {
    /// An index into the report's methods.
    pub method: usize,
    pub calls: u64,
    /// This caller's part of the callee's `total_ns`.
    pub total_ns: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ImageStats {
    pub name: String,
    pub methods: u64,
    pub calls: u64,
    pub self_ns: u64,
}

/// One call, or one poll of a future.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SlowCall {
    pub name: String,
    pub image: String,
    pub caller: Option<String>,
    /// The `id` of its thread.
    pub thread: usize,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// What its callees leave of the duration.
    pub self_ns: u64,
    /// How much of the duration the world was stopped for, wherever in the call that was.
    pub gc_ns: u64,
    /// False if the trace ends before the call does.
    pub ended: bool,
    /// Whether it reaches an edge of the selected window, which its figures stop at.
    pub clipped: bool,
    pub value: Option<i64>,
    pub arguments: Vec<Argument>,
    /// Its direct callees, the costliest first.
    pub spent: Vec<Spent>,
    /// With `waits`, what they leave of the duration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running_ns: Option<u64>,
    /// With those of its callees, the longest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits: Option<Vec<CallWait>>,
    /// With its callees.
    #[serde(skip_serializing_if = "Allocated::is_nothing")]
    pub allocated: Allocated,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Allocated {
    pub count: u64,
    pub bytes: u64,
}

impl Allocated {
    pub fn is_nothing(&self) -> bool {
        self.count == 0
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.count += other.count;
        crate::add(&mut self.bytes, other.bytes);
    }
}

/// The waits of one kind and name inside a call.
#[derive(Clone, Debug, Serialize)]
pub struct CallWait {
    #[serde(serialize_with = "kind_name")]
    pub kind: WaitKind,
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
    /// That of the longest, innermost first.
    pub stack: Vec<String>,
    /// Who ended the longest.
    pub woken_by: Option<Waker>,
}

/// The waits of one kind and name at one place.
#[derive(Clone, Debug, Default, Serialize)]
pub struct WaitSite {
    #[serde(serialize_with = "kind_name")]
    pub kind: WaitKind,
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
    pub max_ns: u64,
    /// Innermost first.
    pub stack: Vec<String>,
    /// Who ended the longest.
    pub woken_by: Option<Waker>,
}

fn kind_name<S: serde::Serializer>(kind: &WaitKind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kind.name())
}

/// The thread that released a lock or signalled, and the call in which it did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Waker {
    /// The `id` of the thread.
    pub thread: usize,
    pub thread_name: String,
    pub call: Option<String>,
}

/// One call of an async function, from its first poll to its end.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SlowFuture {
    pub name: String,
    pub image: String,
    /// The future that polled or started it.
    pub parent: Option<String>,
    pub value: Option<i64>,
    pub arguments: Vec<Argument>,
    pub start_ns: u64,
    pub latency_ns: u64,
    /// The time inside its polls.
    pub busy_ns: u64,
    pub cancelled: bool,
    /// The longest first. Children that ran side by side each count in full.
    pub awaited: Vec<AwaitedChild>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct AwaitedChild {
    pub name: String,
    pub total_ns: u64,
}

impl SlowCall {
    /// Whether it carries a value or arguments.
    pub fn has_values(&self) -> bool {
        self.value.is_some() || !self.arguments.is_empty()
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Argument {
    /// `this`, `parameter`, `result` or `local`.
    pub role: &'static str,
    pub name: String,
    pub value: String,
}

impl Argument {
    pub(crate) fn new(role: ArgumentRole, name: &str, value: &str) -> Self {
        let role = match role {
            ArgumentRole::This => "this",
            ArgumentRole::Result => "result",
            ArgumentRole::Local => "local",
            _ => "parameter",
        };
        Self { role, name: name.into(), value: value.into() }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Spent {
    pub name: String,
    pub calls: u64,
    pub total_ns: u64,
}

/// The futures of one `async fn`. Latency runs from the first poll to completion or cancellation.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FutureStats {
    pub name: String,
    pub image: String,
    pub completed: u64,
    pub cancelled: u64,
    pub polls: u64,
    /// The time inside polls.
    pub busy_ns: u64,
    pub latency_median_ns: u64,
    pub latency_p99_ns: u64,
    pub latency_max_ns: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct MarkStats {
    pub name: String,
    pub count: u64,
    pub first_ns: u64,
    pub last_ns: u64,
}

/// One counter of one process.
#[derive(Clone, Debug, Serialize)]
pub struct CounterStats {
    pub name: String,
    pub pid: u32,
    /// `bytes`, `ns` or nothing.
    pub unit: &'static str,
    pub count: u64,
    pub first: Number,
    pub last: Number,
    pub min: Number,
    pub max: Number,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Number {
    Whole(i64),
    Fraction(f64),
}

impl Number {
    /// The nearest floating-point number.
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Fraction(value) => value,
        }
    }
}

#[derive(Debug, Default)]
pub struct Samples {
    pub count: u64,
    /// Those of `count` that fell in the tracer, and in a managed runtime's compiler. They are in neither
    /// `methods` nor `tree`.
    pub tracer: u64,
    pub jit: u64,
    /// `perf_event`, `timer`, both with a comma between, or nothing if the trace does not say.
    pub sampler: String,
    /// The time that one sample stands for; 0 if that is not known, or differs between processes.
    pub period_ns: u64,
    /// By `own`.
    pub methods: Vec<SampledMethod>,
    /// In samples. Its methods index `methods`.
    pub tree: Tree,
    /// By `own`.
    pub lines: Vec<SampledLine>,
    /// The same without library frames, unless those were asked for.
    pub folded: Option<Box<Samples>>,
}

impl Samples {
    /// What text and flame graphs show.
    pub fn shown(&self) -> &Self {
        self.folded.as_deref().unwrap_or(self)
    }
}

/// A line of the user's code.
#[derive(Clone, Debug, Serialize)]
pub struct SampledLine {
    pub name: String,
    pub file: String,
    pub line: u32,
    /// The samples in it, or in the library functions that it called.
    #[serde(rename = "self")]
    pub own: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct SampledMethod {
    pub name: String,
    pub image: String,
    /// Where it begins; may be empty.
    pub file: String,
    /// The samples in which it was the innermost frame.
    #[serde(rename = "self")]
    pub own: u64,
    /// The samples in which it was on the stack.
    pub total: u64,
}
