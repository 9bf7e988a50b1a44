//! `waits` in C and C++.

use serde_json::Value;

use super::{MS, cause, items, named, number, waited};
use crate::support::{RINGTRACE, Scratch, lib_dir, method, run};

fn requests(report: &Value) -> Vec<&Value> {
    let mut slow = named(&report["slowest_calls"], "handle");
    slow.truncate(3);
    slow.sort_by_key(|call| number(&call["start_ns"]));
    slow
}

fn causes(report: &Value) -> Vec<Option<(&str, &str)>> {
    requests(report).into_iter().map(cause).collect()
}

const CAUSES: [Option<(&str, &str)>; 3] = [Some(("lock", "pthread_mutex_lock")), Some(("io", "read")), None];

fn report(scratch: &Scratch, flags: &[&str]) -> Value {
    scratch.ringtrace([&["report", "--json", "--slowest=100", "trace.rtrace"], flags].concat()).ok().json()
}

fn waits_program(scratch: &Scratch) -> String {
    scratch.native("gcc", "latency/waits.c", &["-O1", "-finstrument-functions", "-pthread"])
}

#[test]
fn three_slow_requests_have_three_causes() {
    let scratch = Scratch::new();
    // Slots that are bound at the first call, at the start, and without a stub.
    let builds = [
        ("g++", "-finstrument-functions", "--calls"),
        ("clang++", "-Wl,-z,now", "--patch"),
        ("g++", "-fno-plt", "--options=patch,adaptive"),
    ];
    for (compiler, flag, mode) in builds {
        let program = scratch.native(compiler, "latency/slowreq.cpp", &["-O2", "-g", "-pthread", flag]);
        scratch.ringtrace(["record", "--waits", mode, "--", &program]).ok();
        let whole = report(&scratch, &[]);
        assert_eq!((causes(&whole), &whole["complete"]), (CAUSES.into(), &true.into()), "{flag}");
        let lock = items(&requests(&whole)[0]["waits"]).find(|wait| wait["kind"] == "lock").unwrap();
        assert_eq!([&lock["stack"][0], &lock["woken_by"]["call"]], ["handle", "compact"], "{lock}");
        assert_ne!(lock["woken_by"]["thread"], requests(&whole)[0]["thread"]);
        let contended = items(&whole["locks"]).find(|lock| lock["stack"][0] == "handle").unwrap();
        assert_eq!([&contended["type"], &contended["wait_ns"]], [&lock["name"], &lock["total_ns"]]);
        assert!(number(&method(&whole, "compact")["running_ns"]) < 100 * MS);
        // Selectors keep each wait in its call.
        assert_eq!(causes(&report(&scratch, &["--min-duration=20ms"])), CAUSES);
        assert_eq!(causes(&report(&scratch, &["--include=handle"])), CAUSES);
    }
}

#[test]
fn waits_reach_the_text_and_every_export() {
    let scratch = Scratch::new();
    let program = scratch.native("g++", "latency/slowreq.cpp", &["-O2", "-pthread"]);
    scratch.ringtrace(["record", "--waits", "--patch", "--min-duration=1ms", "--", &program]).ok();
    assert_eq!(causes(&report(&scratch, &[])), CAUSES);
    let text = scratch.ringtrace(["report", "--slowest=20", "trace.rtrace"]).ok().stdout;
    for words in ["by running time", "waiting for a lock (pthread_mutex_lock) for", " in compact\n"] {
        assert!(text.contains(words), "no `{words}` in {text}");
    }
    let export =
        |flags: &[&str]| scratch.ringtrace([&["export", "trace.rtrace", "-o-"], flags].concat()).ok();
    let folded = export(&["--format=folded", "--weight=waiting"]).stdout;
    let line = folded.lines().find_map(|line| line.split_once("main;handle;[io];read "));
    assert!(line.is_some_and(|(_, weight)| weight.parse::<u64>().unwrap() > 100 * MS), "{folded}");

    let chrome = export(&["--format=chrome"]).json();
    let (mut open, mut around_read) = (Vec::new(), None);
    let events = || items(&chrome["traceEvents"]).filter(|event| event["pid"] == event["tid"]);
    for event in events() {
        if event["name"] == "[io: read]" {
            around_read = open.last().copied();
        }
        match event["ph"].as_str() {
            Some("B") => open.push(&event["name"]),
            Some("E") => drop(open.pop().unwrap()),
            _ => {}
        }
    }
    assert_eq!((around_read, open.len()), (Some(&"handle".into()), 0));
    for format in ["speedscope", "html", "perfetto"] {
        assert!(export(&["--format", format]).stdout.contains("[lock"), "{format}");
    }
}

#[test]
fn running_time_is_what_the_thread_s_own_clock_says() {
    let scratch = Scratch::new();
    let program = waits_program(&scratch);
    let mut alone = scratch.command(&program);
    alone.arg("share").env("LD_PRELOAD", lib_dir().join("libringtrace.so")).env("RINGTRACE", "waits");
    for command in
        [scratch.command(RINGTRACE).args(["record", "--waits", "--", &program, "share"]), &mut alone]
    {
        std::fs::remove_file(scratch.path("trace.rtrace")).ok();
        let used: u64 = run(command).ok().stdout.trim().parse().unwrap();
        let report = report(&scratch, &[]);
        let work = named(&report["slowest_calls"], "work")[0];
        // A virtual machine's host takes time that the kernel cannot see, and the clock leaves out.
        assert!((used / 100 * 95..used / 2 * 3).contains(&number(&work["running_ns"])), "{used}: {work}");
        assert!(waited(work, "sleep") > 90 * MS && waited(work, "runnable") > used / 4, "{work}");
    }
}

#[test]
fn a_wait_inside_the_c_library_is_named_and_a_child_has_its_own() {
    let scratch = Scratch::new();
    let program = waits_program(&scratch);
    for (how, call, expected) in [
        ("stdio", "read_a_line", ("io", "read")),
        ("fork", "nap", ("sleep", "usleep")),
        ("fork", "reap", ("other", "waitpid")),
    ] {
        scratch.ringtrace(["record", "--waits", "--", &program, how]).ok();
        assert_eq!(cause(named(&report(&scratch, &[])["slowest_calls"], call)[0]), Some(expected));
    }
}

#[test]
fn wrapped_functions_behave_as_before() {
    let scratch = Scratch::new();
    let outcome = scratch.ringtrace(["record", "--waits", "--", &waits_program(&scratch), "manners"]).ok();
    assert_eq!(outcome.stdout, "strict");
    assert!(!named(&report(&scratch, &[])["waits"], "usleep").is_empty());
}

#[test]
fn without_switch_records_blocking_functions_still_tell() {
    let scratch = Scratch::new();
    let program = scratch.native("g++", "latency/slowreq.cpp", &["-O2", "-pthread"]);
    run(scratch
        .command(waits_program(&scratch))
        .args([RINGTRACE, "record", "--waits", "--patch", "--", &program]))
    .ok();
    let report = report(&scratch, &[]);
    assert_eq!(causes(&report), CAUSES);
    assert!(
        report["notes"].to_string().contains("no switch records (Operation not permitted"),
        "{}",
        report["notes"]
    );
}

#[test]
fn without_switch_records_an_earlier_sleep_is_not_charged_to_the_next_function() {
    let scratch = Scratch::new();
    let program = waits_program(&scratch);
    run(scratch.command(&program).args([RINGTRACE, "record", "--waits", "--", &program, "noise"])).ok();
    let report = report(&scratch, &[]);
    assert!(number(&named(&report["slowest_calls"], "shuffle")[0]["running_ns"]) > 5 * MS);
}

#[test]
fn lost_switch_records_are_counted() {
    let scratch = Scratch::new();
    let program = waits_program(&scratch);
    let flags = ["record", "--waits", "--on-full=drop", "--", &program, "flood"];
    let said = scratch.ringtrace(flags).ok().says("switch records were lost").stderr;
    let lost = said.split(" switch records").next().unwrap().rsplit(' ').next().unwrap();
    // Each round trip is four records, and a buffer holds 21,845.
    assert!(lost.parse::<u64>().unwrap() > 300_000, "{said}");
    assert_eq!(report(&scratch, &[])["complete"], false);
}
