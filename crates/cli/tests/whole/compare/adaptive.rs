//! A real `adaptive` recording, through `diff`, `bench` and every export.

use std::fs;

use super::{cause, record, regress, ringtrace};

#[test]
fn the_gate_on_calls_is_exact_and_a_baseline_stays_the_same() {
    let scratch = regress("adaptive");
    record(&scratch, "again", "adaptive", &["./base"]).ok();
    let [saved, saved_again] = ["base", "again"]
        .map(|name| ringtrace(&scratch, &format!("diff --save - {name}.rtrace")).ok().stdout);
    assert_eq!(saved, saved_again);
    fs::write(scratch.path("base.json"), saved).unwrap();
    for base in ["base.rtrace", "base.json"] {
        assert_eq!(
            ringtrace(&scratch, &format!("diff {base} again.rtrace --json")).ok().json()["verdict"],
            "unchanged"
        );
        let result = ringtrace(&scratch, &format!("diff {base} new.rtrace --json")).exits(1).json();
        assert_eq!(cause(&result), ("step", "calls", 100_000, 105_000));
    }
    let result = ringtrace(&scratch, "bench --adaptive --base ./base --new ./new --budget 1ms --json");
    assert_eq!(cause(&result.exits(1).json()), ("step", "calls", 100_000, 105_000));
}
