//! The gate finds a known change in C, C# and Rust, from one run of each build.

use std::hint::black_box;

use super::{build, cause, record, regress, ringtrace};
use crate::support::{RINGTRACE, Scratch, method, run};

const DIFF: &str = "diff --json base.rtrace new.rtrace";

#[test]
fn more_calls_in_c_are_found_and_their_caller_is_named() {
    for options in ["calls", "counts"] {
        let scratch = regress(options);
        let result = ringtrace(&scratch, DIFF).exits(1).json();
        assert_eq!(cause(&result), ("step", "calls", 100_000, 105_000));
        assert_eq!(result["findings"][0]["callers"][0]["name"], "request");
        let reversed = ringtrace(&scratch, "diff --json new.rtrace base.rtrace").ok().json();
        assert_eq!(reversed["verdict"], "improved");

        record(&scratch, "new", options, &["./base"]).ok();
        assert_eq!(ringtrace(&scratch, DIFF).ok().json()["verdict"], "unchanged");
    }
}

#[test]
fn one_more_allocation_for_each_request_in_c_is_found() {
    let scratch = Scratch::new();
    build(&scratch, "base", "compare/requests.c", &[]);
    build(&scratch, "new", "compare/requests.c", &["-DEXTRA"]);
    for options in ["alloc", "alloc,calls"] {
        record(&scratch, "base", options, &["./base"]).ok();
        record(&scratch, "new", options, &["./new"]).ok();
        assert_eq!(cause(&ringtrace(&scratch, DIFF).exits(1).json()), ("request", "allocations", 200, 300));
    }
}

pub fn build_csharp(scratch: &Scratch, name: &str, flags: &[&str]) {
    let (source, out) = (crate::support::program("compare/Requests.cs"), format!("-out:{name}.exe"));
    run(scratch.command("mcs").arg(source).arg(out).args(flags)).ok();
}

#[test]
fn calls_allocations_and_exceptions_in_mono_are_found() {
    let scratch = Scratch::new();
    build_csharp(&scratch, "base", &[]);
    record(&scratch, "base", "calls,alloc", &["mono", "base.exe"]).ok();
    let diff_with = |flags: &[&str]| {
        build_csharp(&scratch, "a_longer_name", flags);
        record(&scratch, "new", "calls,alloc", &["mono", "a_longer_name.exe"]).ok();
        ringtrace(&scratch, DIFF)
    };
    assert_eq!(diff_with(&[]).ok().json()["verdict"], "unchanged");
    assert_eq!(cause(&diff_with(&["-d:CALLS"]).exits(1).json()), ("App:Step (int)", "calls", 2000, 2100));
    let result = diff_with(&["-d:ALLOC"]).exits(1).json();
    assert_eq!(cause(&result), ("App:Request (int)", "allocations", 100, 200));
    assert_eq!(result["findings"][0]["type"], "Row");
    let result = diff_with(&["-d:THROW"]).exits(1).json();
    assert_eq!(cause(&result), ("System.FormatException", "exceptions", 0, 100));
}

const RUST_VARIANT: &str = "RINGTRACE_TEST_VARIANT";

#[ringtrace::trace]
fn step(sleeps: bool) {
    if sleeps {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}

#[ringtrace::trace]
fn request(id: u32, variant: &str) {
    for i in 0..if variant == "calls" { 21 } else { 20 } {
        step(variant == "slow" && (id, i) == (0, 0));
    }
    black_box(vec![1u8; 100]);
    if variant == "alloc" {
        black_box(id.to_string());
    }
}

/// The command that runs the Rust workload, through the test below.
pub fn rust_program(variant: &str) -> Vec<String> {
    let program = std::env::current_exe().unwrap().to_str().unwrap().to_owned();
    let test = "compare::languages::calls_and_allocations_in_rust_are_found";
    ["env", &format!("{RUST_VARIANT}={variant}"), &program, "--exact", test].map(String::from).into()
}

#[test]
fn nested_functions_of_one_name_add_their_time_once() {
    let scratch = Scratch::new();
    build(&scratch, "base", "cases/regress.c", &["-DN=1000", "-s"]);
    record(&scratch, "base", "calls", &["./base"]).ok();
    ringtrace(&scratch, "diff --time --save base.json base.rtrace").ok();
    let saved: serde_json::Value =
        serde_json::from_slice(&std::fs::read(scratch.path("base.json")).unwrap()).unwrap();
    // Every function is `[unnamed]`, so all the time below it is its own.
    let unnamed = method(&saved, "[unnamed]");
    assert!(unnamed["self_ns"].as_u64() > Some(0));
    assert_eq!(unnamed["total_ns"], unnamed["self_ns"]);
}

#[test]
fn calls_and_allocations_in_rust_are_found() {
    if let Ok(variant) = std::env::var(RUST_VARIANT) {
        let session = ringtrace::Session::from_env().unwrap();
        (0..100).for_each(|id| request(id, &variant));
        session.finish().unwrap();
        return;
    }
    let scratch = Scratch::new();
    let record = |name: &str, options, variant| {
        let arguments = ["record", "-o", name, options, "--"];
        run(scratch.command(RINGTRACE).args(arguments).args(rust_program(variant))).ok();
    };
    record("base.rtrace", "--calls", "plain");
    record("new.rtrace", "--calls", "calls");
    let expected = concat!(module_path!(), "::step");
    assert_eq!(cause(&ringtrace(&scratch, DIFF).exits(1).json()), (expected, "calls", 2000, 2100));

    record("base.rtrace", "--alloc", "plain");
    record("new.rtrace", "--alloc", "alloc");
    let expected = concat!(module_path!(), "::request");
    let result = ringtrace(&scratch, DIFF).exits(1).json();
    let (name, metric, base, new) = cause(&result);
    assert_eq!((name, metric, new - base), (expected, "allocations", 100));
}
