use super::{Service, finish, has_note, samples_in, waited_ms};
use crate::support::{RINGTRACE, Running, Scratch, lib_dir, wait_for};

/// Spins and naps three times, with samples and waits on only for the second.
fn switch_on_and_off(scratch: &Scratch, service: &mut Service, port: &str) {
    let control = |command: &str| scratch.ringtrace(["ctl", port, command]).ok().stdout;
    for state in ["off", "on", "off"] {
        ["sample", "waits"].into_iter().for_each(|events| drop(control(&format!("{state} {events}"))));
        assert_eq!(control("status").ends_with("sample on, waits on\n"), state == "on");
        service.ask("spin 300");
        service.ask("nap 500");
        control("flush");
    }
}

#[track_caller]
fn has_one_of_three(report: &serde_json::Value) {
    let slept = report["waits"].as_array().unwrap().iter().filter(|wait| wait["kind"] == "sleep");
    let slept_ms = slept.map(|wait| wait["total_ns"].as_u64().unwrap()).sum::<u64>() / 1_000_000;
    assert!((200..450).contains(&samples_in(report, "spin")), "{}", samples_in(report, "spin"));
    assert!((480..990).contains(&slept_ms), "{}", report["waits"]);
    assert!(
        has_note(report, "notes", "only a part of the run")
            && has_note(report, "notes", "Waits were switched off")
    );
}

fn port_of(running: &Running) -> String {
    let port = |said: String| Some(said.split_once("127.0.0.1:")?.1.split_once('\n')?.0.to_owned());
    wait_for("the port", || port(running.printed(2)))
}

#[test]
fn samples_and_waits_are_switched_in_a_program_that_record_has_started() {
    let scratch = Scratch::new();
    let program = scratch.native("gcc", "attach/service.c", &["-O1", "-pthread"]);
    for flags in [&["--alloc"][..], &["--sample", "--waits"]] {
        let mut service = Service::start(
            scratch.command(RINGTRACE).args(["record", "-q", "--port=0"]).args(flags).args(["--", &program]),
        );
        let port = port_of(&service.0);
        switch_on_and_off(&scratch, &mut service, &port);
        service.ends_well();
        has_one_of_three(&scratch.report("trace.rtrace"));
    }
}

#[test]
fn they_are_switched_in_one_that_it_has_attached_to() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &[]);
    let record = service.attach(&scratch, &["--port=0"]);
    let port = port_of(&record);
    switch_on_and_off(&scratch, &mut service, &port);
    scratch.ringtrace(["ctl", &port, "on calls"]).exits(2).says("--patch");
    let report = finish(&scratch, record);
    has_one_of_three(&report);
    assert!(waited_ms(&report, "sleep", "nap") >= 480);
}

#[test]
fn they_are_switched_in_one_that_records_by_itself() {
    let scratch = Scratch::new();
    let mut command = scratch.command(scratch.native("gcc", "attach/service.c", &["-O1", "-pthread"]));
    let mut service = Service::start(
        command.env("LD_PRELOAD", lib_dir().join("libringtrace.so")).env("RINGTRACE", "alloc,port=0"),
    );
    let port = port_of(&service.0);
    switch_on_and_off(&scratch, &mut service, &port);
    service.ends_well();
    has_one_of_three(&scratch.report("trace.rtrace"));
}

#[test]
fn calls_are_switched_in_a_patched_process() {
    let scratch = Scratch::new();
    let mut service = Service::of_c(&scratch, &[]);
    for _ in 0..2 {
        let record = service.attach(&scratch, &["--adaptive", "--port=0"]);
        let port = port_of(&record);
        for (command, steps) in [("status", 10_000), ("off calls", 500), ("on calls", 7)] {
            scratch.ringtrace(["ctl", &port, command]).ok();
            service.ask(&format!("steps {steps}"));
        }
        scratch.ringtrace(["ctl", &port, "off sample"]).exits(2).says("adaptive");
        assert_eq!(crate::support::calls(&finish(&scratch, record), "step"), 10_007);
    }
    service.ends_well();
}
