//! Hooks that run at awkward times, or on awkward stacks.

use super::{INSTRUMENT, complete_report, preloaded, recorded, trace_count, with_library};
use crate::support::{Scratch, callers, calls, run};

#[test]
fn ifunc_resolvers_run_unharmed_before_relocation_is_over() {
    let scratch = Scratch::new();
    let program = with_library(&scratch, "ifunc", &[INSTRUMENT, "-fno-plt"], &[INSTRUMENT]);
    for mut command in [recorded(&scratch, &[], &[&program]), preloaded(&scratch, "calls", &[&program])] {
        assert_eq!(run(&mut command).ok().stdout, "42 42\n");
        let report = complete_report(&scratch);
        assert_eq!(["main", "answer_plain", "add_plain"].map(|name| calls(&report, name)), [1, 1, 1]);
        assert_eq!(trace_count(&scratch), 1);
        std::fs::remove_file(scratch.path("trace.rtrace")).unwrap();
    }
}

#[test]
fn a_jump_is_followed_wherever_the_c_library_keeps_its_secret() {
    let scratch = Scratch::new();
    let program = with_library(&scratch, "jump", &[], &[INSTRUMENT]);
    run(&mut recorded(&scratch, &[], &[&program])).ok();
    let report = complete_report(&scratch);
    assert_eq!(callers(&report, "after"), [("main", 1), ("protect", 100)]);
    assert_eq!(callers(&report, "protect"), [("serve", 100)]);
}

#[test]
fn naming_code_inside_the_program_uses_none_of_its_descriptors() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "harm/descriptors.c", &[INSTRUMENT, "-g"]);
    run(&mut preloaded(&scratch, "calls,ring-size=16K", &[&program])).ok();
    assert_eq!(calls(&complete_report(&scratch), "reopen"), 20_000);
}

/// The number of samples in `spin`, which runs for 60 ms of processor time at each call.
fn samples_of_spin(mode: &str) -> u64 {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "harm/sampled.c", &["-pthread", "-Wl,-z,now"]);
    run(&mut recorded(&scratch, &["--sample"], &[&program, mode])).ok();
    let report = complete_report(&scratch);
    let methods = report["samples"]["methods"].as_array().unwrap();
    methods.iter().find(|it| it["name"] == "spin").unwrap()["total"].as_u64().unwrap()
}

#[test]
fn samples_do_not_overflow_a_small_signal_stack() {
    assert!(samples_of_spin("signal_stacks") > 3 * 60 / 4);
}

#[test]
fn samples_need_no_thread() {
    assert!(samples_of_spin("no_threads") > 60 / 4);
}
