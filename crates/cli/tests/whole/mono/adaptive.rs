//! `adaptive`: the counts stay exact when short calls are no longer timed.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use serde_json::Value;

use super::{GUESTS, allocated, report_on, shared_program, whole_report};
use crate::support::{Scratch, callers, calls, method, program, run};

static ADAPTIVE: LazyLock<String> = LazyLock::new(|| shared_program("mono/Adaptive.cs", "Adaptive.exe", &[]));

/// That the method has so many calls, and that some were only counted.
#[track_caller]
fn assert_counted(report: &Value, name: &str, count: u64) {
    assert_eq!(calls(report, name), count);
    assert!(method(report, name)["timed_calls"].as_u64().unwrap() < count, "{}", method(report, name));
}

#[test]
fn short_calls_on_many_threads_are_counted_and_a_long_one_is_timed() {
    let scratch = Scratch::new();
    scratch.ringtrace(["record", "--adaptive", "--", "mono", &ADAPTIVE, "threads"]).ok();
    let under_record = whole_report(&scratch, "trace.rtrace");
    for report in [under_record, report_on(&Scratch::new(), "adaptive", &[&ADAPTIVE, "threads"])] {
        assert_counted(&report, "Adaptive:Step ()", 400_000);
        assert_eq!(method(&report, "Adaptive:Slow ()")["timed_calls"], 1);
        assert!(method(&report, "Adaptive:Slow ()")["total_ns"].as_u64().unwrap() >= 19_000_000);
        assert!(report["samples"]["count"].as_u64().unwrap() > 0);
    }
}

#[test]
fn an_object_has_the_counted_call_that_made_it_in_its_stack() {
    let report = report_on(&Scratch::new(), "adaptive,alloc", &[&ADAPTIVE, "objects"]);
    assert_eq!((calls(&report, "Adaptive:Make ()"), allocated(&report, "Token")), (100_000, 100_000));
    let sites = report["allocations"]["sites"].as_array().unwrap().iter();
    let in_make = sites.filter(|site| site["stack"][0] == "Adaptive:Make ()");
    assert_eq!(in_make.map(|site| site["count"].as_u64().unwrap()).sum::<u64>(), 100_000);
}

#[test]
fn an_exception_ends_counted_calls() {
    let report = report_on(&Scratch::new(), "adaptive", &[&ADAPTIVE, "exceptions"]);
    assert_counted(&report, "Adaptive:MayFail (int)", 200_000);
    assert_eq!(calls(&report, "Adaptive:Pass (int)"), 200_000);
    assert_eq!(callers(&report, "Adaptive:Recover ()"), [("Adaptive:Main (string[])", 20)]);
    let thrown = &report["exceptions"][0];
    assert_eq!(
        (&thrown["count"], &thrown["sites"][0]["stack"][0]),
        (&20.into(), &"Adaptive:MayFail (int)".into())
    );
}

#[test]
fn counts_stay_with_their_methods_when_domains_are_unloaded() {
    let report = report_on(&Scratch::new(), "adaptive", &[&ADAPTIVE, "domains", &GUESTS[0], &GUESTS[1]]);
    assert_counted(&report, "Adaptive:Step ()", 30_000);
    for guest in ["First", "Second"] {
        assert_counted(&report, &format!("{guest}.Guest:Idle ()"), 60_000);
    }
}

#[test]
fn the_compiler_makes_the_same_calls_as_when_all_are_timed() {
    let scratch = Scratch::new();
    let input = run(scratch.command("sh").arg(program("workloads/compile-input.sh")).arg("3")).ok().stdout;
    fs::write(scratch.path("Input.cs"), input).unwrap();
    // The rest of the compiler keeps objects in tables by their addresses, and so varies from run to run.
    let counts = |options: &str| {
        let options =
            format!("{options},include=Mono.CSharp.Tokenizer:*,include=Mono.CSharp.SeekableStreamReader:*");
        let report = report_on(
            &scratch,
            &options,
            &["-O=-aot", "/usr/lib/mono/4.5/mcs.exe", "-t:library", "Input.cs"],
        );
        let methods = report["methods"].as_array().unwrap().iter();
        methods.map(|it| (it["name"].to_string(), it["calls"].as_u64().unwrap())).collect::<BTreeMap<_, _>>()
    };
    let timed = counts("calls");
    assert!(timed.values().any(|&count| count > 2000), "{timed:?}");
    assert_eq!(counts("adaptive"), timed);
}
