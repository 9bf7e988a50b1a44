//! The figures of native programs whose answers are known.

use super::*;

#[test]
fn the_heap_case_and_its_forked_child_give_their_stated_answers() {
    let scratch = Scratch::new();
    let program = scratch.native("cc", "cases/heap.c", &["-O0", "-g", "-fomit-frame-pointer", "-w"]);
    let heap = record(&scratch, &["--alloc"], &[], &[&program, "fork"]);
    assert_eq!(figures(&heap, "leak"), [1000, 100_000, 1000, 100_000]);
    assert_eq!(figures(&heap, "churn"), [100_000, 3_200_000, 0, 0]);
    assert_eq!(figures(&heap, "spike"), [1, 50_000_000, 0, 0]);
    assert_eq!(figures(&heap, "cache"), [1, 5000, 1, 5000]);
    assert_eq!(figures(&heap, "aligned"), [3, 12_288, 3, 12_288]);
    assert_eq!(figures(&heap, "child"), [500, 32_000, 500, 32_000]);
    assert_eq!(heap["count"], 101_505);
    assert_eq!(heap["peak_bytes"], 50_000_000 + 100_000 + 5000 + 12_288);
    assert_eq!(
        ["spike", "leak", "child"].map(|name| at(&heap, name, "peak_bytes")),
        [50_000_000, 100_000, 0]
    );
    assert_eq!((&heap["reliable"], &heap["estimated"]), (&true.into(), &false.into()));
    assert_eq!(named(&heap["images"], "heap")["count"], 101_505);
    assert_eq!(list(&heap["threads"]).map(|it| number(&it["count"])).collect::<Vec<_>>(), [101_005, 500]);

    let text = scratch.ringtrace(["report", "trace.rtrace"]).ok().stdout;
    assert!(text.contains("spike  heap.c:12") && text.contains("Live at the end"), "{text}");
    let at_start = scratch.ringtrace(["report", "--json", "--live-at", "0", "trace.rtrace"]).ok().json();
    assert_eq!(at(&at_start["allocations"], "leak", "live_count"), 0);
}

#[test]
fn blocks_that_change_threads_are_all_matched() {
    let scratch = Scratch::new();
    let program = scratch.native("cc", "heap/handoff.c", EXACT);
    // Without its thread caches, glibc gives a freed address to the next thread that asks.
    let variables = [("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")];
    let heap = record(&scratch, &["--alloc", "--ring-size", "64K"], &variables, &[&program]);
    assert_eq!(figures(&heap, "make"), [100_000, 2_400_000, 0, 0]);
    assert_eq!(figures(&heap, "grow"), [100_000, 20_000_000, 0, 0]);
    assert_eq!(heap["missed_frees"], 0);
}

#[test]
fn totals_agree_with_valgrind_on_sqlite() {
    const QUERY: &str = "create table t as with recursive n(i) as (select 1 union all select i + 1 from n \
        where i < 3000) select i, printf('%08x', i * 2654435761) as s from n; \
        create index by_s on t(s); select count(*), length(group_concat(s)) from t;";
    let scratch = Scratch::new();
    let command = ["sqlite3", ":memory:", QUERY];
    let heap = record(&scratch, &["--alloc"], &[], &command);
    let options = ["--run-libc-freeres=no", "--undef-value-errors=no", "--leak-check=no"];
    let said = run(scratch.command("valgrind").args(options).args(command)).ok().stderr;
    let line = |label| numbers(said.lines().find(|line| line.contains(label)).unwrap());
    let (total, in_use) = (line("total heap usage"), line("in use at exit"));
    let ours = ["count", "bytes", "live_bytes", "live_count"].map(|key| number(&heap[key]));
    assert_eq!(ours, [total[0], total[2], in_use[0], in_use[1]]);
    assert!(ours[0] > 3000);
}

#[test]
fn sampling_estimates_the_totals_and_records_only_the_frees_that_match() {
    let scratch = Scratch::new();
    let program = scratch.native("cc", "workloads/churn.c", &["-O2", "-fno-optimize-sibling-calls"]);
    let heap = record(&scratch, &["--alloc-sample", "16K"], &[], &[&program, "1000000"]);
    // 100 MB make some 6,100 samples, so a tenth is more than seven standard deviations.
    let [_, bytes, live_count, _] = figures(&heap, "descend");
    assert!(bytes.abs_diff(100_000_000) < 10_000_000, "{bytes}");
    assert_eq!((live_count, number(&heap["unmatched_frees"]), &heap["estimated"]), (0, 0, &true.into()));
    assert!(number(&scratch.report("trace.rtrace")["events"]) < 15_000);
}

#[test]
fn missing_events_make_live_and_peak_figures_unreliable() {
    let scratch = Scratch::new();
    let program = scratch.native("cc", "workloads/churn.c", &["-O2"]);
    let options = ["--alloc", "--on-full", "drop", "--ring-size", "4K"];
    let heap = record(&scratch, &options, &[], &[&program, "300000"]);
    assert_eq!(heap["reliable"], false);
    let text = scratch.ringtrace(["report", "trace.rtrace"]).ok().stdout;
    assert!(text.contains("Live and peak figures are unreliable: events were dropped."), "{text}");

    let heap = record(&scratch, &["--alloc", "--flight", "64K"], &[], &[&program, "1000"]);
    assert!(heap["caveats"].to_string().contains("flight recording"), "{}", heap["caveats"]);
}
