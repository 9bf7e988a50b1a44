//! C and C++ programs, and runtimes that use the C API.

mod api;
mod corners;
mod flow;
mod libraries;
mod sampling;
mod symbols;
mod throws;

use serde_json::Value;

use crate::support::{Outcome, Scratch};

const INSTRUMENT: &str = "-finstrument-functions";

/// Records `command`, which must succeed, and gives what it printed and the report.
#[track_caller]
fn record(scratch: &Scratch, options: &[&str], command: &[&str]) -> (Outcome, Value) {
    let outcome = scratch.ringtrace([&["record", "-o", "t.rtrace"], options, &["--"], command].concat()).ok();
    (outcome, scratch.report("t.rtrace"))
}

fn names(report: &Value) -> Vec<&str> {
    report["methods"].as_array().unwrap().iter().map(|method| method["name"].as_str().unwrap()).collect()
}
