//! The module neither changes what a program does, nor loses data without a word.

use std::net::TcpListener;
use std::sync::LazyLock;

use super::mprof::Mprof;
use super::{ENDING, EVENTS, profile, report_on, shared_program};
use crate::support::{Outcome, Scratch, run};

static HARM: LazyLock<String> = LazyLock::new(|| shared_program("mono/Harm.cs", "Harm.exe", &["-warn:0"]));

#[test]
fn weak_references_survive_watched_strings_and_an_unload() {
    let printed = profile(&Scratch::new(), "iomap,strings,output=paths", &[&HARM, "weak"]).ok().stdout;
    assert_eq!(printed, "0\n");
}

#[test]
fn threads_that_exit_at_once_wait_for_the_outputs() {
    let scratch = Scratch::new();
    // The command keeps the first thread busy for long enough that the others would overtake it.
    let slow = "--profile=ringtrace:coverage,output=\"|sleep 0.5; cat >coverage.xml\"";
    profile(&scratch, "default,time,file=report", &[slow, &HARM, "stampede"]);
    for (file, text) in [("report", "Methods  "), ("coverage.xml", "</coverage>")] {
        assert!(std::fs::read_to_string(scratch.path(file)).unwrap().contains(text), "{file}");
    }
}

/// Runs a parent and its child, which must succeed, and gives the child's pid too.
#[track_caller]
fn run_family(scratch: &Scratch, options: &str) -> (Outcome, String) {
    let inherited = format!("--profile=ringtrace:{options}");
    let outcome = run(scratch.mono().env("MONO_ENV_OPTIONS", inherited).args([&HARM, "parent"])).ok();
    let child =
        outcome.stdout.strip_suffix(" 0\n").unwrap_or_else(|| panic!("{}", outcome.stderr)).to_owned();
    (outcome, child)
}

#[test]
fn a_child_leaves_its_parents_output_alone() {
    let scratch = Scratch::new();
    let (outcome, child) = run_family(&scratch, "log,nodefaults,calls");
    let childs = format!("output.{child}.mlpd");
    outcome.says(&childs);
    for (file, expected) in [("output.mlpd", [1, 0]), (&childs, [0, 1])] {
        let report = Mprof::read_flawless(&scratch, file);
        assert_eq!(["Harm:InParent ()", "Harm:InChild ()"].map(|name| report.calls(name)), expected);
    }
}

#[test]
fn a_child_leaves_a_profile_alone_that_its_parent_has_finished() {
    let scratch = Scratch::new();
    let (outcome, child) = run_family(&scratch, "aot,write-at-method=Harm:Parent");
    let childs = format!("output.{child}.aotprofile");
    outcome.says("at `Harm:Parent`").says(&childs);
    assert!(scratch.path(&childs).exists());
}

#[test]
fn a_child_runs_although_its_inherited_port_is_taken() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    for mode in ["log", "aot", "heapshot=exit"] {
        run_family(&Scratch::new(), &format!("{mode},port={port}")).0.says("this process takes no commands");
    }
}

#[test]
fn a_snapshot_that_an_unhandled_exception_prevents_is_missed_aloud() {
    let scratch = Scratch::new();
    profile(&scratch, "heapshot=exit", &[&ENDING, "mainthrow"]).exits(1).says("heap snapshot is missing");
    let report = scratch.report("trace.rtrace");
    assert!(report["problems"].to_string().contains("heap snapshot is missing"), "{}", report["problems"]);
}

#[test]
fn an_array_of_over_4_gib_has_its_whole_size() {
    let report = report_on(&Scratch::new(), "alloc-sample=1M", &[&HARM, "huge"]);
    let mut types = report["allocations"]["types"].as_array().unwrap().iter();
    let array = types.find(|entry| entry["name"] == "Harm.Wide[]").unwrap();
    // An array has a header of four words.
    assert_eq!(array["bytes"], (1u64 << 32) + 16 + 32);
}

#[test]
fn a_method_is_compiled_once_in_each_domain() {
    let report = report_on(&Scratch::new(), "heapshot=exit", &[&HARM, "reload"]);
    let mut compiled = report["jit"]["methods"].as_array().unwrap().iter();
    assert_eq!(compiled.find(|method| method["name"] == "Visitor:Work ()").unwrap()["count"], 20);
}

/// `__tls_get_addr` may call `malloc`, which the signal may have interrupted.
#[test]
fn the_sampling_handler_does_not_ask_the_loader_for_its_state() {
    let scratch = Scratch::new();
    let watcher = scratch.native("cc", "mono/tls_watch.c", &["-shared", "-fPIC"]);
    let arguments = ["--profile=ringtrace:sample=500", &EVENTS, "busy"];
    assert_eq!(run(scratch.mono().env("LD_PRELOAD", watcher).args(arguments)).ok().stdout, "seen\n");
    assert!(scratch.report("trace.rtrace")["samples"]["count"].as_u64().unwrap() > 0);
}

#[test]
fn a_short_program_ends_though_monos_sampling_thread_is_slow_to_start() {
    // On one processor, about one run in six would end before that thread had run.
    // SAFETY: a set is plain bits, and the call concerns only this thread and its children.
    unsafe {
        let mut only: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut only);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&only), &only), 0);
    }
    let scratch = Scratch::new();
    (0..30).for_each(|_| drop(profile(&scratch, "log,nodefaults", &[&HARM, "child"]).ok()));
}
