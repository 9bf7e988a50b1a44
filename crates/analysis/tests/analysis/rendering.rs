//! The text and the JSON.

use ringtrace_analysis::{Report, Section, TextOptions, write_json, write_text};
use ringtrace_trace::{ArgumentRole, Event, Exit};
use serde_json::{Value, json};

use crate::trace::{MS, START, Trace};

fn text(report: &Report, options: TextOptions) -> String {
    let mut out = Vec::new();
    write_text(&mut out, report, &options).unwrap();
    String::from_utf8(out).unwrap()
}

fn json(report: &Report) -> Value {
    let mut out = Vec::new();
    write_json(&mut out, report, &[]).unwrap();
    serde_json::from_slice(&out).unwrap()
}

fn small() -> Report {
    let mut trace = Trace::new();
    trace
        .enter(0, "main")
        .enter(0, "load")
        .call(0, 3 * MS, "read")
        .call(3 * MS, 5 * MS, "read")
        .leave(6 * MS);
    trace.enter(6 * MS, "save").call(6 * MS, 8 * MS, "write").leave(9 * MS).leave(10 * MS);
    trace.report()
}

fn only(section: Section) -> TextOptions {
    TextOptions { sections: vec![section], ..TextOptions::default() }
}

#[test]
fn the_tree_is_drawn_heaviest_first() {
    let expected = "\
/bin/app
10.0 ms · 12 events · 1 thread · complete

Call tree  5 paths, all threads together
    total   share     self  calls  method
  10.0 ms  100.0%  1.00 ms      1  main
  6.00 ms   60.0%  1.00 ms      1  ├ load
  5.00 ms   50.0%  5.00 ms      2  │ └ read
  3.00 ms   30.0%  1.00 ms      1  └ save
  2.00 ms   20.0%  2.00 ms      1    └ write
";
    assert_eq!(text(&small(), only(Section::Tree)), expected);
}

#[test]
fn what_is_left_out_is_said() {
    let shown = text(&small(), TextOptions { rows: 1, ..TextOptions::default() });
    for expected in
        ["1 of 5 methods shown (--top N or --all", "the heaviest 2 of 5 paths", "+1  main", "+1  └ load"]
    {
        assert!(shown.contains(expected), "no `{expected}` in:\n{shown}");
    }
    assert!(
        !text(&small(), TextOptions { rows: 1, mentions_flags: false, ..TextOptions::default() })
            .contains("--")
    );
    assert!(text(&small(), only(Section::Locks)).contains("Nothing to show"));
}

#[test]
fn names_stay_text_and_fit_the_terminal() {
    let hostile = format!("\x1b]0;title\x07\"</script>\n{}", "é".repeat(300));
    let mut trace = Trace::new();
    trace.start_process(7, &hostile);
    trace.start_thread(&hostile);
    trace.catalog.add_problem(trace.process, "a\x1b[2J");
    trace.enter(0, &hostile).enter(1, &hostile);
    trace
        .push(2, Event::Argument { role: ArgumentRole::Parameter, name: &hostile, value: &hostile })
        .leave(3);
    let report = trace.report();
    assert_eq!(json(&report)["methods"][0]["name"], hostile);

    let shown = text(&report, TextOptions { width: Some(120), ..TextOptions::default() });
    assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown}");
    assert!(shown.lines().all(|line| line.chars().count() <= 120), "{shown}");
    assert!(shown.contains("Names are cut"));
    assert!(text(&report, TextOptions::default()).contains(&"é".repeat(300)));
}

#[test]
fn a_section_with_no_data_is_empty_and_not_missing() {
    let empty = json(&Trace::new().report());
    assert_eq!(
        (&empty["schema"], &empty["complete"], &empty["events"]),
        (&json!(1), &json!(true), &json!(0))
    );
    for list in
        ["/problems", "/threads", "/methods", "/exceptions", "/allocations/types", "/allocations/sites"]
    {
        assert_eq!(empty.pointer(list), Some(&json!([])), "{list}");
    }
}

#[test]
fn the_tree_in_json_names_its_methods() {
    let report = json(&small());
    let paths = report["call_tree"].as_array().unwrap().iter();
    let paths: Vec<_> = paths
        .map(|path| {
            json!([
                path["depth"],
                report["methods"][path["method"].as_u64().unwrap() as usize]["name"],
                path["calls"]
            ])
        })
        .collect();
    assert_eq!(
        json!(paths),
        json!([[0, "main", 1], [1, "load", 1], [2, "read", 2], [1, "save", 1], [2, "write", 1]])
    );
}

#[test]
fn a_very_deep_stack_is_shown_whole() {
    const DEPTH: usize = 200_000;
    let mut trace = Trace::new();
    let down = trace.method("down");
    (0..DEPTH as u64).for_each(|time| _ = trace.push(time, Event::Enter(down)));
    let report = trace.report();
    assert_eq!((report.methods[0].total_ns, report.threads[0].open_stack.len()), (DEPTH as u64 - 1, DEPTH));
    let shown = text(&report, TextOptions { rows: usize::MAX, ..only(Section::Tree) });
    assert_eq!(shown.lines().filter(|line| line.ends_with("down") && line.len() < 100).count(), DEPTH);
    write_json(&mut std::io::sink(), &report, &[]).unwrap();
}

#[test]
fn absurd_times_do_not_overflow() {
    let mut trace = Trace::new();
    for _ in 0..3 {
        trace.start_thread("worker");
        trace.enter(0, "a").enter(0, "b").push(u64::MAX - START, Event::Leave(Exit::Exception));
        trace.push(u64::MAX - START, Event::Dropped { count: u64::MAX });
    }
    let report = trace.report();
    assert_eq!((report.methods[0].total_ns, report.methods[0].exceptions), (u64::MAX, 3));
    assert!(text(&report, TextOptions::default()).contains("INCOMPLETE"));
}
