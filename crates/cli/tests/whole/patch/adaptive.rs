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
