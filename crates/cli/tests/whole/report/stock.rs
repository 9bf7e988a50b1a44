//! A file from Mono's own log profiler, against what the program does and what `mprof-report` says.

use serde_json::{Value, json};

use super::assert_has;
use crate::support::{Scratch, calls, run};

/// The number that follows `label` in `text`.
#[track_caller]
fn after(text: &str, label: &str) -> u64 {
    let rest = text.split_once(label).unwrap_or_else(|| panic!("no `{label}` in:\n{text:.3000}")).1;
    rest.trim_start().split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn sum(list: &Value, key: &str) -> u64 {
    items(list).map(|item| item[key].as_u64().unwrap()).sum()
}

#[test]
fn every_section_agrees_with_mprof_report() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("report/runtime.cs", &[]);
    let profile =
        "--profile=log:calls,calldepth=1000,alloc,exception,monitor,gchandle,counter,sample,zip,output=log";
    run(scratch.command("mono").args(["-O=-aot", profile, &exe])).ok();
    let stock = run(scratch.command("mprof-report").arg("log")).ok().stdout;
    let report = scratch.report("log");
    assert_eq!(report["problems"], json!([]));

    let (gc, locks) = (&report["gc"], &report["locks"]);
    let major = items(&gc["generations"]).find(|it| it["generation"] == 1).unwrap();
    for (label, ours) in [
        ("Total calls:", json!(sum(&report["methods"], "calls"))),
        ("Throws:", json!(sum(&report["exceptions"], "count"))),
        ("Executed catch clauses:", report["clauses"]["catch"].clone()),
        ("Lock contentions:", json!(sum(locks, "contentions"))),
        ("Lock acquired:", json!(sum(locks, "acquired"))),
        ("Gen1 collections:", major["collections"].clone()),
        ("GC resizes:", gc["resizes"].clone()),
        ("Max heap size:", gc["max_heap_bytes"].clone()),
        ("Object moves:", gc["moved_objects"].clone()),
        (
            "GC handles normal: created:",
            items(&gc["handles"]).find(|it| it["kind"] == "normal").unwrap()["created"].clone(),
        ),
        ("Compiled methods:", report["jit"]["compiled"].clone()),
        ("Generated code size:", report["jit"]["code_bytes"].clone()),
        ("Loaded assemblies:", json!(sum(&report["metadata"]["assemblies"], "loads"))),
        ("Total memory allocated:", report["allocations"]["bytes"].clone()),
    ] {
        assert_eq!(ours, after(&stock, label), "{label}");
    }

    let thrown_in = |name: &str| -> u64 {
        let sites = items(&report["exceptions"]).flat_map(|exception| items(&exception["sites"]));
        sites.filter(|site| site["stack"][0] == name).map(|site| site["count"].as_u64().unwrap()).sum()
    };
    assert_eq!(
        [thrown_in("P:Parse ()"), thrown_in("P:Fail ()"), calls(&report, "P:Collect ()")],
        [30, 12, 3]
    );
    assert!(items(locks).any(|lock| items(&lock["stack"]).any(|frame| frame == "P:Pass (Gate)")), "{locks}");
    assert!(sum(&report["methods"], "gc_ns") > 0 && sum(&gc["pauses"], "duration_ns") == gc["stopped_ns"]);
    assert!(items(&report["metadata"]["domains"]).any(|it| it["name"] == "plugin" && it["unloaded"] == true));

    let text = scratch.ringtrace(["report", "log"]).ok().stdout;
    let titles =
        ["Samples", "Garbage collection", "Exceptions", "Locks", "JIT", "Counters", "Loaded", "Threads"];
    assert_has(&text, &titles);
    assert_has(&scratch.ringtrace(["report", "log", "--only", "methods", "--all"]).ok().stdout, &["in GC"]);
    let visitors = scratch.ringtrace(["report", "log", "--json", "--thread", "visitor"]).ok().json();
    assert_eq!((calls(&visitors, "P:Pass (Gate)"), &visitors["exceptions"]), (5, &json!([])));
}
