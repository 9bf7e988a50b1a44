//! Programs that embed Mono, and were not written with a profiler in mind.

use serde_json::Value;

use super::{EVENTS, allocated, whole_report};
use crate::support::{RINGTRACE, Scratch, calls, lib_dir, run};

const LINKED: &[&str] = &["-Wl,--no-as-needed", "-lmonosgen-2.0"];

/// The method is called 7 times, and as many objects of its class are made.
#[track_caller]
fn assert_has_managed_events(report: &Value) {
    assert_eq!((calls(report, "Größe:Mäßig_日本 ()"), allocated(report, "Größe")), (7, 7));
}

#[test]
fn a_host_is_recorded_whether_or_not_it_reads_monos_variable() {
    let scratch = Scratch::new();
    let host = scratch.native("cc", "mono/unaware_host.c", LINKED);
    // With a second option in the variable, Godot asks Mono for a profiler that does not exist.
    for (way, theirs) in [("plain", ""), ("godot", ""), ("godot", "--debug")] {
        let arguments = ["record", "--calls", "--alloc", "--sample", "--", &host, way, &EVENTS, "names"];
        run(scratch.command(RINGTRACE).env("MONO_ENV_OPTIONS", theirs).args(arguments)).ok();
        assert_has_managed_events(&whole_report(&scratch, "trace.rtrace"));
    }
}

#[test]
fn a_host_that_loads_mono_late_keeps_its_native_events_and_is_told_what_to_do() {
    let scratch = Scratch::new();
    let host = scratch.native("cc", "mono/unaware_host.c", &[]);
    let arguments = ["record", "--calls", "--alloc", "--", &host, "plain", &EVENTS, "names"];
    let stderr = scratch.ringtrace(arguments).ok().says("Managed code is not recorded").stderr;
    let report = scratch.report("trace.rtrace");
    let mut sites = report["allocations"]["sites"].as_array().unwrap().iter();
    assert!(sites.any(|site| site["count"] == 1000 && site["bytes"] == 777_000));
    assert_eq!(report["complete"], false);

    let advised = stderr.split_once("LD_PRELOAD=").unwrap().1.split_once(',').unwrap().0;
    run(scratch.command(RINGTRACE).env("LD_PRELOAD", advised).args(arguments)).ok();
    assert_has_managed_events(&whole_report(&scratch, "trace.rtrace"));
}

#[test]
fn a_host_that_never_starts_mono_is_not_blamed() {
    let scratch = Scratch::new();
    let host = scratch.native("cc", "mono/unaware_host.c", LINKED);
    scratch.ringtrace(["record", "--alloc", "--", &host, "idle"]).says("never started Mono");
}

#[test]
fn no_thread_of_the_module_outlives_the_runtime() {
    let scratch = Scratch::new();
    let host = scratch.native("cc", "mono/unaware_host.c", LINKED);
    for options in ["sample", "log,counter,sample-real", "aot,duration=3600", "aot,port=0"] {
        let mut command = scratch.command(&host);
        command
            .env("LD_LIBRARY_PATH", lib_dir())
            .env("MONO_ENV_OPTIONS", format!("--profile=ringtrace:{options}"));
        run(command.args(["leave", &EVENTS, "names"])).ok();
    }
}
