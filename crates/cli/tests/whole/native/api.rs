//! The C API.

use std::path::Path;

use serde_json::{Value, json};

use super::{names, record};
use crate::support::{Scratch, callers, calls, lib_dir, method, program, run};

fn link(scratch: &Scratch, compiler: &str, language: &[&str], source: &Path) -> String {
    let folder = lib_dir().display();
    let library = [format!("-I{folder}"), format!("-L{folder}"), format!("-Wl,-rpath,{folder}")];
    let mut compile = scratch.command(compiler);
    compile.args(language).args(["-Wall", "-Wextra", "-Werror", "-pedantic", "-pthread"]).arg(source);
    run(compile.args(library).args(["-lringtrace", "-o", "program"])).ok();
    scratch.path("program").to_str().unwrap().into()
}

fn example(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/interpreter").join(name)
}

fn check_demo_calls(report: &Value) {
    assert_eq!(report["complete"], true, "{}", report["problems"]);
    assert_eq!(callers(report, "fib"), [("fib", 21_890), ("main", 1)]);
    assert_eq!(calls(report, "churn"), 101);
    let leak = method(report, "leak");
    assert_eq!((&leak["image"], &leak["line"]), (&json!("demo.stack"), &json!(4)));
}

#[test]
fn the_example_interpreter_works_as_c_and_as_cpp() {
    for (compiler, language) in [("gcc", &["-std=c99"][..]), ("clang++", &["-std=c++11", "-xc++"])] {
        let scratch = Scratch::new();
        let interpreter = link(&scratch, compiler, language, &example("interpreter.c"));
        let script = example("demo.stack");
        assert_eq!(run(scratch.command(&interpreter).arg(&script).arg("calls,alloc")).ok().stdout, "6765\n");
        let report = scratch.report("trace.rtrace");
        check_demo_calls(&report);
        let heap = &report["allocations"];
        assert_eq!((&heap["count"], &heap["bytes"]), (&json!(101), &json!(808)));
        assert_eq!(heap["types"][0]["name"], "Box");
        let sites = heap["sites"].as_array().unwrap().iter();
        let leaks: Vec<_> = sites.filter(|site| site["live_count"] != 0).map(|site| &site["stack"]).collect();
        assert_eq!(leaks, [&json!(["leak", "main"])]);

        // Under `record`, with and without a start and stop of its own.
        let script = script.to_str().unwrap();
        check_demo_calls(&record(&scratch, &[], &[&interpreter, script]).1);
        check_demo_calls(&record(&scratch, &[], &[&interpreter, script, "calls"]).1);
    }
}

fn run_mode(mode: &str) -> Scratch {
    let scratch = Scratch::new();
    let program = link(&scratch, "gcc", &[], &program("native/api.c"));
    run(scratch.command(program).arg(mode)).ok();
    scratch
}

#[test]
fn misuse_returns_errors_and_leaves_the_trace_sound() {
    let report = run_mode("errors").report("trace.rtrace");
    assert_eq!(report["complete"], true, "{}", report["problems"]);
    assert_eq!(names(&report).len(), 4);
    assert_eq!((calls(&report, "gone \u{fffd}"), calls(&report, "Type.first")), (3, 1));
    assert_eq!(callers(&report, "second"), [("Type.first", 1)]);
    assert_eq!((calls(&report, "later"), callers(&report, "later")), (1, vec![]));
}

#[test]
fn masks_and_filters_take_effect_at_once() {
    let report = run_mode("masks").report("trace.rtrace");
    assert_eq!((calls(&report, "Type.first"), calls(&report, "second")), (10_101, 5));
    assert_eq!(report["allocations"]["bytes"], 11);
    assert_eq!(report["allocations"]["sites"][0]["stack"], json!(["second"]));
}

#[test]
fn handles_serve_a_second_recording_and_its_snapshot() {
    let scratch = run_mode("again");
    for (file, count) in [("one.rtrace", 1), ("snapshot.rtrace", 100), ("two.rtrace", 1100)] {
        assert_eq!(calls(&scratch.report(file), "Type.first"), count, "{file}");
    }
}

#[test]
fn threads_define_and_call_at_once() {
    let report = run_mode("threads").report("trace.rtrace");
    assert_eq!(["a", "b", "c", "d"].map(|name| calls(&report, name)), [10_000; 4]);
}

#[test]
fn a_child_can_define_whatever_other_threads_were_doing_at_the_fork() {
    run_mode("forks");
}

#[test]
fn the_end_of_recording_malloc_is_said() {
    let scratch = Scratch::new();
    let interpreter = link(&scratch, "gcc", &[], &example("interpreter.c"));
    let script = example("demo.stack");
    for (option, is_said) in [("--alloc", true), ("--calls", false)] {
        let notes =
            record(&scratch, &[option], &[&interpreter, script.to_str().unwrap()]).1["notes"].to_string();
        assert_eq!(notes.contains("`malloc`"), is_said, "{notes}");
    }
}

#[test]
fn sampled_allocations_give_an_estimate() {
    let report = run_mode("sampled").report("trace.rtrace");
    // About 9,500 samples, so a tenth is ten standard deviations.
    let bytes = report["allocations"]["bytes"].as_u64().unwrap();
    assert!((90_000_000..110_000_000).contains(&bytes), "{bytes}");
    assert_eq!(report["allocations"]["live_bytes"], 0);
}
