//! Allocation tracking, from the program's call to the report.

mod allocators;
mod answers;
mod figures;
mod lines;
mod linked;
mod managed;
mod rust;
mod stacks;

use serde_json::Value;

use crate::support::{RINGTRACE, Scratch, line_of, run};

const EXACT: &[&str] = &["-O0", "-fno-builtin", "-pthread", "-w"];

/// Records `command` with these options and variables, and gives the report's `allocations`.
#[track_caller]
fn record(scratch: &Scratch, options: &[&str], variables: &[(&str, &str)], command: &[&str]) -> Value {
    let mut record = scratch.command(RINGTRACE);
    run(record.arg("record").args(options).arg("--").args(command).envs(variables.iter().copied())).ok();
    scratch.report("trace.rtrace")["allocations"].take()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().unwrap().iter()
}

#[track_caller]
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The sum of `key` over the sites whose innermost frame is `function`.
fn at(heap: &Value, function: &str, key: &str) -> u64 {
    list(&heap["sites"]).filter(|site| site["stack"][0] == function).map(|site| number(&site[key])).sum()
}

/// The count, bytes, live count and live bytes of `function`.
fn figures(heap: &Value, function: &str) -> [u64; 4] {
    ["count", "bytes", "live_count", "live_bytes"].map(|key| at(heap, function, key))
}

#[track_caller]
fn named<'a>(entries: &'a Value, name: &str) -> &'a Value {
    list(entries)
        .find(|entry| entry["name"] == name)
        .unwrap_or_else(|| panic!("no `{name}` in {entries:.2000}"))
}

/// The whole numbers in a line of another tool's output.
fn numbers(line: &str) -> Vec<u64> {
    line.split_whitespace().filter_map(|word| word.replace([',', ')'], "").parse().ok()).collect()
}

/// The entry of `lines` for the line of `source` that ends in this comment.
#[track_caller]
fn marked<'a>(heap: &'a Value, source: &str, comment: &str) -> &'a Value {
    let is_it = |line: &&Value| {
        line["line"] == line_of(source, comment) && line["file"].as_str().unwrap().ends_with(source)
    };
    list(&heap["lines"])
        .find(is_it)
        .unwrap_or_else(|| panic!("no `{comment}` in {:.3000}", heap["lines"].to_string()))
}

fn usage(entry: &Value) -> [u64; 4] {
    ["count", "bytes", "live_count", "live_bytes"].map(|key| number(&entry[key]))
}

/// The text report of the last recording.
#[track_caller]
fn text(scratch: &Scratch, flags: &[&str]) -> String {
    scratch.ringtrace([&["report", "trace.rtrace"], flags].concat()).ok().stdout
}
