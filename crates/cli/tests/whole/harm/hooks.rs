//! Hooks that run at awkward times, or on awkward stacks.

use super::{INSTRUMENT, complete_report, preloaded, recorded, with_library};
use crate::support::{Scratch, callers, calls, run};

#[test]
fn ifunc_resolvers_run_unharmed_before_relocation_is_over() {
    let scratch = Scratch::new();
    let program = with_library(&scratch, "ifunc", &[INSTRUMENT, "-fno-plt"], &[INSTRUMENT]);
    for mut command in [recorded(&scratch, &[], &[&program]), preloaded(&scratch, "calls", &[&program])] {
        assert_eq!(run(&mut command).ok().stdout, "42 42\n");
        let report = complete_report(&scratch);
        assert_eq!(["main", "answer_plain", "add_plain"].map(|name| calls(&report, name)), [1, 1, 1]);
        let files = scratch.path("").read_dir().unwrap().map(|entry| entry.unwrap().path());
        assert_eq!(files.filter(|path| path.extension().is_some_and(|it| it == "rtrace")).count(), 1);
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
