//! Code keeps its name and its line, or a note says why not.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::Value;

use crate::support::{RINGTRACE, Scratch, calls, line_of, program, run};

const SOURCE: &str = "sampling/places.c";

fn build(scratch: &Scratch, flags: &[&str]) -> String {
    let compile = |more: &[&str]| {
        run(scratch.command("cc").arg(program(SOURCE)).args(["-g", "-O1", "-w"]).args(flags).args(more)).ok()
    };
    compile(&["-DPLUGIN", "-shared", "-fPIC", "-o", "plugin.so"]);
    compile(&["-DTWIN", "-c", "-o", "twin.o"]);
    scratch.native("cc", SOURCE, &[&["-g", "-O1", "-w", "twin.o"], flags].concat())
}

#[track_caller]
fn record(scratch: &Scratch, flag: &str, command: &[impl AsRef<OsStr>]) -> Value {
    run(scratch.command(RINGTRACE).args(["record", flag, "--"]).args(command)).ok();
    scratch.report("trace.rtrace")
}

/// The file and one figure of each of the two functions, by file.
fn namesakes(methods: &Value, key: &str) -> Vec<(String, u64)> {
    let both = methods.as_array().unwrap().iter().filter(|method| method["name"] == "namesake");
    let describe = |it: &Value| {
        (it["file"].as_str().unwrap().rsplit('/').next().unwrap().into(), it[key].as_u64().unwrap())
    };
    let mut both: Vec<_> = both.map(describe).collect();
    both.sort();
    both
}

#[test]
fn static_functions_of_one_name_are_told_apart_and_samples_have_lines() {
    let scratch = Scratch::new();
    let program = build(&scratch, &[]);
    let report = record(&scratch, "--patch", &[&program, "namesakes"]);
    assert_eq!(namesakes(&report["methods"], "calls"), [("places.c".into(), 2), ("twin.c".into(), 1)]);

    let samples = &record(&scratch, "--sample", &[&program, "namesakes"])["samples"];
    let both = namesakes(&samples["methods"], "self");
    assert!(both.len() == 2 && both.iter().all(|(_, own)| *own > 0), "{both:?}");
    let hottest = samples["lines"]
        .as_array()
        .unwrap()
        .iter()
        .find(|line| line["file"].as_str().unwrap().ends_with(SOURCE))
        .unwrap();
    assert_eq!(hottest["line"], line_of(SOURCE, "long"));
    assert!(hottest["self"].as_u64().unwrap() > both[0].1 * 8 / 10, "{hottest} {both:?}");
}

#[test]
fn names_survive_odd_ways_to_start_and_to_load() {
    let scratch = Scratch::new();
    let program = build(&scratch, &["-finstrument-functions"]);
    assert_eq!(
        calls(&record(&scratch, "--calls", &["/lib64/ld-linux-x86-64.so.2", &program, "nothing"]), "main"),
        1
    );

    let folder = scratch.path("").join(OsStr::from_bytes(b"caf\xe9"));
    std::fs::create_dir(&folder).unwrap();
    std::fs::copy(&program, folder.join("places")).unwrap();
    assert_eq!(calls(&record(&scratch, "--calls", &[folder.join("places"), "nothing".into()]), "main"), 1);

    std::fs::copy(scratch.path("plugin.so"), scratch.path("spare.so")).unwrap();
    assert_eq!(calls(&record(&scratch, "--calls", &[&program, "memory"]), "in_plugin"), 1);
    std::fs::rename(scratch.path("spare.so"), scratch.path("plugin.so")).unwrap();
    let report = record(&scratch, "--calls", &[&program, "deleted"]);
    assert_ne!(
        report["methods"].to_string().contains("in_plugin"),
        report["notes"].to_string().contains("deleted or changed")
    );
}

#[test]
fn a_perf_map_names_compiled_code() {
    let scratch = Scratch::new();
    let report = record(&scratch, "--sample", &[&build(&scratch, &[]), "compiled"]);
    assert_eq!(report["samples"]["methods"][0]["name"], "JS:*count down");
}

#[test]
fn a_stack_goes_on_past_a_saved_stack_pointer() {
    let scratch = Scratch::new();
    let report = record(&scratch, "--sample", &[scratch.native("cc", "sampling/saved_sp.c", &[])]);
    let total = |name| {
        report["samples"]["methods"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["total"].as_u64()
    };
    assert!(total("main") >= total("spin") && total("spin") > Some(10));
}
