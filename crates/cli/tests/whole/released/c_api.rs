//! A C program that was built with the released header runs with today's library.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::kept;
use crate::support::{Scratch, callers, calls, lib_dir, method, run};

fn assert_works_with_header_in(headers: &Path) {
    let (scratch, library) = (Scratch::new(), lib_dir().display());
    let mut compile = scratch.command("cc");
    compile.args(["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-I"]).arg(headers);
    compile.arg(kept("api.c")).args([format!("-L{library}"), format!("-Wl,-rpath,{library}")]);
    run(compile.args(["-lringtrace", "-o", "api"])).ok();
    run(&mut scratch.command(scratch.path("api"))).ok();

    assert_eq!(callers(&scratch.report("snapshot.rtrace"), "step"), [("Vm.run", 3)]);
    let report = scratch.report("api.rtrace");
    assert_eq!((calls(&report, "Vm.run"), callers(&report, "step")), (1, vec![("Vm.run", 5)]));
    let step = method(&report, "step");
    assert_eq!(json!([step["image"], step["file"], step["line"]]), json!(["script", "script.vm", 12]));
    let heap = &report["allocations"];
    assert_eq!(json!([heap["count"], heap["bytes"], heap["live_bytes"]]), json!([2, 64, 40]));
    assert_eq!(
        json!([heap["types"][0]["name"], heap["sites"][0]["stack"]]),
        json!(["Box", ["step", "Vm.run"]])
    );
}

#[test]
fn a_program_built_with_the_released_header_runs() {
    assert_works_with_header_in(&kept(""));
}

#[test]
fn the_same_program_builds_with_todays_header() {
    assert_works_with_header_in(lib_dir());
}

#[test]
fn the_program_uses_every_name_of_the_released_header() {
    let [header, program] = ["ringtrace.h", "api.c"].map(|name| fs::read_to_string(kept(name)).unwrap());
    let words = |text| str::split(text, |letter: char| !letter.is_alphanumeric() && letter != '_');
    let is_private = |word: &str| word == "RINGTRACE_H" || word.ends_with('_') || word.ends_with("_handle");
    let names =
        words(&header).filter(|word| word.to_lowercase().starts_with("ringtrace_") && !is_private(word));
    let (used, unused): (Vec<_>, Vec<_>) = names.partition(|name| words(&program).any(|word| word == *name));
    assert!(used.len() > 20 && unused.is_empty(), "{unused:?}");
}
