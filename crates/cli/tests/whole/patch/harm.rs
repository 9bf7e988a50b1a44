//! A patched program computes, fails and shows its stack as the plain one does.

use super::{MANNERS, record, stock};
use crate::support::{Scratch, calls, lib_dir, run};

#[test]
fn every_register_survives_the_quick_and_the_slow_paths() {
    for compiler in ["gcc", "clang"] {
        let scratch = Scratch::new();
        let stock = stock(&scratch, compiler, &[]);
        let plain = run(scratch.command(&stock).arg("registers")).ok().stdout;
        for manner in MANNERS {
            // A small ring sends many events down the slow path.
            let options = [manner, &["--ring-size", "4K"]].concat();
            let (outcome, report) = record(&scratch, &options, &[&stock, "registers"]);
            assert_eq!((&outcome.stdout, calls(&report, "third")), (&plain, 30_000), "{compiler} {manner:?}");
        }
        // With this clock, every event takes it.
        let slow = ["env", "RINGTRACE_CLOCK=monotonic", &stock, "registers"];
        let (outcome, report) = record(&scratch, &["--patch=stock", "--adaptive"], &slow);
        assert_eq!((&outcome.stdout, calls(&report, "third")), (&plain, 30_000), "{compiler}");
    }
}

#[test]
fn a_thread_can_be_cancelled_in_any_probe() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &[]);
    for clock in ["RINGTRACE_CLOCK=", "RINGTRACE_CLOCK=monotonic"] {
        let outcome = scratch.ringtrace(["record", "--patch=*", "--", "env", clock, &stock, "cancel"]).ok();
        assert_eq!(
            (&*outcome.stdout, calls(&scratch.report("trace.rtrace"), "after")),
            ("200\n", 10),
            "{clock}"
        );
    }
}

#[test]
fn a_backtrace_from_a_fault_in_a_moved_instruction_has_every_caller() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &["-rdynamic"]);
    let plain = run(scratch.command(&stock).arg("backtrace")).ok().stdout;
    assert_eq!(plain, "load\ncrash\nmain\n_start\n");
    for manner in MANNERS {
        assert_eq!(record(&scratch, manner, &[&stock, "backtrace"]).0.stdout, plain, "{manner:?}");
    }
}

#[test]
fn a_debugger_sees_the_callers_of_a_fault_in_a_moved_instruction() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &["-g"]);
    let wrapper =
        format!("set exec-wrapper env RINGTRACE=patch LD_PRELOAD={}/libringtrace.so", lib_dir().display());
    let mut gdb = scratch.command("gdb");
    gdb.args(["-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", &wrapper]);
    gdb.args(["-ex", "break after", "-ex", "run", "-ex", "backtrace", "--args", &stock, "crash"]);
    let printed = run(&mut gdb).ok().stdout;
    let frames = printed.lines().filter(|line| line.starts_with('#'));
    let names: Vec<_> = frames.filter_map(|line| line.split(" (").next()?.rsplit(' ').next()).collect();
    assert_eq!(names, ["ringtrace_stub", "load", "crash", "main"], "{printed}");
}

#[test]
fn a_program_that_may_not_write_to_its_code_runs_unpatched() {
    let scratch = Scratch::new();
    let (stock, sealed) = (stock(&scratch, "gcc", &[]), scratch.native("gcc", "patch/sealed.c", &[]));
    let outcome = scratch.ringtrace(["record", "--patch=stock", "--", &sealed, &stock, "registers"]);
    let outcome = outcome.exits(125).says("stock was not patched: its code cannot be written to");
    assert_eq!(outcome.stdout, run(scratch.command(&stock).arg("registers")).ok().stdout);
}
