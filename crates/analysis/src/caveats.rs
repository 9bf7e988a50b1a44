//! The notes that say how far a report's counts and times can be trusted.

use crate::text::{count, counted, duration, percent};
use crate::{Report, Scope, sum};

/// With fewer calls, the tracer's cost is a few milliseconds at most.
const MANY_CALLS: u64 = 100_000;
/// The tracer's cost is large from one part in this many of the time in calls.
const LARGE_PART: u64 = 10;
/// Less time than this without samples is not worth a note.
const LONG_NS: u64 = 50_000_000;

/// What the calls that were only counted mean for the figures.
pub(crate) fn of_counted_calls(report: &Report, scope: &Scope, has_samples: bool) -> Vec<String> {
    let untimed = report.methods.iter().map(|method| method.calls - method.timed_calls).filter(|&it| it > 0);
    let (calls, methods) = (sum(untimed.clone()), untimed.count() as u64);
    let mut notes = Vec::new();
    if calls > 0 {
        let consequence = match (report.is_adaptive, has_samples) {
            (true, true) => "Times and callers there are estimated from samples",
            (true, false) => {
                "There are no samples, so times and callers there are rough estimates from the timed calls"
            }
            (false, _) if report.has_times => {
                "Their time is in their callers', and who called them is not known"
            }
            (false, _) => "Who called them is not known",
        };
        let (calls, methods) = (counted(calls, "call"), counted(methods, "method"));
        notes.push(format!("Only counted, not timed: {calls} of {methods}. {consequence}."));
    }
    if calls > 0 && scope.window_ns() != (0, u64::MAX) {
        notes.push("Counted calls are recorded about every 50 ms, so the window cuts them no finer.".into());
    }
    if calls > 0 && scope.depth().is_some() {
        notes.push("The depth of a counted call is estimated, so the numbers of calls are too.".into());
    }
    if report.is_adaptive && scope.has_min_duration() {
        notes.push("A minimum duration leaves out all calls that were only counted.".into());
    }
    notes
}

/// Says so if timing every call took a large part of the time that it measured.
pub(crate) fn of_timing(report: &Report) -> Option<String> {
    let calls = sum(report.methods.iter().map(|method| method.timed_calls));
    let (cost_ns, all_ns) = (report.overhead.tracer_ns, report.tree.nodes()[0].total);
    let is_large = calls >= MANY_CALLS && cost_ns > 0 && cost_ns >= all_ns / LARGE_PART;
    (is_large && !report.is_adaptive).then(|| {
        format!(
            "Timing {} calls cost the tracer about {} of the {} in calls, so short methods look slower \
             than they are. Record with `adaptive` for true times.",
            count(calls),
            duration(cost_ns.min(all_ns)),
            duration(all_ns),
        )
    })
}

/// Says so if a third of the time in calls had no samples, which follow processor time.
pub(crate) fn of_unsampled_time(report: &Report, sampled_ns: u64) -> Option<String> {
    let all_ns = report.tree.nodes()[0].total;
    let is_large = all_ns.saturating_sub(sampled_ns) >= LONG_NS.max(all_ns / 3);
    (is_large && sampled_ns > 0 && !report.has_waits).then(|| {
        format!(
            "Samples cover {} of the time in calls. The rest, such as sleep or waiting for a processor, counts for the \
             nearest timed call. Record with `waits` to tell it apart.",
            percent(sampled_ns, all_ns)
        )
    })
}

/// Says so if most of the time is in a library that could be patched too.
pub(crate) fn of_unpatched_library(report: &Report) -> Option<String> {
    let all_ns = report.tree.nodes()[0].total;
    let library = report.images.iter().find(|it| it.calls == 0 && it.self_ns > (all_ns / 2).max(LONG_NS))?;
    let name = &library.name;
    let is_new = !report.patching.is_empty() && report.patching.iter().all(|it| it.image != *name);
    (is_new && report.is_adaptive && !name.starts_with("libc.so")).then(|| {
        format!(
            "Most of the time is in {name}, which was not patched. Add `--patch={name}` to see its functions."
        )
    })
}
