//! Control flow other than call and return. The programs state the right answers.

use serde_json::Value;

use super::{INSTRUMENT, record};
use crate::support::{Scratch, callers, calls, method};

fn every_mode_of_flow(compiler: &str, flags: &[&str]) {
    let scratch = Scratch::new();
    let flow = scratch.native(compiler, "cases/flow.cpp", &[flags, &["-pthread"]].concat());
    let run = |mode: &str| {
        let (outcome, report) = record(&scratch, &[], &[&flow, mode]);
        assert_eq!(callers(&report, "after()"), [("main", 10)], "{mode}");
        assert!(mode == "timer" || report["complete"] == true, "{mode}: {}", report["problems"]);
        (outcome, report)
    };
    let counts = |mode: &str, expected: &[(&str, u64)]| {
        let (_, report) = run(mode);
        for &(name, count) in expected {
            assert_eq!(calls(&report, name), count, "{name} in {mode}");
        }
        report
    };
    counts("deep", &[("down(int)", 2001), ("leaf()", 1)]);
    counts("sig", &[("on_sig(int)", 1000)]);
    counts("fork", &[("leaf()", 100), ("main", 1)]);
    assert!(counts("threads", &[("leaf()", 2000)])["threads"].as_array().unwrap().len() > 2000);
    assert_eq!(callers(&run("jmp").1, "dive(int)"), [("dive(int)", 1000), ("main", 100)]);
    assert_eq!(callers(&run("exc").1, "toss(int)"), [("main", 100), ("toss(int)", 1000)]);

    let report = counts("coro", &[("co_main(int)", 2)]);
    assert_eq!(callers(&report, "co_step(int)"), [("co_main(int)", 200)]);
    assert_eq!(callers(&report, "co_main(int)"), [("main", 2)]);

    let report = counts("mutual", &[("ping(int)", 21), ("pong(int)", 20)]);
    let total = |name| method(&report, name)["total_ns"].as_u64().unwrap();
    assert!(199_000_000 <= total("pong(int)") && total("pong(int)") <= total("ping(int)"));
    assert!(total("ping(int)") <= total("main"));

    let (outcome, report) = run("timer");
    let handled: u64 = outcome.stdout.split(' ').nth(2).unwrap().parse().unwrap();
    let methods = report["methods"].as_array().unwrap();
    let recorded =
        methods.iter().find(|it| it["name"] == "on_sig(int)").map_or(0, |it| it["calls"].as_u64().unwrap());
    assert_eq!(calls(&report, "leaf()"), 1_000_000);
    assert_eq!(2 * recorded + report["dropped_events"].as_u64().unwrap(), 2 * handled);
}

#[test]
fn flow_with_gcc() {
    every_mode_of_flow("g++", &[INSTRUMENT, "-O0"]);
}

#[test]
fn flow_with_gcc_optimizing() {
    every_mode_of_flow("g++", &[INSTRUMENT, "-O2", "-D_FORTIFY_SOURCE=2"]);
}

#[test]
fn flow_with_clang() {
    every_mode_of_flow("clang++", &[INSTRUMENT, "-O2"]);
}

#[test]
fn flow_with_clang_after_inlining() {
    every_mode_of_flow("clang++", &["-finstrument-functions-after-inlining", "-O0"]);
}

fn every_jump(compiler: &str, flags: &[&str]) {
    let scratch = Scratch::new();
    let jumps = scratch.native(compiler, "native/jumps.c", &[flags, &[INSTRUMENT, "-pthread"]].concat());
    let lands = |mode: &str, caller: &str, count: u64| -> (String, Value) {
        let (outcome, report) = record(&scratch, &[], &[&jumps, mode]);
        assert_eq!(callers(&report, "landed"), [(caller, count)], "{mode}");
        assert_eq!(callers(&report, "after"), [("main", 10)], "{mode}");
        (outcome.stdout, report)
    };
    lands("forms", "forms", 3);
    lands("signal_stacks", "on_signal_stack", 20);
    lands("timeouts", "timeouts", 200);
    lands("retry", "retry", 5);
    lands("abandoned", "reuse", 1);
    assert_eq!(lands("links", "parent", 3).0, "204\n204\n204\n");

    let (_, report) = lands("migrate", "wander", 4);
    assert_eq!((calls(&report, "wander"), callers(&report, "leaf")), (1, vec![("host", 4)]));

    lands("nest", "nest", 1);
    scratch.ringtrace(["export", "t.rtrace", "--format", "folded", "-o", "t.folded"]).ok();
    let folded = std::fs::read_to_string(scratch.path("t.folded")).unwrap();
    let mut landings = folded.lines().filter(|line| line.contains("landed"));
    assert!(landings.all(|line| line.starts_with("main;nest;nest;nest;nest;landed ")), "{folded}");

    let (outcome, report) = record(&scratch, &[], &[&jumps, "within_handler"]);
    assert_eq!(callers(&report, "landed"), [("within_handler", outcome.stdout.parse().unwrap())]);

    let (outcome, report) = record(&scratch, &[], &[&jumps, "unlinked"]);
    assert_eq!((outcome.stdout.as_str(), calls(&report, "last")), ("last\n", 1));
}

#[test]
fn jumps_with_gcc() {
    every_jump("gcc", &["-O2", "-D_FORTIFY_SOURCE=2"]);
}

#[test]
fn jumps_with_clang() {
    every_jump("clang", &["-O0"]);
}

#[test]
fn destructors_and_handlers_run_in_the_frame_that_an_exception_has_reached() {
    for compiler in ["g++", "clang++"] {
        let scratch = Scratch::new();
        let program = scratch.native(compiler, "native/exceptions.cpp", &[INSTRUMENT, "-O1", "-pthread"]);
        let (_, report) = record(&scratch, &[], &[&program]);
        assert_eq!(
            callers(&report, "app::Cleanup::~Cleanup()"),
            [("app::middle()", 100), ("app::worker(void*)", 1)],
            "{compiler}"
        );
        assert_eq!(callers(&report, "app::caught()"), [("app::again()", 100)], "{compiler}");
        assert_eq!(callers(&report, "app::after()"), [("main", 100)], "{compiler}");
    }
}
