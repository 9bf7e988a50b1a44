//! `--sample`, on programs that were not instrumented.

use super::record;
use crate::support::Scratch;

#[test]
fn samples_follow_the_cpu_time_of_every_thread_and_child() {
    let scratch = Scratch::new();
    let busy = scratch.native("gcc", "native/busy.c", &["-O2", "-fomit-frame-pointer", "-pthread"]);
    let (outcome, report) = record(&scratch, &["--sample"], &[&busy]);
    assert_eq!(outcome.stdout, "own 1, foreign 0, c11 7, child 0, interrupted 0\n");
    assert_eq!(report["complete"], true, "{}", report["problems"]);

    let methods = report["samples"]["methods"].as_array().unwrap();
    let total = |name: &str| {
        methods.iter().find(|it| it["name"] == name).map_or(0, |it| it["total"].as_u64().unwrap())
    };
    // A sample a millisecond of CPU time. A loaded machine moves a few ticks' worth between functions.
    for (name, milliseconds) in [
        ("in_main", 300),
        ("in_blocked_thread", 200),
        ("in_c11_thread", 100),
        ("in_child", 100),
        ("after_exec", 150),
    ] {
        assert!((milliseconds / 4..milliseconds * 2).contains(&total(name)), "{name}: {}", total(name));
    }
    assert!(total("main") >= total("in_main") + total("in_child") + total("after_exec"));
    assert!(total("sleeper") < 50);
}
