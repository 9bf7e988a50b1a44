//! The Mono module, against real Mono and its own log profiler.

mod adaptive;
mod allocations;
mod calls;
mod differential;
mod harm;
mod hosts;
mod lacking;
mod log;
mod mprof;
mod runtimes;
mod samples;

use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;

use crate::support::{Outcome, Scratch, program, run};

/// Compiles a program that several tests run, and gives its path.
fn shared_program(source: &str, name: &str, flags: &[&str]) -> String {
    let exe = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).to_str().unwrap().to_owned();
    run(Scratch::new().command("mcs").arg(program(source)).arg(format!("-out:{exe}")).args(flags)).ok();
    exe
}

static EVENTS: LazyLock<String> = LazyLock::new(|| shared_program("mono/Events.cs", "Events.exe", &[]));
static ENDING: LazyLock<String> = LazyLock::new(|| shared_program("cases/ending.cs", "ending.exe", &[]));
static GUESTS: LazyLock<[String; 2]> = LazyLock::new(|| {
    [
        shared_program("mono/Guest.cs", "First.exe", &[]),
        shared_program("mono/Guest.cs", "Second.exe", &["-d:SECOND"]),
    ]
});

/// Runs `mono --profile=ringtrace:OPTIONS ARGS`.
#[track_caller]
fn profile(scratch: &Scratch, options: &str, args: &[&str]) -> Outcome {
    run(scratch.mono().arg(format!("--profile=ringtrace:{options}")).args(args))
}

/// The report on such a run, which must succeed and lose nothing.
#[track_caller]
fn report_on(scratch: &Scratch, options: &str, args: &[&str]) -> Value {
    profile(scratch, options, args).ok();
    whole_report(scratch, "trace.rtrace")
}

#[track_caller]
fn whole_report(scratch: &Scratch, file: &str) -> Value {
    let report = scratch.report(file);
    assert_eq!(report["complete"], true, "{}", report["problems"]);
    report
}

/// How many objects of a type a report says were allocated.
fn allocated(report: &Value, name: &str) -> u64 {
    let types = report["allocations"]["types"].as_array().unwrap();
    types.iter().filter(|entry| entry["name"] == name).map(|entry| entry["count"].as_u64().unwrap()).sum()
}
