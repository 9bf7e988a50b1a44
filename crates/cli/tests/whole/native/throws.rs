//! C++ throws, by type and by site.

use serde_json::Value;

use super::record;
use crate::support::Scratch;

/// Each type, innermost frame and count, in the order of the report.
fn throws(report: &Value) -> Vec<(&str, &str, u64)> {
    let mut found = Vec::new();
    for exception in report["exceptions"].as_array().unwrap() {
        for site in exception["sites"].as_array().unwrap() {
            let mut frames = site["stack"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
            assert!(frames.clone().any(|name| name == "repeat"), "{site}");
            // Which of the standard library's templates are inlined is the compiler's choice.
            let place = frames.find(|name| !name.starts_with("std::vector")).unwrap();
            found.push((exception["type"].as_str().unwrap(), place, site["count"].as_u64().unwrap()));
        }
    }
    found
}

#[track_caller]
fn check(compiler: &str, flags: &[&str], options: &[&str]) {
    let scratch = Scratch::new();
    let program = scratch.native(compiler, "sampling/throws.cpp", &[&["-O1", "-pthread"], flags].concat());
    let (_, report) = record(&scratch, options, &[&program]);
    let expected = [
        ("std::runtime_error", "parse", 300),
        ("std::runtime_error", "validate", 20),
        ("shop::Missing<int>", "find", 4),
        ("shop::Missing<int>", "pass_on", 4),
        ("int", "count", 5),
        ("double", "throw_stored", 3),
        ("std::out_of_range", "look_past_the_end", 2),
    ];
    assert_eq!(throws(&report), expected, "{compiler} {flags:?} {options:?}");
}

#[test]
fn the_throws_of_an_instrumented_program_are_counted() {
    check("g++", &["-finstrument-functions"], &[]);
    check(
        "clang++",
        &["-finstrument-functions-after-inlining", "-static-libstdc++"],
        &["--calls", "--alloc"],
    );
}

#[test]
fn the_throws_of_a_patched_program_are_counted() {
    check("clang++", &[], &["--patch", "--adaptive"]);
    check("g++", &["-static-libstdc++", "-static-libgcc"], &["--patch"]);
    check("g++", &[], &["--patch=*"]);
}

#[test]
fn throws_alone_make_no_recording() {
    let scratch = Scratch::new();
    let program = scratch.native("g++", "sampling/throws.cpp", &["-pthread"]);
    scratch.ringtrace(["record", "--", &program]).exits(125);
}
