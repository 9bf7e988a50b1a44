use ringtrace_trace::options::Options;

use super::*;
use crate::comparison::{Status, Verdict};
use crate::names::{Name, WHOLE_PROGRAM};
use crate::summary::{Recorded, Subject};

/// A run with these calls, as (caller, callee, count), and sites, as (stack, count) of 64 bytes.
fn run(calls: &[(&str, &str, u64)], sites: &[(&[&str], u64)]) -> Summary {
    let recorded = Recorded::new(&Options::parse("calls,alloc").unwrap());
    let mut summary = Summary { recorded, ..Summary::default() };
    summary.add(Subject::Method(Name::new("main", "")), &[(Metric::Calls, 1)]);
    for &(caller, callee, count) in calls {
        let callee = Name::new(callee, "");
        summary.add(Subject::Method(callee.clone()), &[(Metric::Calls, count)]);
        summary.add(Subject::Edge { callee, caller: caller.into() }, &[(Metric::Calls, count)]);
    }
    for &(stack, count) in sites {
        let callers = stack[1..].iter().map(|&name| name.into()).collect();
        let site = Subject::Site { function: Name::new(stack[0], ""), callers, class: "".into() };
        summary.add(site, &[(Metric::Allocations, count), (Metric::AllocatedBytes, count * 64)]);
    }
    summary
}

fn compare(base: &Summary, new: &Summary, config: &str) -> Comparison {
    diff(base, new, &Config::parse(config).unwrap(), false).unwrap()
}

fn listed(comparison: &Comparison, metric: Metric) -> Vec<(&str, Status)> {
    let findings = comparison.findings.iter().filter(|finding| finding.metric == metric);
    findings.map(|finding| (&*finding.name, finding.status)).collect()
}

#[test]
fn the_threshold_is_exact_in_both_directions() {
    let steps = |count| run(&[("main", "step", count)], &[]);
    assert_eq!(compare(&steps(1000), &steps(1000), "").findings, []);
    assert_eq!(compare(&steps(1000), &steps(1010), "").verdict, Verdict::Unchanged);
    assert_eq!(compare(&steps(1000), &steps(1011), "").verdict, Verdict::Regressed);
    assert_eq!(compare(&steps(1011), &steps(1000), "").verdict, Verdict::Improved);
    assert_eq!(compare(&steps(1000), &steps(1001), "thresholds.calls = 0").verdict, Verdict::Regressed);
    assert_eq!(compare(&steps(1000), &steps(9000), "thresholds.calls = 'off'").verdict, Verdict::Unchanged);
}

#[test]
fn the_cause_comes_before_larger_effects() {
    let requests = |n| {
        let calls = [("main", "request", n), ("request", "walk", n * 10), ("walk", "walk", n * 900)];
        run(&calls, &[(&["walk", "request"], n * 50)])
    };
    let comparison = compare(&requests(100), &requests(110), "");
    let first = &comparison.findings[0];
    assert_eq!((&*first.name, first.metric, first.base, first.new), ("request", Metric::Calls, 100, 110));
    assert_eq!(&*first.callers[0].name, "main");
    let names: Vec<_> = listed(&comparison, Metric::Calls).into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["request", "walk", WHOLE_PROGRAM]);
}

#[test]
fn a_rename_passes_and_new_work_fails() {
    let base = run(&[("main", "old", 100)], &[(&["old", "main"], 100), (&["grow", "old"], 100)]);
    let renamed = run(&[("main", "new", 100)], &[(&["new", "main"], 100), (&["grow", "new"], 100)]);
    let comparison = compare(&base, &renamed, "");
    assert_eq!(comparison.verdict, Verdict::Unchanged);
    assert_eq!(listed(&comparison, Metric::Calls), [("new", Status::Appeared), ("old", Status::Vanished)]);

    let more = run(&[("main", "old", 100), ("old", "check", 100), ("check", "hash", 900)], &[]);
    let comparison = compare(&run(&[("main", "old", 100)], &[]), &more, "");
    assert_eq!(listed(&comparison, Metric::Calls)[0], ("check", Status::Regressed));
}

#[test]
fn one_more_allocation_is_found_among_a_million() {
    let bulk: (&[&str], u64) = (&["xmalloc", "load"], 1_000_000);
    for extra in [&["request", "main"], &["xmalloc", "request"]] {
        let comparison = compare(&run(&[], &[bulk]), &run(&[], &[bulk, (extra, 100)]), "");
        let first = &comparison.findings[0];
        assert_eq!((first.status, first.metric), (Status::Regressed, Metric::Allocations));
        assert_eq!([&*first.name, &*first.via[0]], *extra);
    }
}

#[test]
fn what_is_ignored_leaves_the_totals_too() {
    let logs = |n| run(&[("main", "log_line", n)], &[(&["format", "log_line"], n)]);
    let comparison = compare(&logs(10), &logs(500), "ignore = ['log_*', 'nothing']");
    assert_eq!(comparison.findings, []);
    assert_eq!(comparison.warnings, ["the ignore pattern `nothing` matches nothing"]);
}

#[test]
fn a_budget_fails_even_without_a_change() {
    let same = run(&[("main", "step", 10)], &[(&["step"], 3)]);
    let config = |n| format!("budgets.calls = 11\n[[method]]\nmatch = 'st*'\nbudgets.allocations = {n}");
    assert_eq!(compare(&same, &same, &config(3)).verdict, Verdict::Unchanged);
    let comparison = compare(&same, &same, &config(2));
    assert_eq!(comparison.verdict, Verdict::Regressed);
    assert_eq!(listed(&comparison, Metric::Allocations), [("step", Status::OverBudget)]);
    let comparison = compare(&same, &same, "budgets.calls = 10");
    assert_eq!(listed(&comparison, Metric::Calls), [(WHOLE_PROGRAM, Status::OverBudget)]);
}

#[test]
fn time_is_shown_cause_first_and_gated_only_on_request() {
    let timed = |step| {
        let mut summary = run(&[("main", "request", 1), ("request", "step", 1)], &[]);
        summary.has_times = true;
        summary.add(Subject::Program, &[(Metric::TotalNs, step + 200)]);
        for (name, own, total) in
            [("step", step, step), ("request", 100, step + 100), ("main", 100, step + 200)]
        {
            summary.add(
                Subject::Method(Name::new(name, "")),
                &[(Metric::SelfNs, own), (Metric::TotalNs, total)],
            );
        }
        summary
    };
    let shown = compare(&timed(1000), &timed(2000), "");
    assert_eq!(shown.verdict, Verdict::Unchanged);
    let names: Vec<_> = shown.findings.iter().map(|finding| &*finding.name).collect();
    assert_eq!(names, ["step", "request", "main", WHOLE_PROGRAM]);
    let gated = diff(&timed(1000), &timed(2000), &Config::default(), true).unwrap();
    assert_eq!(listed(&gated, Metric::SelfNs), [("step", Status::Regressed)]);
    assert!(diff(&run(&[], &[]), &timed(2000), &Config::default(), true).is_err());
}

#[test]
fn estimates_never_pass_or_fail() {
    let sampled = |n| Summary {
        recorded: Recorded::new(&Options::parse("alloc-sample=4K").unwrap()),
        ..run(&[], &[(&["f"], n)])
    };
    assert_eq!(compare(&sampled(100), &sampled(900), "").verdict, Verdict::Inconclusive);
    let error = diff(&sampled(1), &run(&[], &[]), &Config::default(), false).unwrap_err().to_string();
    assert!(error.contains("`alloc-sample=4096`") && error.contains("`calls,alloc`"), "{error}");
}

/// An adaptive run in which `hash` is called so often from `a` and `b`, for `self_ms` give or take 5.
fn adaptive([from_a, from_b]: [u64; 2], self_ms: u64) -> Summary {
    let mut summary = run(&[("a", "hash", from_a), ("b", "hash", from_b)], &[]);
    (summary.recorded, summary.has_times) = (Recorded::new(&Options::parse("adaptive").unwrap()), true);
    summary.add(Subject::Method(Name::new("hash", "")), &[(Metric::SelfNs, self_ms * 1_000_000)]);
    summary.add(Subject::Error(Name::new("hash", "")), &[(Metric::SelfNs, 5_000_000)]);
    summary.add(Subject::Program, &[(Metric::TotalNs, 100_000_000)]);
    summary
}

fn saved(summary: &Summary, with_times: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    summary.write(&mut bytes, with_times).unwrap();
    bytes
}

#[test]
fn estimated_callers_raise_no_alarm_and_stay_out_of_a_baseline() {
    let (base, new) = (adaptive([900, 100], 50), adaptive([100, 900], 55));
    assert_eq!(compare(&base, &new, "").findings, []);
    assert_eq!(saved(&base, false), saved(&new, false));

    let baseline = Summary::parse(&saved(&base, false)).unwrap();
    let comparison = compare(&baseline, &adaptive([900, 200], 50), "");
    assert_eq!(listed(&comparison, Metric::Calls)[0], ("hash", Status::Regressed));
    assert_eq!(comparison.findings[0].callers, []);
}

#[test]
fn an_estimated_time_fails_only_beyond_its_sampling_error() {
    let base = Summary::parse(&saved(&adaptive([1, 1], 50), true)).unwrap();
    let gate = |self_ms, config| {
        diff(&base, &adaptive([1, 1], self_ms), &Config::parse(config).unwrap(), true).unwrap()
    };
    // Four standard errors of the difference are 28 ms.
    assert_eq!(gate(78, "").verdict, Verdict::Unchanged);
    let slower = gate(85, "");
    assert!(slower.verdict == Verdict::Regressed && slower.findings[0].estimated);
    let budget = "[[method]]\nmatch = 'hash'\nbudgets = { time = '50ms' }";
    assert_eq!(
        [69, 71].map(|self_ms| gate(self_ms, budget).verdict),
        [Verdict::Unchanged, Verdict::Regressed]
    );
}

#[test]
fn a_function_that_only_one_build_could_patch_is_not_compared() {
    let mut base = run(&[("main", "step", 10)], &[]);
    base.add(Subject::Skipped(Name::new("tiny", "")), &[]);
    let base = Summary::parse(&saved(&base, false)).unwrap();
    let comparison = compare(&base, &run(&[("main", "step", 10), ("step", "tiny", 9000)], &[]), "");
    assert_eq!(comparison.findings, []);
    assert!(comparison.warnings[0].contains("`tiny`"));
}

#[test]
fn less_work_is_no_improvement_if_a_process_may_have_crashed() {
    let steps = |count, ending| {
        let processes = vec![ringtrace_analysis::ProcessStats { ending, ..Default::default() }];
        let report = ringtrace_analysis::Report { processes, ..Default::default() };
        Summary { failures: Some(Failures::of(&report)), ..run(&[("main", "step", count)], &[]) }
    };
    let verdict = |count, ending| compare(&steps(1000, "exited"), &steps(count, ending), "").verdict;
    assert_eq!(
        [verdict(300, "exited"), verdict(300, "gone"), verdict(1000, "gone")],
        [Verdict::Improved, Verdict::Inconclusive, Verdict::Unchanged]
    );
}
