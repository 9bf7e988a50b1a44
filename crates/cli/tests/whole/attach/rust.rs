//! The Rust program is this test binary, which has the crate and runs `serve`.

use std::io::BufRead;

use super::{Service, finish, samples_in};
use crate::support::{Scratch, calls};

const HANDLE: &str = "whole::attach::rust::handle";

#[ringtrace::trace]
fn handle() {
    std::hint::black_box(vec![0u8; 64]);
}

fn start(scratch: &Scratch, test: &str, variable: Option<&str>) -> Service {
    let mut command = scratch.command(std::env::current_exe().unwrap());
    command.args(["--exact", &format!("attach::rust::{test}"), "--nocapture"]).env("SERVE", "1");
    Service::start(command.envs(variable.map(|options| ("RINGTRACE", options))))
}

/// In the child: serves, and exits.
fn serve_if_asked() {
    if std::env::var_os("SERVE").is_none() {
        return;
    }
    let mut session = ringtrace::Session::from_env_if_set().unwrap();
    println!("ready");
    for line in std::io::stdin().lock().lines().map(Result::unwrap) {
        match line.as_str() {
            "start" => session = Some(ringtrace::Session::builder().output("own.rtrace").start().unwrap()),
            "finish" => _ = session.take().unwrap().finish().unwrap(),
            number => (0..number.parse().unwrap()).for_each(|_| handle()),
        }
        println!("done");
    }
    drop(session);
    println!("ok");
    std::process::exit(0);
}

#[test]
fn spans_are_recorded_between_the_programs_own_sessions() {
    serve_if_asked();
    let scratch = Scratch::new();
    let mut service = start(&scratch, "spans_are_recorded_between_the_programs_own_sessions", None);
    // The first has a site that has never run, and the second one that was switched off.
    for flags in [&[][..], &["--calls"], &["--adaptive"]] {
        let report = service.record(&scratch, flags, &["300000"]);
        assert_eq!((calls(&report, HANDLE), &report["complete"]), (300_000, &true.into()), "{flags:?}");
        assert_eq!(samples_in(&report, HANDLE) > 0, flags != ["--calls"]);
        service.ask("77");
    }
    assert!(!service.has_library());
    ["start", "5"].into_iter().for_each(|command| drop(service.ask(command)));
    scratch.ringtrace(["record", "--calls", "--pid", &service.pid()]).exits(2).says("a recording of its own");
    service.ask("finish");
    assert_eq!(calls(&scratch.report("own.rtrace"), HANDLE), 5);

    let record = service.attach(&scratch, &["--calls", "--alloc"]);
    ["20", "start", "6", "finish"].into_iter().for_each(|command| drop(service.ask(command)));
    let report = finish(&scratch, record);
    assert_eq!((calls(&report, HANDLE), calls(&scratch.report("own.rtrace"), HANDLE)), (20, 6));
    assert!(
        super::has_note(&report, "problems", "a recording of its own")
            && report["allocations"]["count"].as_u64() >= Some(26)
    );
    service.ends_well();
}

#[test]
fn a_shipped_service_records_only_when_it_is_asked() {
    serve_if_asked();
    let scratch = Scratch::new();
    for (variable, is_asked) in [(None, false), (Some(""), false), (Some("counts"), true)] {
        let mut service = start(&scratch, "a_shipped_service_records_only_when_it_is_asked", variable);
        service.ask("3");
        service.ends_well();
        assert_eq!(scratch.path("trace.rtrace").exists(), is_asked);
    }
    assert_eq!(calls(&scratch.report("trace.rtrace"), HANDLE), 3);
}
