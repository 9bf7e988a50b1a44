//! Forks that skip the C library's fork handlers.

use super::{INSTRUMENT, complete_report, preloaded, recorded};
use crate::support::{Scratch, calls, run};

const WAYS: [&str; 6] = ["_Fork", "handler", "clone", "SYS_fork", "SYS_clone", "SYS_clone3"];

#[test]
fn parent_and_child_are_recorded_apart() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "harm/forks.c", &[INSTRUMENT]);
    for way in WAYS {
        run(&mut recorded(&scratch, &["--ring-size", "64K"], &[&program, way])).ok();
        let report = complete_report(&scratch);
        assert_eq!([calls(&report, "in_parent"), calls(&report, "in_child")], [50_000; 2], "{way}");
    }
}

#[test]
fn without_record_the_child_does_not_wait_for_its_parents_drain() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "harm/forks.c", &[INSTRUMENT]);
    run(&mut preloaded(&scratch, "ring-size=64K", &[&program, "_Fork"])).ok();
    assert_eq!(calls(&complete_report(&scratch), "in_parent"), 50_000);
}
