//! A Mono that lacks a function loses only the feature that needs it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::mprof::Mprof;
use super::{EVENTS, allocated};
use crate::support::{Scratch, calls, lib_dir, run};

/// Runs a copy of Mono that exports `functions` under other names.
fn mono_without(scratch: &Scratch, functions: &[&str]) -> Command {
    let mut bytes = fs::read("/usr/bin/mono-sgen").unwrap();
    for function in functions {
        let name = format!("\0{function}\0");
        let at = bytes.windows(name.len()).position(|window| window == name.as_bytes()).unwrap();
        bytes[at + 1] = b'_';
    }
    // A child of another test could inherit a descriptor that is open for writing, and the file would be busy.
    fs::write(scratch.path("edited"), bytes).unwrap();
    run(scratch.command("cp").args(["edited", "mono"])).ok();
    fs::set_permissions(scratch.path("mono"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut mono = scratch.command(scratch.path("mono"));
    mono.env("LD_LIBRARY_PATH", lib_dir());
    mono
}

/// One function of each feature that calls do not need, and the feature's name in the complaint.
const FUNCTIONS: [(&str, &str); 6] = [
    ("mono_gc_walk_heap", "Heap snapshots and the survivors of collections"),
    ("mono_profiler_enable_allocations", "Allocations"),
    ("mono_profiler_call_context_get_this", "Arguments"),
    ("mono_stack_walk_async_safe", "Samples"),
    ("mono_context_get_id", "Remoting contexts"),
    ("mono_jit_info_table_find", "Compilations"),
];

#[test]
fn what_is_not_asked_for_is_not_missed() {
    let scratch = Scratch::new();
    let unused = [
        "mono_perfcounter_foreach",
        "mono_counters_foreach",
        "mono_stack_walk_async_safe",
        "mono_thread_info_set_flags",
    ];
    let outcome =
        run(mono_without(&scratch, &unused).args(["--profile=ringtrace:calls,alloc", &EVENTS, "names"])).ok();
    assert_eq!(outcome.stderr, "");
    let report = super::whole_report(&scratch, "trace.rtrace");
    assert_eq!((calls(&report, "Größe:Mäßig_日本 ()"), allocated(&report, "Größe")), (7, 7));
}

#[test]
fn what_is_asked_for_is_named_with_its_function_and_the_rest_is_recorded() {
    let scratch = Scratch::new();
    let options = "--profile=ringtrace:calls,alloc,sample,heapshot,args=*";
    let outcome =
        run(mono_without(&scratch, &FUNCTIONS.map(|row| row.0)).args([options, &EVENTS, "names"])).ok();
    let report = scratch.report("trace.rtrace");
    for (function, feature) in FUNCTIONS {
        let complaint = format!("{feature} are not recorded: this Mono lacks `{function}`");
        assert_eq!(outcome.stderr.matches(&complaint).count(), 1, "{complaint}:\n{}", outcome.stderr);
        assert!(report["problems"].to_string().contains(&complaint), "{}", report["problems"]);
    }
    assert_eq!((calls(&report, "Größe:Mäßig_日本 ()"), &report["complete"]), (7, &false.into()));
}

/// As in .NET 7 and later.
#[test]
fn the_runtimes_counters_do_not_need_performance_counters() {
    let scratch = Scratch::new();
    let mut mono = mono_without(&scratch, &["mono_perfcounter_foreach"]);
    run(mono.args(["--profile=ringtrace:log,counter", &EVENTS, "names"]))
        .ok()
        .says("Performance counters are not recorded: this Mono lacks `mono_perfcounter_foreach`");
    assert!(Mprof::read(&scratch, "output.mlpd", &["--reports=counters"]).0.contains("Compiled methods"));
}
