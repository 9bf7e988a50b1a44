//! `ringtrace demo`.

use std::fs;

use super::{MS, assert_has};
use crate::support::{RINGTRACE, Scratch, calls, run};

#[test]
fn the_demo_reports_its_slow_request_and_writes_a_page() {
    let scratch = Scratch::new();
    // With no PATH, it can lean on no other program.
    let demo =
        run(scratch.command(RINGTRACE).arg("demo").env("TMPDIR", scratch.path("")).env("PATH", "")).ok();
    assert_eq!(demo.stderr, "");
    assert_has(&demo.stdout, &["4 threads · complete", "Methods", "Call tree", "worker-3", "value = "]);

    let page = demo.stdout.lines().last().unwrap().split_once(": ").unwrap().1;
    assert_has(&fs::read_to_string(page).unwrap(), &["read_from_disk"]);
    let trace = page.replace(".html", ".rtrace");
    let report = scratch.ringtrace(["report", &trace, "--json", "--slowest", "2000"]).ok().json();
    assert_eq!((calls(&report, "request"), calls(&report, "add document")), (2000, 1000));
    let slow = report["slowest_calls"].as_array().unwrap().iter().find(|call| call["value"] == 1618).unwrap();
    assert!(slow["duration_ns"].as_u64().unwrap() >= 99 * MS, "{slow}");
}
