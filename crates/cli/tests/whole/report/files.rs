//! Files, streams and selectors, on traces whose every time is known.

use std::fs::{self, File};

use serde_json::{Value, json};

use super::{MS, assert_has, ticks, write_ticks};
use crate::support::{RINGTRACE, Scratch, calls, method, run};

#[track_caller]
fn report(scratch: &Scratch, args: &str) -> Value {
    scratch.ringtrace(["report", "--json"].into_iter().chain(args.split(' '))).ok().json()
}

fn totals(report: &Value) -> Value {
    let methods = report["methods"].as_array().unwrap().iter();
    methods.map(|it| (it["name"].as_str().unwrap(), json!([it["calls"], it["total_ns"]]))).collect()
}

#[test]
fn a_file_and_standard_input_give_the_same_report() {
    let scratch = ticks();
    let whole = scratch.report("a.rtrace");
    assert_eq!(
        totals(&whole),
        json!({"run": [1, 1000 * MS], "tick": [100_000, 400 * MS], "sleep": [1, 998 * MS]})
    );
    assert_eq!((&whole["events"], &whole["complete"]), (&json!(200_004), &json!(true)));
    assert_eq!(method(&whole, "run")["self_ns"], 600 * MS);

    let file = File::open(scratch.path("a.rtrace")).unwrap();
    assert_eq!(
        run(scratch.command(RINGTRACE).args(["report", "--json", "-"]).stdin(file)).ok().json(),
        whole
    );
}

#[test]
fn a_window_has_the_calls_that_were_open_throughout() {
    let scratch = ticks();
    let window = report(&scratch, "a.rtrace --from 500ms --to 0.52s");
    assert_eq!(totals(&window), json!({"run": [0, 20 * MS], "tick": [2000, 8 * MS], "sleep": [0, 20 * MS]}));
    assert_eq!((&window["duration_ns"], &window["complete"]), (&json!(20 * MS), &json!(true)));
    assert_eq!(window["threads"][0]["open_stack"], json!([]));

    let long = report(&scratch, "a.rtrace --from 500ms --to 520ms --min-duration 999ms");
    assert_eq!(totals(&long), json!({"run": [0, 20 * MS]}));
}

#[test]
fn several_files_are_one_report_each_on_its_own_clock() {
    let scratch = ticks();
    write_ticks(&scratch, "b.rtrace", 22, 90_000 * MS);
    assert_eq!(calls(&report(&scratch, "a.rtrace b.rtrace"), "tick"), 200_000);
    for files in ["a.rtrace b.rtrace", "b.rtrace a.rtrace"] {
        assert_eq!(calls(&report(&scratch, &format!("{files} --from 100ms --to 200ms")), "tick"), 20_000);
    }
    let one = report(&scratch, "a.rtrace b.rtrace --process clock22");
    assert_eq!((calls(&one, "tick"), &one["threads"][0]["pid"]), (100_000, &json!(22)));

    let apart = scratch.ringtrace(["report", "a.rtrace", "b.rtrace", "--json", "--apart"]).ok().stdout;
    let apart = apart.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let apart: Vec<_> =
        apart.map(|it| (it["processes"][0]["pid"].as_u64().unwrap(), calls(&it, "tick"))).collect();
    assert_eq!(apart, [(11, 100_000), (22, 100_000)]);
}

#[test]
fn a_thread_is_selected_by_a_name_that_it_got_late() {
    let scratch = ticks();
    let ticker = report(&scratch, "a.rtrace --thread tick*");
    assert_eq!(totals(&ticker), json!({"run": [1, 1000 * MS], "tick": [100_000, 400 * MS]}));

    let file = File::open(scratch.path("a.rtrace")).unwrap();
    run(scratch.command(RINGTRACE).args(["report", "-", "--thread", "ticker"]).stdin(file))
        .ok()
        .says("left out");
}

#[test]
fn a_cut_file_is_read_with_a_warning_and_fails_strict() {
    let scratch = ticks();
    scratch.ringtrace(["report", "a.rtrace", "--strict"]).ok();
    let bytes = fs::read(scratch.path("a.rtrace")).unwrap();
    fs::write(scratch.path("cut.rtrace"), &bytes[..bytes.len() / 2]).unwrap();

    let cut = scratch.ringtrace(["report", "cut.rtrace", "--json"]).ok().says("warning").json();
    assert!((1..100_000).contains(&calls(&cut, "tick")));
    assert!(cut["complete"] == false && cut["problems"][0].is_string());
    let strict =
        scratch.ringtrace(["report", "a.rtrace", "cut.rtrace", "--strict"]).exits(2).says("cut.rtrace");
    assert_has(&strict.stdout, &["INCOMPLETE", "Problem: ", "Open stacks"]);
}

#[test]
fn bad_input_and_bad_usage_name_the_cause() {
    let scratch = ticks();
    fs::write(scratch.path("empty"), "").unwrap();
    fs::write(scratch.path("notes.txt"), "These are notes, and no trace at all.\n").unwrap();
    for (args, cause) in [
        ("a.rtrace missing", "cannot open missing"),
        ("empty", "empty is empty"),
        ("a.rtrace notes.txt", "notes.txt"),
        (".", "is a folder"),
        ("- -", "only once"),
        ("a.rtrace --from 5", "a time with a unit"),
        ("a.rtrace --from 2s --to 1s", "--to must be later"),
        ("a.rtrace --from 2s", "after the end of the trace, at 1.00 s"),
        ("a.rtrace --include ick", "`*ick*` would match `tick`"),
        ("a.rtrace --exclude nothing", "--exclude `nothing` matches no method"),
        ("a.rtrace --thread 9", "1 (ticker), 2 (sleeper)"),
        ("a.rtrace --process 9", "11 (clock11)"),
        ("a.rtrace --only method", "methods"),
    ] {
        let outcome = scratch.ringtrace(["report"].into_iter().chain(args.split(' '))).exits(2).says(cause);
        assert_eq!(outcome.stdout, "");
    }
    let none = scratch.ringtrace(["report", "a.rtrace", "--min-duration", "1h"]).ok();
    assert_has(&none.stdout, &["The selectors leave no calls"]);
}
