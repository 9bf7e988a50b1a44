//! Why one call or future was slow. The times that programs sleep are lower bounds, so only those are relied on.

mod mono;
mod native;
mod replay;
mod rust;

use serde_json::Value;

const MS: u64 = 1_000_000;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// The entries of a list whose name ends in `name`.
fn named<'a>(list: &'a Value, name: &str) -> Vec<&'a Value> {
    items(list).filter(|item| item["name"].as_str().unwrap().ends_with(name)).collect()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// How long a call waited for this reason.
fn waited(call: &Value, kind: &str) -> u64 {
    items(&call["waits"]).filter(|wait| wait["kind"] == kind).map(|wait| number(&wait["total_ns"])).sum()
}

/// The kind and the name of a call's longest wait, unless it ran or wanted to for most of its time.
fn cause(call: &Value) -> Option<(&str, &str)> {
    let all: u64 = items(&call["waits"]).map(|wait| number(&wait["total_ns"])).sum();
    assert_eq!(number(&call["running_ns"]) + all, number(&call["duration_ns"]), "{call}");
    let longest = items(&call["waits"]).find(|wait| wait["kind"] != "runnable")?;
    let is_most = number(&longest["total_ns"]) > number(&call["running_ns"]);
    is_most.then(|| (longest["kind"].as_str().unwrap(), longest["name"].as_str().unwrap()))
}
