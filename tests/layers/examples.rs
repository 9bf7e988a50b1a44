//! Small crates that the checks must refuse, and some that they must not.

use std::path::Path;

use serde_json::json;

use crate::manifests::route;
use crate::rules::{Deeper, Layers};

const LOW_AND_HIGH: Layers =
    Layers { root: "lib.rs", module: "", order: "low < high < self", only: &[], deeper: Deeper::Anything };

fn faults(layers: &Layers, files: &[(&str, &str)]) -> Vec<String> {
    layers.faults(&|path| files.iter().find(|(name, _)| Path::new(name) == path).map(|file| file.1.into()))
}

/// The faults of a crate whose lower module is `low`.
fn faults_of_low(low: &str) -> Vec<String> {
    let root = "mod low; mod high; pub use high::Thing as Renamed; pub use high::inner::*; \
                pub use other::Foreign; pub use low::Own; fn at_root() {}";
    let high =
        "pub mod inner; pub struct Thing; pub fn work() {} #[macro_export] macro_rules! shout { () => {} }";
    let files =
        [("lib.rs", root), ("low.rs", low), ("high/mod.rs", high), ("high/inner.rs", "pub fn deep() {}")];
    faults(&LOW_AND_HIGH, &files)
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let spellings = [
        "use crate::high::Thing;",
        "use super::{high::{self as h}};",
        "use crate::high::*;",
        "pub use crate::high::Thing;",
        "fn f() { use crate::high; }",
        "fn f() { crate::high::work() }",
        "fn f(_: Vec<super::high::Thing>) {}",
        "mod inner { fn f() { super::super::high::inner::deep() } }",
        "fn f() { println!(\"{:?}\", 0..crate::high::work()) }",
        "macro_rules! m { () => { $crate::high::work() } }",
        "macro_rules! m { () => { use $crate::{Own, high::work}; } }",
        "fn f() { crate::shout!() }",
        "use crate::Renamed;",
        "fn f() { crate::deep() }",
        "use super::*; fn f(_: Renamed) {}",
        "use super::*; fn f() { high::work() }",
        "#[cfg(windows)] use crate::high::Thing;",
    ];
    for low in spellings {
        let faults = faults_of_low(low);
        let is_found =
            |fault: &String| fault.starts_with("`low` imports `high`, which is above it: low.rs has");
        assert!(faults.iter().any(is_found), "{low}: {faults:?}");
    }
    assert_eq!(
        faults_of_low("fn f() { super::at_root() }"),
        ["`low` imports `self`, which is above it: low.rs has `super::at_root`"]
    );
}

#[test]
fn what_only_looks_like_an_import_is_let_be() {
    let spellings = [
        "use crate::{Foreign, Own};",
        "use other::high::Thing;",
        "use super::*; fn f(high: Own) { drop(high); println!(\"{}\", high.at_root) }",
        "/// See [`crate::high`].\nconst NAME: &str = \"crate::high\";",
        "pub(in crate::high) fn f() {} macro_rules! m { () => { pub(in $crate::high) struct S; } }",
        "#[cfg(test)] mod tests { use crate::high::Thing; }",
    ];
    for low in spellings {
        assert_eq!(faults_of_low(&format!("pub struct Own; {low}")), [""; 0], "{low}");
    }
}

#[test]
fn a_cycle_within_a_layer_is_found() {
    let layers = Layers { order: "a b c d < self", ..LOW_AND_HIGH };
    let mut files = [
        ("lib.rs", "mod a; mod b; mod c; #[path = \"elsewhere.rs\"] mod d;"),
        ("a.rs", "use crate::b;"),
        ("b.rs", "use crate::c;"),
        ("c.rs", "use crate::d;"),
        ("elsewhere.rs", "use crate::b;"),
    ];
    let evidence = "b.rs has `crate::c`; c.rs has `crate::d`; elsewhere.rs has `crate::b`";
    assert_eq!(faults(&layers, &files), [format!("`b > c > d > b` is a cycle: {evidence}")]);
    files[4].1 = "";
    assert_eq!(faults(&layers, &files), [""; 0]);
}

#[test]
fn cycles_in_deeper_folders_are_found_as_far_as_asked() {
    let count = |deeper, second| {
        let files = [
            ("lib.rs", "mod low; mod high {}"),
            ("low/mod.rs", "mod one; mod two; pub use one::One; fn own() { two::work() }"),
            ("low/one.rs", "pub struct One(super::two::Two);"),
            ("low/two.rs", second),
        ];
        faults(&Layers { deeper, ..LOW_AND_HIGH }, &files).len()
    };
    let counts = |second| {
        [Deeper::Anything, Deeper::NoCycleOfSiblings, Deeper::NoCycleOfFiles].map(|how| count(how, second))
    };
    assert_eq!(counts(""), [0, 0, 0]);
    assert_eq!(counts("use super::own;"), [0, 0, 1]);
    assert_eq!(counts("use super::One;"), [0, 1, 1]);
}

#[test]
fn a_module_can_be_limited_further_or_closed_to_all() {
    let layers =
        Layers { order: "sys < ring < drain < self < door", only: &[("drain", "sys")], ..LOW_AND_HIGH };
    let with_drain = |drain| {
        let root =
            "mod sys { pub fn now() {} } mod ring {} mod drain; pub mod door { pub use crate::sys::now; }";
        faults(&layers, &[("lib.rs", root), ("drain.rs", drain)])
    };
    assert_eq!(with_drain("use crate::sys::now;"), [""; 0]);
    assert_eq!(
        with_drain("use crate::ring;"),
        ["`drain` imports `ring`, and may import only `sys`: drain.rs has `crate::ring`"]
    );
    assert_eq!(
        with_drain("use crate::door::now;"),
        ["`drain` imports `door`, which is above it: drain.rs has `crate::door::now`"]
    );
}

#[test]
fn the_table_must_list_the_modules_that_there_are() {
    assert_eq!(
        faults(&LOW_AND_HIGH, &[("lib.rs", "mod low {} mod new {}")]),
        ["`new` has no layer", "`high` is listed, and is no module"]
    );
}

#[test]
fn a_dependency_is_found_through_other_crates_but_not_through_tests() {
    let metadata = json!({ "packages": [
        { "name": "export", "dependencies": [{ "name": "analysis", "kind": null }] },
        { "name": "analysis", "dependencies": [{ "name": "runtime", "kind": "build" }] },
        { "name": "symbols", "dependencies": [{ "name": "runtime", "kind": "dev" }] },
    ]});
    assert_eq!(route(&metadata, "export", "runtime").as_deref(), Some("export > analysis > runtime"));
    assert_eq!(route(&metadata, "symbols", "runtime"), None);
}
