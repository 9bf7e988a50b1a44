//! Which crates each crate of the workspace is built with.

use std::collections::BTreeMap;
use std::io::Seek;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use wait_timeout::ChildExt;

/// What the manifests of the workspace say, as Cargo reads them.
pub fn metadata() -> Value {
    let mut output = tempfile::tempfile().unwrap();
    let mut cargo = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stdout(output.try_clone().unwrap())
        .spawn()
        .unwrap();
    if cargo.wait_timeout(Duration::from_secs(120)).unwrap().is_none() {
        cargo.kill().unwrap();
    }
    assert!(cargo.wait().unwrap().success(), "`cargo metadata` failed or hung");
    output.rewind().unwrap();
    serde_json::from_reader(std::io::BufReader::new(output)).unwrap()
}

/// The way by which `from` depends on `to`, directly or through crates of the workspace. What only
/// tests need does not count.
pub fn route(metadata: &Value, from: &str, to: &str) -> Option<String> {
    let packages = metadata["packages"].as_array().unwrap().iter();
    let needs: BTreeMap<_, _> = packages.map(|package| (name(package), &package["dependencies"])).collect();
    assert!(needs.contains_key(from), "the workspace has no crate `{from}`");
    let mut pending = vec![vec![from]];
    // Cargo allows no cycle but through dev-dependencies, so this ends.
    while let Some(way) = pending.pop() {
        let last = *way.last()?;
        if last == to {
            return Some(way.join(" > "));
        }
        let direct = needs.get(last).and_then(|list| list.as_array()).into_iter().flatten();
        let direct = direct.filter(|dependency| dependency["kind"] != "dev");
        pending.extend(direct.map(|dependency| [&way[..], &[name(dependency)]].concat()));
    }
    None
}

fn name(entry: &Value) -> &str {
    entry["name"].as_str().unwrap()
}
