//! Joins the timed calls of a trace with its counted calls and its samples, into one call tree.
//!
//! A timed call's own time, as measured, includes the counted calls below it and the tracer's work.
//! Samples say how much of it is theirs, and the rest stays with the call. So no time is lost or made up,
//! and a call that sleeps keeps its wall time.
//!
//! | Module | Step |
//! |---|---|
//! | `libraries` | finds the samples that end in a library which is not patched |
//! | `chains` | reduces each sample to the traced methods on its stack |
//! | `owners` | gathers measured time under the calls that were always timed |
//! | `visits` | finds the owner of each sample, and its path in the new tree |
//! | `times` | shares each owner's time out |
//! | `counts` | gives counted calls their callers, and a time where samples cannot |
//! | `figures` | brings the methods in line with the new tree |

mod chains;
mod counts;
mod draft;
mod figures;
mod libraries;
mod owners;
mod spans;
mod times;
mod visits;

use ringtrace_trace::options::Filter;
use ringtrace_trace::{Catalog, MethodId, MethodKind, Process, StackId};
use rustc_hash::FxHashMap;

use self::chains::Chains;
use self::draft::Draft;
use self::libraries::LibraryCall;
use self::owners::Owners;
use crate::names::Names;
use crate::tree::Unindexed;
use crate::{MethodStats, Overhead, add, slot, sum};

/// The shortest time between two real samples of a timer: the kernel's usual tick.
const TICK_NS: u64 = 4_000_000;

/// What the processes that were recorded with `adaptive` offer for estimates.
#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub is_adaptive: bool,
    /// By stack, the time that its samples stand for.
    sampled_ns: Vec<u64>,
    /// By stack, the library function that takes that time, if any.
    library_calls: Vec<LibraryCall>,
    /// By node of the measured tree, the GC pauses in which its own thread was the one that collected.
    collecting_ns: FxHashMap<u32, u64>,
    /// The longest time between two real samples.
    resolution_ns: u64,
    clock_cost_ps: u64,
}

impl Evidence {
    pub fn add_process(&mut self, process: &Process) {
        if process.is_adaptive {
            self.is_adaptive = true;
            self.clock_cost_ps = self.clock_cost_ps.max(process.clock_cost_ps);
            let tick_ns = if process.sampler == "perf_event" { 0 } else { TICK_NS };
            self.resolution_ns = self.resolution_ns.max(period_ns(process)).max(tick_ns);
        }
    }

    pub fn add_sample(&mut self, process: &Process, stack: StackId) {
        if process.is_adaptive && process.sample_hz > 0 {
            add(slot(&mut self.sampled_ns, stack.index()), period_ns(process));
        }
    }

    pub fn add_collection(&mut self, node: u32, duration_ns: u64) {
        add(self.collecting_ns.entry(node).or_default(), duration_ns);
    }

    /// After the last sample.
    pub fn find_library_functions(&mut self, catalog: &Catalog, filter: &Filter) {
        self.library_calls = libraries::library_calls(catalog, &self.sampled_ns, filter);
    }

    /// Those need a method number, though they have no calls.
    pub fn library_functions(&self) -> impl Iterator<Item = MethodId> {
        self.library_calls.iter().map(|call| call.function).filter(|&id| id != MethodId::NONE)
    }

    /// The time that all samples stand for.
    pub fn sampled_ns(&self) -> u64 {
        sum(self.sampled_ns.iter().copied())
    }

    pub fn has_samples(&self) -> bool {
        !self.sampled_ns.is_empty()
    }
}

fn period_ns(process: &Process) -> u64 {
    1_000_000_000u64.checked_div(process.sample_hz.into()).unwrap_or(0)
}

/// What is known of a method's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// Every call was timed.
    Timed,
    /// The same, but samples never show it: it is a span that is no function, or that was inlined.
    TimedUnseen,
    /// Some calls were only counted, and samples give their time.
    Counted,
    /// Some calls were only counted, and samples cannot give their time.
    CountedUnseen,
}

impl Role {
    fn is_counted(self) -> bool {
        matches!(self, Self::Counted | Self::CountedUnseen)
    }
}

/// Replaces the `measured` tree and figures by estimates. Both go by the numbers of `names`.
pub(crate) fn estimate(
    catalog: &Catalog,
    names: &Names,
    evidence: &Evidence,
    depth: Option<usize>,
    measured: Unindexed,
    methods: &mut [MethodStats],
) -> (Unindexed, Overhead) {
    let chains = Chains::new(catalog, names, evidence);
    let role = |(number, method): (usize, &MethodStats)| {
        // A function that has no samples took next to no time. A span may just have another name.
        let kind = catalog.method(names.id(number as u32)).kind;
        let is_visible = evidence.has_samples() && (kind != MethodKind::Span || chains.shows(number));
        // A library function is known from samples alone.
        match (method.calls > method.timed_calls || kind == MethodKind::Place, is_visible) {
            (false, true) => Role::Timed,
            (false, false) => Role::TimedUnseen,
            (true, true) => Role::Counted,
            (true, false) => Role::CountedUnseen,
        }
    };
    let roles: Vec<Role> = methods.iter().enumerate().map(role).collect();
    let owners = Owners::new(&measured.nodes, &roles);
    let mut draft = Draft::new(methods.len());
    let mut visits = visits::follow(&chains, &owners, &roles, &mut draft);
    visits.discount_collections(&owners, &evidence.collecting_ns);
    let places = times::share_out(&measured, &owners, &roles, &visits, evidence, &mut draft);
    let guesses = counts::find_callers(&roles, methods, depth.is_none(), &mut draft);
    if evidence.is_adaptive {
        if !evidence.has_samples() {
            times::deduct_clock(&measured, &places, evidence.clock_cost_ps, &mut draft);
        }
        counts::time_by_means(&guesses, &roles, methods, evidence.clock_cost_ps, &mut draft);
    }
    figures::revise(&measured, draft, depth, methods)
}

/// Divides `amount` in proportion to `weights`, so that the parts add up to it. They are all 0 if the
/// weights are.
fn split(amount: u64, weights: impl Iterator<Item = f64> + Clone) -> impl Iterator<Item = u64> {
    let whole: f64 = weights.clone().sum();
    let (mut passed, mut given) = (0.0, 0);
    weights.map(move |weight| {
        passed += weight;
        let so_far = match passed {
            _ if whole <= 0.0 => 0,
            _ if passed >= whole => amount,
            _ => ((amount as f64 * passed / whole).round() as u64).clamp(given, amount),
        };
        so_far - std::mem::replace(&mut given, so_far)
    })
}
