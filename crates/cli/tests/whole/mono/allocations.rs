//! Managed allocations, their survivors, and heap snapshots.

use serde_json::Value;

use super::{ENDING, EVENTS, allocated, profile, report_on, whole_report};
use crate::support::Scratch;

/// The sites that have `frame` on their stack.
fn sites_under<'a>(report: &'a Value, frame: &'a str) -> impl Iterator<Item = &'a Value> {
    let sites = report["allocations"]["sites"].as_array().unwrap().iter();
    sites.filter(move |site| site["stack"].as_array().unwrap().iter().any(|name| name == frame))
}

/// The sum of `key` over the sites whose innermost frame is `method`.
fn made_in(report: &Value, method: &str, key: &str) -> u64 {
    let sites = sites_under(report, method).filter(|site| site["stack"][0] == method);
    sites.map(|site| site[key].as_u64().unwrap()).sum()
}

#[test]
fn shared_generic_code_allocates_exact_types() {
    let scratch = Scratch::new();
    let report = report_on(&scratch, "calls,alloc", &[&scratch.csharp("cases/generics.cs", &[])]);
    for (name, count) in [("Box<System.Int32>", 100), ("Box<System.String>", 200), ("Box<System.Uri>", 300)] {
        assert_eq!(allocated(&report, name), count, "{name}");
    }
    assert_eq!(crate::support::calls(&report, "P:Id<int> (int)"), 100);
    assert_eq!(crate::support::calls(&report, "P:Id<T_REF> (T_REF)"), 500);
}

#[test]
fn stacks_are_whole_from_the_shadow_stack_and_from_a_walk() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("cases/deep.cs", &[]);
    // With a mean of one byte every object is sampled, and a sampled object's stack is walked.
    for options in ["alloc", "alloc-sample=1"] {
        let report = report_on(&scratch, options, &[&exe]);
        assert_eq!(report["methods"], Value::Array(vec![]));
        let site = sites_under(&report, "P:Leaf ()").max_by_key(|site| site["count"].as_u64()).unwrap();
        assert_eq!((&site["count"], &site["bytes"]), (&1000.into(), &16_000.into()), "{options}");
        let expected = [&["P:Leaf ()"][..], &["P:Down (int)"; 501], &["P:Main ()"]].concat();
        assert_eq!(site["stack"].as_array().unwrap()[..503], expected, "{options}");
    }
}

#[test]
fn stacks_reach_into_the_precompiled_class_library() {
    let report = report_on(&Scratch::new(), "alloc", &[&EVENTS, "library"]);
    let site = sites_under(&report, "Events:Pad ()").max_by_key(|site| site["count"].as_u64()).unwrap();
    assert_eq!(site["count"], 40);
    assert!(site["stack"].as_array().unwrap().contains(&"string:PadLeft (int,char)".into()), "{site}");
}

#[test]
fn allocations_survive_an_unhandled_exception() {
    let scratch = Scratch::new();
    profile(&scratch, "alloc", &[&ENDING, "mainthrow"]).exits(1);
    assert_eq!(allocated(&whole_report(&scratch, "trace.rtrace"), "Item"), 1000);
}

#[test]
fn survivors_are_told_from_garbage_and_a_snapshot_names_what_holds_them() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("cases/leak.cs", &[]);
    for options in ["alloc", "alloc,heapshot"] {
        let report = report_on(&scratch, options, &[&exe]);
        assert_eq!(made_in(&report, "P:Churn ()", "count"), 200_000);
        // The last is held by a field, and a stale stack slot may pin a few.
        assert!(made_in(&report, "P:Churn ()", "live_count") < 10);
        assert_eq!(made_in(&report, "Session:.ctor ()", "live_count"), 2000, "{options}");
    }
    let text = scratch.ringtrace(["report", "trace.rtrace"]).ok().stdout;
    assert!(text.contains("Bus.Tick"), "{text}");
    assert!(text.contains("m_target"), "{text}");
}

#[test]
fn sampling_by_bytes_estimates_the_total() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("workloads/Churn.cs", &[]);
    let report = report_on(&scratch, "alloc-sample=4K", &[&exe, "1000000"]);
    // About 5,900 samples, so a tenth is more than seven standard deviations.
    assert!((900_000..1_100_000).contains(&allocated(&report, "Node")));
    assert_eq!(report["allocations"]["estimated"], true);
}
