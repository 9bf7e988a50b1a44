//! Baselines that the released `diff --save` wrote judge today's recordings rightly.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;

use ringtrace::{Session, TracingAllocator, trace};
use serde_json::{Value, json};

use super::{BUILD_C, BUILD_MONO, kept, shell};
use crate::support::{Scratch, calls, run};

/// Judges `new.rtrace` against a kept baseline. A regression is given as the name, the metric and the
/// two values of its first finding, and any other verdict as its word.
#[track_caller]
fn judge(scratch: &Scratch, baseline: &str, flags: &str) -> Value {
    let outcome = shell(scratch, &format!("ringtrace diff --json {flags} \"$KEPT/{baseline}\" new.rtrace"));
    assert!(outcome.status < 2, "{}", outcome.stderr);
    let result = outcome.json();
    assert_eq!(outcome.status == 1, result["verdict"] == "regressed");
    let first = &result["findings"][0];
    match outcome.status {
        0 => result["verdict"].clone(),
        _ => json!([first["name"], first["metric"], first["base"], first["new"]]),
    }
}

#[test]
fn a_baseline_of_a_c_program() {
    let scratch = Scratch::new();
    shell(&scratch, BUILD_C).ok();
    for (variant, expected) in [
        ("same", json!("unchanged")),
        ("fewer", json!("improved")),
        ("calls", json!(["price", "calls", 2000, 2100])),
        ("alloc", json!(["wrap", "allocations", 100, 200])),
    ] {
        shell(&scratch, &format!("ringtrace record --counts --alloc -o new.rtrace -- ./orders {variant}"))
            .ok();
        for baseline in ["baseline-c.json", "baseline-c-2.json"] {
            assert_eq!(judge(&scratch, baseline, ""), expected, "{variant} against {baseline}");
        }
    }
}

#[test]
fn a_baseline_with_times() {
    let scratch = Scratch::new();
    shell(&scratch, &format!("{BUILD_C}; ringtrace record -o new.rtrace -- ./orders slow")).ok();
    assert_eq!(judge(&scratch, "baseline-c-times.json", ""), "unchanged");
    let diff = "ringtrace diff --json --time \"$KEPT/baseline-c-times.json\" new.rtrace";
    let result = shell(&scratch, diff).exits(1).json();
    let is_the_sleep = |finding: &Value| {
        json!([finding["name"], finding["metric"], finding["status"]])
            == json!(["price", "self_ns", "regressed"])
    };
    assert!(result["findings"].as_array().unwrap().iter().any(is_the_sleep), "{result}");
}

#[test]
fn a_baseline_of_a_mono_program() {
    let scratch = Scratch::new();
    shell(&scratch, BUILD_MONO).ok();
    for (variant, expected) in [
        ("plain", json!("unchanged")),
        ("calls", json!(["Orders:Price (int)", "calls", 2000, 2100])),
        ("alloc", json!(["Orders:Order (int)", "allocations", 100, 200])),
        ("throw", json!(["Refusal", "exceptions", 10, 100])),
    ] {
        let options = "--counts --alloc --include Orders";
        shell(&scratch, &format!("ringtrace record {options} -o new.rtrace -- mono Orders.exe {variant}"))
            .ok();
        assert_eq!(
            judge(&scratch, "baseline-mono.json", "--config \"$KEPT/mono.toml\""),
            expected,
            "{variant}"
        );
    }
}

// The kept files name the next three functions by their paths, so they must stay in this module.

#[trace]
fn price() {}

#[inline(never)]
fn wrap() {
    let (allocator, layout) = (TracingAllocator::system(), Layout::new::<[u8; 32]>());
    // SAFETY: the layout has a size, and the block goes back with it.
    unsafe { allocator.dealloc(black_box(allocator.alloc(layout)), layout) };
}

#[trace]
#[inline(never)]
fn order(variant: &str) {
    for _ in 0..if variant == "calls" { 21 } else { 20 } {
        price();
    }
    for _ in 0..if variant == "alloc" { 2 } else { 1 } {
        wrap();
    }
}

const VARIANT: &str = "RINGTRACE_TEST_VARIANT";

/// The test binary plays the program.
#[test]
fn a_baseline_of_a_rust_program() {
    if let Ok(variant) = std::env::var(VARIANT) {
        let session = Session::from_env().unwrap();
        for _ in 0..100 {
            order(&variant);
        }
        session.finish().unwrap();
        return;
    }
    let scratch = Scratch::new();
    for (variant, expected) in [
        ("same", json!("unchanged")),
        ("calls", json!([concat!(module_path!(), "::price"), "calls", 2000, 2100])),
        ("alloc", json!([concat!(module_path!(), "::wrap"), "allocations", 100, 200])),
    ] {
        let mut command = scratch.command(std::env::current_exe().unwrap());
        command.args(["--exact", "released::baselines::a_baseline_of_a_rust_program"]).env(VARIANT, variant);
        run(command.env("RINGTRACE", "counts,alloc,output=new.rtrace")).ok();
        assert_eq!(judge(&scratch, "baseline-rust.json", ""), expected, "{variant}");
    }
}

/// Its stacks begin in the released crate's allocator, under the paths that the crate had then.
#[test]
fn a_trace_of_that_rust_program() {
    let report = Scratch::new().report(kept("rust.rtrace").to_str().unwrap());
    assert_eq!(
        (calls(&report, concat!(module_path!(), "::price")), &report["complete"]),
        (2000, &json!(true))
    );
    let sites = report["allocations"]["sites"].as_array().unwrap().iter();
    let own = sites.filter(|site| site["stack"][0] == concat!(module_path!(), "::wrap"));
    assert_eq!(
        own.map(|site| json!([site["count"], site["bytes"]])).collect::<Vec<_>>(),
        [json!([100, 3200])]
    );
}
