//! Control flow other than call and return. The programs state the right answers.

use super::{MANNERS, record, stock};
use crate::support::{Scratch, callers, calls, method};

fn every_mode_of_flow(compiler: &str, flags: &[&str], manner: &[&str]) {
    let scratch = Scratch::new();
    let flow = scratch.native(compiler, "cases/flow.cpp", &[flags, &["-O0", "-pthread"]].concat());
    let run = |mode: &str| {
        let (_, report) = record(&scratch, manner, &[&flow, mode]);
        assert_eq!(callers(&report, "after()"), [("main", 10)], "{mode}");
        report
    };
    assert_eq!(calls(&run("deep"), "down(int)"), 2001);
    assert_eq!(calls(&run("sig"), "on_sig(int)"), 1000);
    assert_eq!(callers(&run("jmp"), "dive(int)"), [("dive(int)", 1000), ("main", 100)]);
    let report = run("exc");
    assert_eq!(callers(&report, "toss(int)"), [("main", 100), ("toss(int)", 1000)]);
    assert_eq!(method(&report, "toss(int)")["exceptions"], 1100);
    let report = run("coro");
    assert_eq!(callers(&report, "co_step(int)"), [("co_main(int)", 200)]);
    assert_eq!(callers(&report, "co_main(int)"), [("main", 2)]);
}

#[test]
fn flow_with_gcc() {
    every_mode_of_flow("g++", &[], &["--patch"]);
}

#[test]
fn flow_with_clang_and_adaptive() {
    every_mode_of_flow("clang++", &[], &["--patch", "--adaptive"]);
}

#[test]
fn flow_with_an_unwinder_of_the_programs_own() {
    every_mode_of_flow("g++", &["-static-libstdc++", "-static-libgcc"], &["--patch"]);
}

#[test]
fn flow_with_every_library_patched() {
    every_mode_of_flow("g++", &[], &["--patch=*", "--counts"]);
}

#[test]
fn every_way_to_jump_lands_in_its_caller() {
    let scratch = Scratch::new();
    let jumps = scratch.native("gcc", "native/jumps.c", &["-O1", "-pthread"]);
    let landings = [
        ("forms", "forms", 3),
        ("signal_stacks", "on_signal_stack", 20),
        ("retry", "retry", 5),
        ("migrate", "wander", 4),
    ];
    for (mode, caller, count) in landings {
        let (_, report) = record(&scratch, &["--patch"], &[&jumps, mode]);
        assert_eq!(callers(&report, "landed"), [(caller, count)], "{mode}");
        assert_eq!(callers(&report, "after"), [("main", 10)], "{mode}");
    }
}

#[test]
fn a_tail_call_ends_its_caller() {
    for compiler in ["gcc", "clang"] {
        let scratch = Scratch::new();
        let (_, report) = record(&scratch, &["--patch"], &[&stock(&scratch, compiler, &[]), "tails"]);
        assert_eq!([callers(&report, "even"), callers(&report, "odd")], [[("main", 501)], [("main", 500)]]);
        // The sleep comes after the last `even` has ended.
        assert!(method(&report, "main")["self_ns"].as_u64().unwrap() >= 50_000_000, "{compiler}");
    }
}

#[test]
fn no_call_is_lost_to_threads_forks_or_signals() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &[]);
    for manner in MANNERS {
        assert_eq!(calls(&record(&scratch, manner, &[&stock, "threads"]).1, "leaf"), 4_000_300, "{manner:?}");
        assert_eq!(calls(&record(&scratch, manner, &[&stock, "forks"]).1, "leaf"), 5_000_000, "{manner:?}");
        let (outcome, report) = record(&scratch, manner, &[&stock, "timer"]);
        let handled = outcome.stdout.trim().parse().unwrap();
        let found = ["leaf", "on_signal", "landed"].map(|name| calls(&report, name));
        assert_eq!(found, [3_000_000, handled, handled], "{manner:?}");
    }
}

#[test]
fn no_call_is_lost_to_a_kill() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &[]);
    for manner in MANNERS {
        scratch.ringtrace([&["record"], manner, &["--", &stock, "kill"]].concat()).exits(137);
        assert_eq!(calls(&scratch.report("trace.rtrace"), "leaf"), 1_000_000, "{manner:?}");
    }
}

#[test]
fn a_handler_on_a_higher_stack_ends_no_call() {
    let scratch = Scratch::new();
    let (_, report) = record(&scratch, &["--patch"], &[&stock(&scratch, "gcc", &[]), "high_stack"]);
    assert_eq!([callers(&report, "on_signal"), callers(&report, "leaf")], [[("interrupted", 100)]; 2]);
}

#[test]
fn rust_panics_and_backtraces_work_as_before() {
    let scratch = Scratch::new();
    let panics = scratch.native("rustc", "patch/panics.rs", &["-O", "--edition=2021"]);
    for manner in MANNERS {
        let (outcome, report) = record(&scratch, manner, &[&panics]);
        assert_eq!(outcome.stdout, "show_callers\nmain\n");
        assert_eq!(callers(&report, "panics::fail"), [("panics::middle", 100)]);
        assert_eq!(callers(&report, "panics::after"), [("panics::main", 100)]);
    }
}
