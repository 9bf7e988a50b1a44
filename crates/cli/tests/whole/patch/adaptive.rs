//! `--adaptive` on native code, patched or instrumented.

use serde_json::Value;

use super::{record, stock};
use crate::support::{Scratch, calls, method};

fn assert_adapted(report: &Value) {
    let figures = |name| {
        let method = method(report, name);
        (
            method["calls"].as_u64().unwrap(),
            method["timed_calls"].as_u64().unwrap(),
            method["estimated"] == true,
        )
    };
    let (leaves, timed, is_estimated) = figures("leaf");
    assert!(leaves == 1_000_000 && (2000..500_000).contains(&timed) && is_estimated, "{leaves}, {timed}");
    assert_eq!((figures("spin").0, figures("spin").1), (3000, 3000));
    // Samples see no sleep, but the clock does.
    assert!(method(report, "mixed")["self_ns"].as_u64().unwrap() >= 90_000_000);
}

#[test]
fn short_calls_are_counted_and_long_ones_timed() {
    let scratch = Scratch::new();
    assert_adapted(
        &record(&scratch, &["--patch", "--adaptive"], &[&stock(&scratch, "clang", &[]), "mixed"]).1,
    );
    let instrumented = stock(&scratch, "gcc", &["-finstrument-functions"]);
    assert_adapted(&record(&scratch, &["--adaptive"], &[&instrumented, "mixed"]).1);
    for (mode, leaves) in [("threads", 4_000_300), ("forks", 5_000_000)] {
        assert_eq!(calls(&record(&scratch, &["--adaptive"], &[&instrumented, mode]).1, "leaf"), leaves);
    }
}

#[test]
fn counts_stay_exact_beside_other_options() {
    let scratch = Scratch::new();
    let stock = stock(&scratch, "gcc", &[]);
    for extra in [&["--flight", "4M"][..], &["--min-duration", "1ms"], &["--alloc"]] {
        let (_, report) = record(&scratch, &[&["--patch", "--adaptive"], extra].concat(), &[&stock, "mixed"]);
        assert_eq!([calls(&report, "leaf"), calls(&report, "spin")], [1_000_000, 3000], "{extra:?}");
    }
    scratch.ringtrace(["record", "--adaptive", "--counts", "--", &stock]).says("exclude each other");
}

#[test]
fn time_in_a_library_is_not_its_callers_own() {
    let scratch = Scratch::new();
    let (_, report) = record(&scratch, &["--patch", "--adaptive"], &[&stock(&scratch, "gcc", &[]), "copies"]);
    let time_of = |report: &Value, image: &str| {
        let images = report["images"].as_array().unwrap().iter();
        images.filter(|it| it["name"] == image).map(|it| it["self_ns"].as_u64().unwrap()).sum::<u64>()
    };
    let in_library = time_of(&report, "libc.so.6");
    assert!(in_library > 50_000_000, "{}", report["images"]);
    assert!(method(&report, "copies")["total_ns"].as_u64().unwrap() >= in_library / 10 * 9);
    let folded = scratch.ringtrace(["report", "--json", "--exclude", "libc.so*", "t.rtrace"]).ok().json();
    assert!(time_of(&folded, "libc.so.6") == 0 && time_of(&folded, "stock") >= in_library);
}

#[test]
fn time_in_a_library_counts_with_no_patched_caller() {
    let scratch = Scratch::new();
    let library = scratch.native("gcc", "patch/hands_over.c", &["-O2", "-DLIBRARY", "-shared", "-fPIC"]);
    std::fs::rename(library, scratch.path("libwork.so")).unwrap();
    let program = scratch.native("gcc", "patch/hands_over.c", &["-O2", "./libwork.so"]);
    let (_, report) = record(&scratch, &["--patch", "--adaptive"], &[&program]);
    for name in ["work", "help"] {
        let self_ns = method(&report, name)["self_ns"].as_u64().unwrap();
        assert!((100_000_000..400_000_000).contains(&self_ns), "{name}: {self_ns}");
    }
    assert!(report["notes"].to_string().contains("Add `--patch=libwork.so`"), "{}", report["notes"]);
    let (_, report) = record(&scratch, &["--patch", "--patch=libwork.so", "--adaptive"], &[&program]);
    assert!(calls(&report, "help") == 1 && !report["notes"].to_string().contains("was not patched"));

    let hooks = [
        "-DHOOKED",
        "-finstrument-functions",
        "-finstrument-functions-exclude-function-list=work,help,compute",
    ];
    let library = scratch.native(
        "gcc",
        "patch/hands_over.c",
        &[&["-O2", "-DLIBRARY", "-shared", "-fPIC"][..], &hooks].concat(),
    );
    std::fs::rename(library, scratch.path("libwork.so")).unwrap();
    let sleeper = scratch.native("gcc", "patch/hands_over.c", &["-O2", "-DSLEEP", "./libwork.so"]);
    let (_, report) = record(&scratch, &["--patch", "--adaptive"], &[&sleeper]);
    assert!(report["notes"].to_string().contains("Samples cover"), "{}", report["notes"]);
    // The thread's function calls `hooked`, and must not pass for its callee.
    let methods = report["methods"].as_array().unwrap().iter();
    assert_eq!(methods.filter(|it| it["name"] == "help" && it["callers"][0]["name"] == "hooked").count(), 0);
}

#[test]
fn a_part_that_is_called_by_itself_is_counted_apart() {
    let scratch = Scratch::new();
    let (_, report) = record(&scratch, &["--patch"], &[&scratch.native("gcc", "patch/odd.S", &[])]);
    assert_eq!([calls(&report, "split"), calls(&report, "split.part.0")], [100, 100]);
}
