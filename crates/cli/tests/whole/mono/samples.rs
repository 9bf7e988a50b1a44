//! Samples land where the work is, and disturb nothing. `scripts/check-mono-samples.sh` is the long form.

use std::sync::LazyLock;

use serde_json::Value;

use super::{profile, report_on, shared_program, whole_report};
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
