//! Samples land where the work is, and disturb nothing. `scripts/check-mono-samples.sh` is the long form.

use std::sync::LazyLock;

use ringtrace_trace::MethodKind;
use serde_json::Value;

use super::{profile, report_on, shared_program, whole_report};
use crate::sampling::{Samples, best_sampler};
use crate::support::Scratch;

static SAMPLED: LazyLock<String> =
    LazyLock::new(|| shared_program("mono/Sampled.cs", "Sampled.exe", &["-warn:0"]));

/// The samples in which the method `name` was on the stack.
fn samples_in(report: &Value, name: &str) -> u64 {
    let mut methods = report["samples"]["methods"].as_array().unwrap().iter();
    methods.find(|method| method["name"] == name).map_or(0, |method| method["total"].as_u64().unwrap())
}

const BURN: &str = "Sampled:Burn ()";
const SLEEP: &str = "System.Threading.Thread:Sleep (int)";

#[test]
fn short_bursts_of_work_get_the_samples_and_not_the_waits_between_them() {
    let scratch = Scratch::new();
    scratch.ringtrace(["record", "--sample", "--", "mono", &SAMPLED, "bursty", "500"]).ok();
    let report = whole_report(&scratch, "trace.rtrace");
    // perf gives the work six times the share of all the rest.
    let (work, wait) = (samples_in(&report, BURN), samples_in(&report, SLEEP));
    assert!(work > wait, "{work} samples of work, {wait} of waiting");
}

#[test]
fn the_rate_is_the_one_that_is_asked_for() {
    const COMPUTE: &str = "Sampled:Compute ()";
    let samples = Samples::record(&["--sample=2000"], &["mono", &SAMPLED, "compute", "300"]);
    let (all, distinct) = (samples.count(|it| it.is_in(COMPUTE)), samples.distinct_in(COMPUTE));
    assert!((200..1200).contains(&all), "{all}");
    assert_eq!(samples.sampler(), best_sampler());
    assert_eq!(distinct > all / 3, best_sampler() == "perf_event", "{distinct} of {all}");
}

#[test]
fn the_tracers_time_is_on_top_of_the_method_that_called_it() {
    let samples = Samples::record(&["--calls", "--sample=2000"], &["mono", &SAMPLED, "call", "200"]);
    let in_call = samples.count(|it| it.is_in("Sampled:Call ()"));
    let in_hooks =
        samples.count(|it| it.starts_with(&["[ringtrace]", "Sampled:Nothing ()", "Sampled:Call ()"]));
    assert!(in_hooks > in_call / 2, "{in_hooks} of {in_call}");
    // Nor is Mono's way to the hooks left among the program's.
    let in_runtime = samples.count(|it| it.is_in("Sampled:Call ()") && it.frames[0].2 == MethodKind::Place);
    assert!(in_runtime <= in_call / 50, "{in_runtime} of {in_call}");
}

#[test]
fn the_compilers_time_is_on_top_of_the_method_that_needed_it() {
    let samples = Samples::record(&["--sample=2000"], &["mono", &SAMPLED, "compile", "200"]);
    let is_compiling = |frame: &(String, _, _)| frame.0 == "[jit]" && frame.2 == MethodKind::Jit;
    let in_compile = samples.count(|it| it.is_in("Sampled:Compile ()"));
    let in_compiler = samples.count(|it| it.is_in("Sampled:Compile ()") && is_compiling(&it.frames[0]));
    assert!(in_compiler > in_compile / 5, "{in_compiler} of {in_compile}");
}

#[test]
fn the_wall_clock_of_the_log_mode_sees_the_waits() {
    let options = "log,nodefaults,sample-real=1000,output=trace.rtrace";
    let report = report_on(&Scratch::new(), options, &[&SAMPLED, "bursty", "100"]);
    let (work, wait) = (samples_in(&report, BURN), samples_in(&report, SLEEP));
    assert!(wait > work, "{work} samples of work, {wait} of waiting");
}

#[test]
fn a_sleeping_thread_is_neither_interrupted_nor_woken() {
    let scratch = Scratch::new();
    let printed = scratch.ringtrace(["record", "--sample", "--", "mono", &SAMPLED, "sleeper"]).ok().stdout;
    let (polled, sleeps) = printed.trim().split_once(' ').unwrap();
    assert_eq!(polled, "0");
    // It means to sleep twice, and may wait for a lock or a page. Signals would wake it 300 times.
    assert!(sleeps.parse::<u32>().unwrap() < 20, "{sleeps}");
    assert!(samples_in(&whole_report(&scratch, "trace.rtrace"), BURN) > 0);
}

#[test]
fn a_sample_during_the_abort_of_a_thread_does_not_abort_the_program() {
    for clock in ["sample", "log,nodefaults,sample=1000", "log,nodefaults,sample-real=10000"] {
        for [case, count] in [["exit", "1"], ["abort", "30"], ["unload", "1"]] {
            profile(&Scratch::new(), clock, &[&SAMPLED, case, count]).ok();
        }
    }
}
