//! Forks that skip the C library's fork handlers.

use super::{INSTRUMENT, complete_report, preloaded, recorded, trace_count};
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
fn without_record_the_child_goes_on_untraced_and_the_trace_says_so() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "harm/forks.c", &[INSTRUMENT]);
    for way in ["_Fork", "clone"] {
        run(&mut preloaded(&scratch, "calls,sample,ring-size=64K", &[&program, way])).ok();
        let report = complete_report(&scratch);
        assert_eq!(calls(&report, "in_parent"), 50_000);
        assert!(report["notes"].to_string().contains("was not recorded"), "{}", report["notes"]);
        assert_eq!(trace_count(&scratch), 1);
    }
}
