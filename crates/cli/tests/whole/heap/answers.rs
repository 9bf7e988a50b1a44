//! Suspects, blocks that grow, and windows.

use super::*;

const SOURCE: &str = "heap/trends.c";

#[test]
fn only_the_leak_is_a_suspect() {
    let scratch = Scratch::new();
    let program = scratch.native("cc", SOURCE, &[EXACT, &["-g"]].concat());
    for (option, unit, error) in [("--alloc-sample=64K", 100_000, 0.25), ("--alloc", 100, 0.1)] {
        let heap = record(&scratch, &[option], &[], &[&program, &unit.to_string()]);
        let [suspect] = &heap["suspects"].as_array().unwrap()[..] else { panic!("{}", heap["suspects"]) };
        assert_eq!((&suspect["name"], &suspect["line"]), (&"serve".into(), &line_of(SOURCE, "leak").into()));
        assert_eq!(suspect["stack"], serde_json::json!(["serve", "main"]));
        assert!(
            (number(&suspect["growth_bytes"]) as f64 / f64::from(400 * unit) - 1.0).abs() < error,
            "{suspect}"
        );
    }
    let heap = &scratch.report("trace.rtrace")["allocations"];
    assert_eq!(marked(heap, SOURCE, "log")["grown_count"], 19);
    assert_eq!(marked(heap, SOURCE, "cache")["grown_count"], 0);
    let said = text(&scratch, &[]);
    assert!(said.contains("Suspects") && said.contains("Blocks that grow by realloc"), "{said}");

    // The warm-up is long over by then.
    let window =
        &scratch.ringtrace(["report", "trace.rtrace", "--json", "--from=600ms"]).ok().json()["allocations"];
    assert_eq!(usage(marked(window, SOURCE, "warm")), [0, 0, 1000, 100_000]);
    assert_eq!([&window["peak_bytes"], &window["live_bytes"]], [&heap["peak_bytes"], &heap["live_bytes"]]);
    assert!(window["unmatched_frees"] == 0 && number(&window["count"]) < 1200);
    assert!(number(&window["timeline"][0]["time_ns"]) >= 600_000_000);
}
