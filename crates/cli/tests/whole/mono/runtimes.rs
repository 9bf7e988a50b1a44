//! Other collectors, suspend policies and engines.

use serde_json::Value;

use super::mprof::Mprof;
use super::{EVENTS, allocated, report_on, whole_report};
use crate::support::{Scratch, calls, lib_dir, run};

/// Runs four threads under constant collection, with the smallest rings and everything on.
fn storm(mono: &str, suspend: &str, heapshot: &str) -> Mprof {
    let scratch = Scratch::new();
    let options =
        format!("--profile=ringtrace:log,legacy,calls,alloc,sample-real=500,ring-size=4K,{heapshot}");
    let mut command = scratch.command(mono);
    command.env("LD_LIBRARY_PATH", lib_dir()).env("MONO_THREADS_SUSPEND", suspend);
    run(command.args([options.as_str(), EVENTS.as_str(), "storm"])).ok();
    let report = Mprof::read_flawless(&scratch, "output.mlpd");
    assert_eq!((report.calls("Events:Work ()"), report.allocated("Item").0), (80_000, 80_000));
    report
}

#[test]
fn tiny_rings_under_hybrid_suspend() {
    assert!(storm("mono-sgen", "hybrid", "heapshot").in_snapshots("Item").len() >= 20);
}

#[test]
fn tiny_rings_under_preemptive_suspend() {
    assert!(storm("mono-sgen", "preemptive", "heapshot").in_snapshots("Item").len() >= 20);
}

#[test]
fn tiny_rings_under_boehm() {
    assert!(storm("mono-boehm", "preemptive", "").number("Gen0 collections:") >= 20);
}

#[test]
fn boehm_records_allocations_and_says_that_it_takes_no_snapshots() {
    let scratch = Scratch::new();
    scratch.ringtrace(["record", "--calls", "--alloc", "--", "mono-boehm", &EVENTS, "names"]).ok();
    let report = whole_report(&scratch, "trace.rtrace");
    assert_eq!((calls(&report, "Größe:Mäßig_日本 ()"), allocated(&report, "Größe")), (7, 7));

    let mut boehm = scratch.command("mono-boehm");
    boehm.env("LD_LIBRARY_PATH", lib_dir()).args(["--profile=ringtrace:heapshot", &EVENTS, "collections"]);
    run(&mut boehm).ok().says("only the SGen collector");
    assert_eq!(scratch.report("trace.rtrace")["complete"], false);
}

#[test]
fn allocations_have_stacks_where_the_execution_mode_is_already_chosen() {
    for (mode, options) in [("--interp", "alloc"), ("--interp", "alloc-sample=1"), ("--hybrid-aot", "alloc")]
    {
        let report = report_on(&Scratch::new(), options, &[mode, &EVENTS, "collections"]);
        let mut sites = report["allocations"]["sites"].as_array().unwrap().iter();
        let is_items =
            |site: &Value| site["stack"][0] == "Events:Collections ()" && site["count"].as_u64() >= Some(601);
        assert!(sites.any(is_items), "{mode} {options}");
    }
}

#[test]
fn a_host_that_embeds_mono_can_load_the_module() {
    let scratch = Scratch::new();
    let host = scratch.native("cc", "mono/host.c", &["-I/usr/include/mono-2.0", "-lmonosgen-2.0"]);
    let arguments = ["ringtrace:calls,alloc", EVENTS.as_str(), "names"];
    run(scratch.command(host).env("LD_LIBRARY_PATH", lib_dir()).args(arguments)).ok();
    let report = whole_report(&scratch, "trace.rtrace");
    assert_eq!((calls(&report, "Größe:Mäßig_日本 ()"), allocated(&report, "Größe")), (7, 7));
}
