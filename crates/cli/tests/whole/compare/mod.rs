//! `ringtrace diff`, `ringtrace bench` and `cargo ringtrace`.

mod adaptive;
mod bench;
mod chance;
mod languages;
mod outputs;
mod refusals;
mod revisions;

use std::fs;

use serde_json::Value;

use crate::support::{Outcome, Scratch};

/// Builds a C program with the hooks, as `./NAME`.
fn build(scratch: &Scratch, name: &str, source: &str, flags: &[&str]) {
    let built = scratch.native("gcc", source, &[&["-finstrument-functions"], flags].concat());
    fs::rename(built, scratch.path(name)).unwrap();
}

/// Records a command as `NAME.rtrace`.
fn record(scratch: &Scratch, name: &str, options: &str, command: &[&str]) -> Outcome {
    let file = format!("{name}.rtrace");
    scratch.ringtrace([&["record", "-o", &file, "--options", options, "--"], command].concat())
}

/// A folder with `base.rtrace` and `new.rtrace`, of builds with 100,000 and 105,000 calls of `step`.
fn regress(options: &str) -> Scratch {
    let scratch = Scratch::new();
    build(&scratch, "base", "cases/regress.c", &["-DN=1000"]);
    build(&scratch, "new", "cases/regress.c", &["-DN=1050", "-no-pie"]);
    record(&scratch, "base", options, &["./base"]).ok();
    record(&scratch, "new", options, &["./new"]).ok();
    scratch
}

/// Runs `ringtrace` with arguments that hold no spaces.
fn ringtrace(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch.ringtrace(arguments.split(' '))
}

/// The name, metric, base and new value of the first finding of a regression.
#[track_caller]
fn cause(result: &Value) -> (&str, &str, u64, u64) {
    assert_eq!(result["verdict"], "regressed");
    let first = &result["findings"][0];
    let (text, number) = (|key| first[key].as_str().unwrap(), |key| first[key].as_u64().unwrap());
    (text("name"), text("metric"), number("base"), number("new"))
}
