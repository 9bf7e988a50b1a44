//! Calls, and what comes with every trace.

use std::fs;

use super::mprof::Mprof;
use super::{ENDING, EVENTS, GUESTS, profile, report_on, whole_report};
use crate::support::{Running, Scratch, callers, calls, method, program, run};

#[test]
fn deep_recursion_is_counted_with_and_without_times() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("cases/deep.cs", &[]);
    for options in ["", "counts"] {
        let report = report_on(&scratch, options, &[&exe]);
        assert_eq!(callers(&report, "P:Down (int)"), [("P:Down (int)", 500), ("P:Main ()", 1)]);
        assert_eq!(calls(&report, "P:Leaf ()"), 1000);
        assert_eq!(method(&report, "P:Leaf ()")["image"], "deep");
    }
}

#[test]
fn mutual_recursion_is_timed_once() {
    let scratch = Scratch::new();
    let report = report_on(&scratch, "calls", &[&scratch.csharp("cases/mutual.cs", &[])]);
    let total = |name| method(&report, name)["total_ns"].as_u64().unwrap();
    for (name, count) in [("P:Ping (int)", 21), ("P:Pong (int)", 20)] {
        assert_eq!(calls(&report, name), count);
        assert!((195_000_000..=total("P:Main ()")).contains(&total(name)));
    }
}

#[test]
fn exceptions_from_precompiled_code_leave_the_stack_right() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("cases/exc_corlib.cs", &[]);
    for flag in ["-O=aot", "-O=-aot"] {
        let report = report_on(&scratch, "calls", &[flag, &exe]);
        assert_eq!(callers(&report, "P:Try ()"), [("P:Main ()", 200)]);
        assert_eq!(callers(&report, "P:After ()"), [("P:Main ()", 1000)]);
        let thrown = &report["exceptions"][0];
        assert_eq!((&thrown["type"], &thrown["count"]), (&"System.FormatException".into(), &200.into()));
        let text = scratch.ringtrace(["report", "trace.rtrace"]).ok();
        assert_eq!((text.stdout + &text.stderr).contains("ran as precompiled code"), flag == "-O=aot");
    }
}

#[test]
fn every_ending_keeps_the_calls() {
    let scratch = Scratch::new();
    for (how, status) in [("exit", 3), ("throw", 1), ("mainthrow", 1)] {
        let plain = run(scratch.mono().args([&ENDING, how]));
        assert!(plain.status == status || how == "throw", "{plain:?}");
        profile(&scratch, "calls", &[&ENDING, how]).exits(plain.status);
        assert_eq!(calls(&whole_report(&scratch, "trace.rtrace"), "P:Work ()"), 1000, "{how}");
    }
}

#[test]
fn record_follows_a_child_process() {
    let scratch = Scratch::new();
    scratch.ringtrace(["record", "--", "mono", &scratch.csharp("cases/spawn.cs", &[])]).ok();
    let report = whole_report(&scratch, "trace.rtrace");
    assert_eq!((calls(&report, "P:InParent ()"), calls(&report, "P:InChild ()")), (50_000, 70_000));
}

#[test]
fn a_tail_call_takes_the_place_of_its_caller() {
    let report = report_on(&Scratch::new(), "calls", &[&EVENTS, "tail"]);
    assert_eq!(callers(&report, "Events:Land ()"), [("Events:TailCalls ()", 50)]);
    assert_eq!(callers(&report, "Events:Work ()"), [("Events:TailCalls ()", 50)]);
}

#[test]
fn thousands_of_threads_keep_their_names() {
    let report = report_on(&Scratch::new(), "calls", &[&EVENTS, "threads"]);
    assert_eq!(calls(&report, "Events:Work ()"), 2000);
    let names = report["threads"].as_array().unwrap().iter().map(|thread| thread["name"].as_str().unwrap());
    let mut numbers: Vec<u32> = names.filter_map(|name| name.strip_prefix("wörker ")?.parse().ok()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..2000));
}

#[test]
fn unloaded_assemblies_keep_their_own_names() {
    let report = report_on(&Scratch::new(), "calls,alloc", &[&EVENTS, "domains", &GUESTS[0], &GUESTS[1]]);
    for (guest, count) in [("First", 22), ("Second", 11)] {
        let visit =
            format!("{guest}.Guest:Visit (System.Collections.Generic.Dictionary`2<{guest}.Token, object>)");
        assert_eq!(calls(&report, &visit), count);
        assert_eq!(super::allocated(&report, &format!("{guest}.Guest")), count);
        let instance = format!(
            "System.Collections.Generic.Dictionary`2<{guest}.Token, object>:set_Item ({guest}.Token,object)"
        );
        assert_eq!(callers(&report, &instance), [(visit.as_str(), count)]);
    }
}

#[test]
fn filters_pick_methods_and_say_when_they_match_nothing() {
    let scratch = Scratch::new();
    let report = report_on(&scratch, "include=Events:*,exclude=*:Fail", &[&EVENTS, "exceptions"]);
    let called = report["methods"].as_array().unwrap().iter().map(|method| method["name"].as_str().unwrap());
    let mut called: Vec<_> = called.collect();
    called.sort_unstable();
    assert_eq!(called, ["Events:Exceptions ()", "Events:Main (string[])", "Events:Work ()"]);
    profile(&scratch, "include=Evnets:*", &[&EVENTS, "names"]).says("Evnets:*");
}

#[test]
fn repeated_inits_make_one_recording() {
    let scratch = Scratch::new();
    let report = report_on(&scratch, "counts", &["--profile=ringtrace:alloc", &EVENTS, "names"]);
    assert_eq!((calls(&report, "Größe:Mäßig_日本 ()"), super::allocated(&report, "Größe")), (7, 7));

    scratch
        .ringtrace(["record", "--", "mono", "--profile=ringtrace:log,nodefaults,calls", &EVENTS, "names"])
        .ok();
    assert_eq!(calls(&whole_report(&scratch, "trace.rtrace"), "Größe:Mäßig_日本 ()"), 7);
    assert_eq!(Mprof::read_flawless(&scratch, "output.mlpd").calls("Größe:Mäßig_日本 ()"), 7);
}

#[test]
fn the_module_stays_out_of_aot_compilation() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("cases/deep.cs", &[]);
    profile(&scratch, "log,calls", &["--aot", &exe]).ok().says("does not run during AOT compilation");
    profile(&scratch, "calls", &["--aot", &exe]).ok();
    assert!(!scratch.path("trace.rtrace").exists() && !scratch.path("output.mlpd").exists());
    // Had the profiler's calls been compiled in, Leaf would be counted.
    let report = report_on(&scratch, "calls", &[&exe]);
    assert!(report["methods"].as_array().unwrap().iter().all(|method| method["name"] != "P:Leaf ()"));
}

#[test]
fn mistakes_are_named_before_the_program_starts() {
    let scratch = Scratch::new();
    for (options, complaint) in [
        ("cals", "unknown option `cals`; the nearest is `calls`"),
        ("lgo,calls", "the nearest is `log`"),
        ("calls,ring-size=big", "ring-size"),
        ("output=missing/t.rtrace", "missing/t.rtrace"),
        ("log,gcaloc", "the nearest is `gcalloc`"),
        ("log,calls,nodefaults", "must come first"),
        ("log,calldepth=x", "option `calldepth`: `x`"),
        ("log,heapshot=0gc", "option `heapshot`: `0gc`"),
        ("log,zip=1", "takes no value"),
        ("log,callspec=M:", "option `callspec`"),
        ("log,output=missing/o.mlpd", "`missing/o.mlpd`: No such file"),
        ("log,output=#77", "`#77`: Bad file descriptor"),
        ("log,zip,output=t.rtrace", "are for MLPD"),
    ] {
        let outcome = profile(&scratch, options, &[&EVENTS, "idle"]).exits(2).says(complaint);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn samples_follow_processor_time_into_every_kind_of_code() {
    let report = report_on(&Scratch::new(), "sample=500", &[&EVENTS, "busy"]);
    let methods = report["samples"]["methods"].as_array().unwrap();
    let hits = |part: &str| {
        let named = methods.iter().filter(|method| method["name"].as_str().unwrap().contains(part));
        named.map(|method| method["total"].as_u64().unwrap()).max().unwrap_or(0)
    };
    for part in ["Events:Spin ()", "System.Array:Sort", "Events:Clear (byte[])"] {
        assert!(hits(part) >= 5, "{part}: {methods:?}");
    }
    assert!(methods.iter().any(|method| method["image"] == "libc.so.6"));
    // The main thread sleeps through all three.
    assert!(hits("Thread:Join") < hits("Events:Spin ()"), "{methods:?}");
}

#[test]
fn the_compiler_gets_the_counts_of_the_stock_profiler() {
    let scratch = Scratch::new();
    let input = run(scratch.command("sh").arg(program("workloads/compile-input.sh")).arg("1")).ok().stdout;
    fs::write(scratch.path("Input.cs"), input).unwrap();
    let compile = ["-O=-aot", "/usr/lib/mono/4.5/mcs.exe", "-t:library", "Input.cs"];
    let options = "--profile=log:nodefaults,calls,calldepth=10000,callspec=mcs";
    let stock = Running::start(scratch.mono().arg(options).args(compile).arg("-out:Stock.dll"));
    scratch.ringtrace([&["record", "--", "mono"], &compile[..], &["-out:Trace.dll"]].concat()).ok();
    stock.wait().ok();

    // Hash codes of objects differ from run to run, and with them the comparisons in tables.
    let is_steady = |name: &str| name.starts_with("Mono.CSharp.") && !name.contains("Equal");
    let expected = Mprof::read(&scratch, "output.mlpd", &["--reports=call"]).calls_where(is_steady);
    let mut found = std::collections::BTreeMap::<String, u64>::new();
    for method in whole_report(&scratch, "trace.rtrace")["methods"].as_array().unwrap() {
        if let Some(name) = method["name"].as_str().filter(|name| is_steady(name)) {
            *found.entry(name.to_owned()).or_default() += method["calls"].as_u64().unwrap();
        }
    }
    assert!(expected.len() > 1500);
    let differences: Vec<_> =
        expected.iter().filter(|(name, count)| found.get(*name) != Some(count)).collect();
    assert_eq!((differences, found.len()), (vec![], expected.len()));
}
