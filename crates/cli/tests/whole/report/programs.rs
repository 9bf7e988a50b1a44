//! Reports of real recordings.

use serde_json::{Value, json};

use super::{MS, assert_has};
use crate::support::{Scratch, callers, calls, method, run};

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[track_caller]
fn text(scratch: &Scratch, args: &[&str]) -> String {
    scratch.ringtrace(["report", "trace.rtrace"].iter().chain(args)).ok().stdout
}

#[test]
fn one_command_shows_which_request_was_slow_and_why() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("cases/slowreq.cs", &[]);
    scratch.ringtrace(["record", "--args", "P:Handle", "--", "mono", &exe]).ok();

    // On a busy machine other requests are slow too, so the list has room for them.
    let report = scratch.ringtrace(["report", "trace.rtrace", "--json", "--slowest", "200"]).ok().json();
    let slowest = report["slowest_calls"].as_array().unwrap();
    let slow = slowest.iter().find(|call| call["arguments"][0]["value"] == "73421").unwrap();
    assert_eq!(slow["name"], "P:Handle (int)");
    let lookup =
        slow["spent"].as_array().unwrap().iter().find(|spent| spent["name"] == "P:Lookup (int)").unwrap();
    assert!(number(&lookup["total_ns"]) >= 49 * MS, "{slow}");
    let handle = method(&report, "P:Handle (int)");
    assert!(number(&handle["median_ns"]) < 10 * MS && number(&handle["max_ns"]) >= 49 * MS, "{handle}");
    assert_has(&text(&scratch, &["--slowest", "200"]), &["id = 73421", "% P:Lookup (int)"]);
}

#[test]
fn recursion_counts_once_and_has_no_depth_cap() {
    let scratch = Scratch::new();
    scratch.ringtrace(["record", "--", "mono", &scratch.csharp("cases/mutual.cs", &[])]).ok();
    let report = scratch.report("trace.rtrace");
    let total = |name| number(&method(&report, name)["total_ns"]);
    assert!([199 * MS, total("P:Pong (int)"), total("P:Ping (int)"), total("P:Main ()")].is_sorted());
    assert_eq!(callers(&report, "P:Ping (int)"), [("P:Main ()", 1), ("P:Pong (int)", 20)]);

    scratch.ringtrace(["record", "--", "mono", &scratch.csharp("cases/deep.cs", &[])]).ok();
    let tree = text(&scratch, &["--only", "tree", "--all"]);
    assert_eq!(tree.lines().filter(|line| line.ends_with("P:Down (int)")).count(), 501);
    let shallow = text(&scratch, &["--only", "tree", "--all", "--include", "P:*", "--depth", "11"]);
    assert_eq!(shallow.lines().filter(|line| line.ends_with("P:Down (int)")).count(), 10);
}

#[test]
fn precompiled_code_is_mentioned_until_it_is_turned_off() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("cases/deep.cs", &[]);
    // The program's own image, so that the test does not rest on how Mono was installed.
    run(scratch.command("mono").args(["--aot", &exe])).ok();
    scratch.ringtrace(["record", "--", "mono", &exe]).ok();
    assert_has(&text(&scratch, &[]), &["precompiled code", "deep", "mono -O=-aot"]);

    scratch.ringtrace(["record", "--", "mono", "-O=-aot", &exe]).ok();
    let report = scratch.report("trace.rtrace");
    assert_eq!((calls(&report, "P:Leaf ()"), &report["notes"]), (1000, &json!([])));
    let compiled =
        report["jit"]["methods"].as_array().unwrap().iter().find(|it| it["name"] == "P:Down (int)");
    assert!(number(&compiled.unwrap()["total_ns"]) > 0);
}

#[test]
fn counted_calls_have_a_tree_and_places_but_no_times() {
    let scratch = Scratch::new();
    let exe = scratch.native("gcc", "report/paths.c", &["-g", "-finstrument-functions"]);
    scratch.ringtrace(["record", "--counts", "--", &exe, "10"]).ok();
    let report = scratch.report("trace.rtrace");
    assert_eq!((calls(&report, "left"), &report["timed"]), (1023, &json!(false)));
    assert_eq!(report["call_tree"].as_array().unwrap().len(), 1 + 2 * 1023);

    let shown = text(&scratch, &[]);
    assert_has(&shown, &["counted without times", "left  (paths.c:7)", "the heaviest 30 of 2,047 paths"]);
    assert!(!shown.contains("0 ns"), "{shown}");
    scratch.ringtrace(["report", "trace.rtrace", "--min-duration", "1ms"]).exits(2).says("only counted");
}

#[test]
fn processes_are_shown_together_or_apart_with_their_endings() {
    let scratch = Scratch::new();
    let exe = scratch.native("gcc", "report/paths.c", &["-finstrument-functions"]);
    // Recursion without end overflows the stack, with calls open.
    let script = format!("{exe} 3; {exe} 5; ulimit -s 256 -c 0; {exe} 2000000000; true");
    scratch.ringtrace(["record", "--", "bash", "-c", &script]).ok();

    let two = scratch.ringtrace(["report", "trace.rtrace", "--json", "--process", "*paths ?"]).ok().json();
    assert_eq!(calls(&two, "left"), 7 + 31);
    assert_has(&text(&scratch, &[]), &["Processes", "Open stacks", "← left"]);
    let apart = text(&scratch, &["--apart", "--only", "methods"]);
    assert_has(&apart, &["15 calls of 3 methods", "63 calls of 3 methods"]);

    scratch
        .ringtrace(["record", "--", "bash", "-c", &format!("ulimit -s 256 -c 0; exec {exe} 2000000000")])
        .exits(139);
    assert_has(&text(&scratch, &[]), &["killed by signal 11 (SIGSEGV)", "Open stacks"]);
}
