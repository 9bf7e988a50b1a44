//! Every JSON output still has the keys that the release gave it, with the same types.
//!
//! A kept list has a line for each key: its path, and then each type that it may have. The type
//! `absent` marks a key that only some objects have. A `?` in front marks a key that these runs may
//! not give a value, whose types were read from the release's source; it is checked wherever it is found.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{BUILD_C, BUILD_MONO, kept_lines, shell};
use crate::support::Scratch;

/// The types that are found at a path such as `.methods[].name`.
fn types_at(document: &Value, path: &str) -> BTreeSet<&'static str> {
    let mut values = vec![Some(document)];
    for step in path.replace("[]", ".[]").split('.').skip(1) {
        let parents = values.into_iter().flatten();
        values = match step {
            "[]" => parents.filter_map(Value::as_array).flatten().map(Some).collect(),
            key => parents.filter_map(Value::as_object).map(|object| object.get(key)).collect(),
        };
    }
    let types = values.into_iter().map(|value| match value {
        None => "absent",
        Some(Value::Null) => "null",
        Some(Value::Bool(_)) => "boolean",
        Some(Value::Number(number)) if number.is_f64() => "float",
        Some(Value::Number(_)) => "integer",
        Some(Value::String(_)) => "string",
        Some(Value::Array(_)) => "array",
        Some(Value::Object(_)) => "object",
    });
    types.collect()
}

/// Finds each key that has a new type in one of the documents, or has a value in none of them.
fn broken_keys(list: &[String], documents: &[Value]) -> BTreeMap<String, BTreeSet<&'static str>> {
    let broken = list.iter().filter_map(|line| {
        let (path, types) = line.trim_start_matches('?').split_once(' ').unwrap();
        let allowed: BTreeSet<_> = types.split(' ').collect();
        let found: BTreeSet<_> = documents.iter().flat_map(|document| types_at(document, path)).collect();
        let is_lost = !line.starts_with('?') && found.iter().all(|found| ["absent", "null"].contains(found));
        (is_lost || !found.is_subset(&allowed)).then(|| (line.clone(), found))
    });
    broken.collect()
}

/// What each command prints. A regression is no failure here.
#[track_caller]
fn printed_by(scratch: &Scratch, commands: &[&str]) -> Vec<Value> {
    let documents = commands.iter().map(|command| {
        let outcome = shell(scratch, command);
        assert!(outcome.status < 2, "{command}: {}", outcome.stderr);
        outcome.json()
    });
    documents.collect()
}

#[track_caller]
fn assert_keys(list: &str, documents: &[Value]) {
    let broken = broken_keys(&kept_lines(list), documents);
    assert!(broken.is_empty(), "each released key, with the types that it has today: {broken:#?}");
}

/// The trace that holds every kind of event.
const EVERY_EVENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/version-1.rtrace");

#[test]
fn the_check_finds_a_lost_key_and_a_changed_type() {
    let list = [".rows[].id integer".to_owned()];
    let is_broken = |rows: Value| !broken_keys(&list, &[json!({ "rows": rows })]).is_empty();
    assert!(!is_broken(json!([{"id": 1, "new": true}])));
    assert!(
        [json!([{"id": 1}, {}]), json!([{"id": 1.5}]), json!([{"id": null}]), json!([])].map(is_broken)
            == [true; 4]
    );
}

#[test]
fn report() {
    let scratch = Scratch::new();
    shell(&scratch, &format!("{BUILD_C}; {BUILD_MONO}; cp '{EVERY_EVENT}' every.rtrace")).ok();
    let recorded =
        |arguments| format!("ringtrace record {arguments} >&2 || :; ringtrace report --json trace.rtrace");
    let commands = [
        &recorded("-- ./orders nap"),
        &recorded("--alloc -- ./orders"),
        "ringtrace report --json --live-at 1h trace.rtrace",
        &recorded("--sample -- ./orders spin"),
        &recorded("-- ./orders abort"),
        &recorded("--calls --alloc --heapshot --args 'Orders:Order' -- mono Orders.exe plain"),
        "ringtrace report --json every.rtrace",
        "head -c -1 every.rtrace | ringtrace report --json -",
        "ringtrace report --json --apart --depth 5 every.rtrace",
    ];
    assert_keys("keys-report.txt", &printed_by(&scratch, &commands));
}

#[test]
fn report_of_the_second_release() {
    let (scratch, project) = (Scratch::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    shell(&scratch, &format!("cc -g -finstrument-functions '{project}/examples/tutorial/shop.c' -o shop"))
        .ok();
    let commands = [
        &format!("ringtrace report --json '{project}/tests/data/version-1-additions.rtrace'"),
        "ringtrace record --calls --alloc -- ./shop >&2; ringtrace report --json trace.rtrace",
    ];
    assert_keys("keys-report-2.txt", &printed_by(&scratch, &commands));
}

#[test]
fn diff_and_bench() {
    let scratch = Scratch::new();
    let record = "for variant in same calls alloc; do
                      ringtrace record --calls --alloc -o $variant.rtrace -- ./orders $variant
                  done";
    shell(&scratch, &format!("{BUILD_C}; {record}")).ok();
    let diffs = [
        "ringtrace diff --json same.rtrace calls.rtrace",
        "ringtrace diff --json --config \"$KEPT/settings.toml\" same.rtrace alloc.rtrace",
    ];
    let bench = ["ringtrace bench --json --budget 150s --base ./orders --new './orders nap'"];
    let (diffs, bench) = (printed_by(&scratch, &diffs), printed_by(&scratch, &bench));
    assert_keys("keys-bench.txt", &bench);
    assert_keys("keys-diff-and-bench.txt", &[diffs, bench].concat());
}

#[test]
fn aot_show() {
    let scratch = Scratch::new();
    let profile = "LD_LIBRARY_PATH=$LIB mono -O=-aot,-inline --profile=ringtrace:aot Orders.exe plain";
    shell(&scratch, &format!("{BUILD_MONO}; {profile}")).ok();
    assert_keys("keys-aot.txt", &printed_by(&scratch, &["ringtrace aot show --json output.aotprofile"]));
}

#[test]
fn exports() {
    let scratch = Scratch::new();
    for format in ["chrome", "speedscope"] {
        let export = format!("ringtrace export '{EVERY_EVENT}' --format {format} -o -");
        assert_keys(&format!("keys-{format}.txt"), &printed_by(&scratch, &[&export]));
    }
}
