//! Code that is written in assembly is patched rightly, or left alone with a reason.

use super::{MANNERS, record};
use crate::support::{Scratch, callers, calls};

#[test]
fn odd_functions_keep_their_results() {
    let scratch = Scratch::new();
    let odd = scratch.native("gcc", "patch/odd.S", &[]);
    for manner in MANNERS {
        let (_, report) = record(&scratch, manner, &[&odd]);
        let once = ["loops_to_entry", "has_second_entry", "uses_second_entry", "keeps_red_zone"];
        for name in once.into_iter().chain(["tail_calls_if", "pops_argument", "pushes_argument"]) {
            assert_eq!(calls(&report, name), 100, "{name} {manner:?}");
        }
        assert_eq!([calls(&report, "tiny"), calls(&report, "tail_calls_itself")], [200, 700]);
        assert_eq!(callers(&report, "seven"), [("calls_first", 100), ("pushes_and_calls", 100)]);

        let skipped = report["patching"][0]["skipped"].as_array().unwrap();
        let reasons = [
            ("holds_data", "data among its instructions"),
            ("returns_carry", "calling convention"),
            ("takes_carry", "calling convention"),
            ("jumps_into_instruction", "middle of an instruction"),
            ("has_no_table", "no entry in the unwind table"),
        ];
        for (name, reason) in reasons {
            let found = skipped.iter().find(|it| it["name"] == name).and_then(|it| it["reason"].as_str());
            assert!(found.is_some_and(|found| found.contains(reason)), "{name}: {skipped:?}");
        }
    }
}
