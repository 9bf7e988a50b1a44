//! Programs that were built with no instrumentation, under `--patch`.

mod adaptive;
mod assembly;
mod flow;
mod generated;
mod harm;
mod images;
mod options;

use serde_json::Value;

use crate::support::{Outcome, Scratch};

/// The ways to record calls, each of which has probes or routines of its own.
const MANNERS: [&[&str]; 3] = [&["--patch"], &["--patch", "--adaptive"], &["--patch", "--counts"]];

fn stock(scratch: &Scratch, compiler: &str, flags: &[&str]) -> String {
    scratch.native(compiler, "patch/stock.c", &[&["-O2", "-pthread", "-lm", "-ldl"], flags].concat())
}

/// Records `command`, which must succeed and lose nothing, and gives what it printed and the report.
#[track_caller]
fn record(scratch: &Scratch, options: &[&str], command: &[&str]) -> (Outcome, Value) {
    let outcome = scratch.ringtrace([&["record", "-o", "t.rtrace"], options, &["--"], command].concat()).ok();
    let report = scratch.report("t.rtrace");
    assert_eq!(report["complete"], true, "{options:?} {command:?}: {}", report["problems"]);
    (outcome, report)
}

fn has_method(report: &Value, name: &str) -> bool {
    report["methods"].as_array().unwrap().iter().any(|method| method["name"] == name && method["calls"] != 0)
}
