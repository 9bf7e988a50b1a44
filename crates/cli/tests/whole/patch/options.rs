//! `--patch` beside the other options, and what it says when it has nothing to do.

use super::{has_method, record, stock};
use crate::faults::{meet, port};
use crate::support::{RINGTRACE, Running, Scratch, callers, calls, run};

#[test]
fn an_excluded_function_is_not_patched() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &[]);
    let functions = |filter: &[&str]| {
        let (_, report) = record(&scratch, &[&["--patch"], filter].concat(), &[&stock, "mixed"]);
        (
            report["patching"][0]["functions"].as_u64().unwrap(),
            has_method(&report, "leaf"),
            has_method(&report, "spin"),
        )
    };
    let (all, ..) = functions(&[]);
    assert_eq!(functions(&["--exclude", "lea?"]), (all - 1, false, true));
    assert_eq!(functions(&["--include", "leaf", "--include", "crash"]), (2, true, false));
    scratch
        .ringtrace(["record", "--patch", "--exclude", "laef", "--", &stock, "tails"])
        .exits(125)
        .says("exclude=laef");
}

#[test]
fn a_function_with_hooks_is_not_counted_twice() {
    let scratch = Scratch::new();
    let some = ["-finstrument-functions", "-finstrument-functions-exclude-function-list=many,spin"];
    let stock = stock(&scratch, "gcc", &some);
    for manner in [&["--patch"][..], &["--patch", "--adaptive"]] {
        let (_, report) = record(&scratch, manner, &[&stock, "mixed"]);
        let found = ["main", "mixed", "many", "spin", "leaf"].map(|name| calls(&report, name));
        assert_eq!(found, [1, 1, 1, 3000, 1_000_000], "{manner:?}");
        assert_eq!(callers(&report, "spin"), [("mixed", 3000)]);
    }
}

#[ringtrace::trace]
#[inline(never)]
fn with_span() {
    without_span();
    std::hint::black_box(1);
}

#[inline(never)]
fn without_span() {
    std::hint::black_box(2);
}

#[test]
fn a_function_with_a_span_is_not_counted_twice() {
    const ROLE: &str = "RINGTRACE_TEST_ROLE";
    if std::env::var_os(ROLE).is_some() {
        return (0..100).for_each(|_| with_span());
    }
    let scratch = Scratch::new();
    let mut command = scratch.command(RINGTRACE);
    command.args(["record", "--patch", "--include", "*_span", "--"]).arg(std::env::current_exe().unwrap());
    run(command
        .args(["--exact", "patch::options::a_function_with_a_span_is_not_counted_twice"])
        .env(ROLE, ""))
    .ok();
    let report = scratch.report("trace.rtrace");
    let named =
        |name: &str| report["methods"].as_array().unwrap().iter().filter(|it| it["name"] == name).count();
    assert_eq!(named("whole::patch::options::with_span"), 1);
    assert_eq!(
        callers(&report, "whole::patch::options::without_span"),
        [("whole::patch::options::with_span", 100)]
    );
}

#[test]
fn commands_switch_patched_calls_off_and_on() {
    for manner in [&["--patch"][..], &["--patch", "--adaptive"]] {
        let scratch = Scratch::new();
        let mut command = scratch.command(RINGTRACE);
        command.args(["record", "--port", "0"]).args(manner).args([
            "--",
            &stock(&scratch, "gcc", &[]),
            "steps",
        ]);
        let running = Running::start(&mut command);
        for (word, switch) in [("first", "off"), ("second", "on"), ("third", "on")] {
            meet(&running, word);
            scratch.ringtrace(["ctl", &port(&running), switch, "calls"]).ok();
            std::fs::write(scratch.path(word), "").unwrap();
        }
        running.wait().ok();
        assert_eq!(calls(&scratch.report("trace.rtrace"), "leaf"), 2_000_000, "{manner:?}");
    }
}

#[test]
fn dropped_events_are_counted_and_leave_the_stack_right() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &[]);
    scratch
        .ringtrace(["record", "--patch", "--on-full", "drop", "--ring-size", "4K", "--", &stock, "mixed"])
        .ok();
    let dropping = scratch.report("trace.rtrace");
    let events =
        |report: &serde_json::Value| ["events", "dropped_events"].map(|key| report[key].as_u64().unwrap());
    let [kept, dropped] = events(&dropping);
    assert_eq!([kept + dropped, 0], events(&record(&scratch, &["--patch"], &[&stock, "mixed"]).1));
    assert!(dropped > 0);
    assert_eq!(callers(&dropping, "after"), [("main", 10)]);
}

#[test]
fn a_recording_of_nothing_says_what_to_do() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &[]);
    scratch.ringtrace(["record", "--", &stock, "tails"]).exits(125).says("function ran. Add --patch");
    scratch
        .ringtrace(["record", "--patch=libz*", "--", &stock, "tails"])
        .exits(125)
        .says("`patch=libz*` matched no image");
    scratch.ringtrace(["record", "--patch=", "--", &stock, "tails"]).says("option `patch`: needs a value");
    // The flag takes a value only after `=`.
    scratch.ringtrace(["record", "--patch", &stock, "tails"]).ok();
}

#[test]
#[cfg(not(target_arch = "x86_64"))]
fn other_processors_refuse_to_patch() {
    Scratch::new().ringtrace(["record", "--patch", "--", "true"]).exits(2).says("needs Linux on x86-64");
}
