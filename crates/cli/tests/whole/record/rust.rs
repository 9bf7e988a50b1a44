//! Rust programs under `record`. The test binary plays the program.

use ringtrace::Session;

use crate::support::{RINGTRACE, Scratch, calls, run};

const ROLE: &str = "RINGTRACE_TEST_ROLE";
const STEP: &str = "whole::record::rust::step";

#[ringtrace::trace]
fn step() {}

fn play(role: &str) {
    (0..100).for_each(|_| step());
    let (builder, starting) = (Session::builder(), ringtrace::span!("starting"));
    let session = match role {
        "bare" => return,
        "from-env" => Session::from_env(),
        _ => builder.output("own.rtrace").start(),
    };
    drop(starting);
    (0..1000).for_each(|_| step());
    if role == "abort" {
        std::process::abort();
    }
    assert_eq!(session.unwrap().finish().unwrap().events() / 2, 1000);
    // Neither the first session's file nor this one's filter outlasts its session.
    Session::builder().options("exclude=*::step").start().unwrap().finish().unwrap();
    (0..10).for_each(|_| step());
}

#[test]
fn spans_reach_the_one_trace_with_or_without_a_session() {
    if let Ok(role) = std::env::var(ROLE) {
        return play(&role);
    }
    let scratch = Scratch::new();
    for (role, status, expected) in
        [("bare", 0, 100), ("from-env", 0, 1110), ("abort", 134, 1100), ("output", 0, 1110)]
    {
        let mut command = scratch.command(RINGTRACE);
        // Through a shell, as through `cargo run`.
        command
            .args(["record", "--", "sh", "-c", "\"$@\"; exit $?", "sh"])
            .arg(std::env::current_exe().unwrap());
        command
            .args(["--exact", "record::rust::spans_reach_the_one_trace_with_or_without_a_session"])
            .env(ROLE, role);
        run(&mut command).exits(status);
        let report = scratch.report("trace.rtrace");
        assert_eq!((calls(&report, STEP), &report["complete"]), (expected, &true.into()), "{role}");
    }
    let own = scratch.report("own.rtrace");
    assert_eq!((calls(&own, STEP), &own["complete"]), (1000, &true.into()));
}
