//! Mono's objects, survivors and snapshots.

use super::*;

#[test]
fn each_generic_instance_is_a_type_of_its_own_and_malloc_is_left_out() {
    let scratch = Scratch::new();
    let program = scratch.csharp("cases/generics.cs", &[]);
    let heap = record(&scratch, &["--alloc"], &[], &["mono", &program]);
    for (argument, count) in [("System.Int32", 100), ("System.String", 200), ("System.Uri", 300)] {
        let boxes = named(&heap["types"], &format!("Box<{argument}>"));
        assert_eq!((number(&boxes["count"]), number(&boxes["bytes"])), (count, count * 16));
    }
    assert_eq!(list(&heap["types"]).map(|it| number(&it["count"])).sum::<u64>(), number(&heap["count"]));
}

#[track_caller]
fn check_survivors(heap: &Value) {
    let sessions = named(&heap["types"], "Session");
    assert_eq!((number(&sessions["count"]), number(&sessions["live_count"])), (2000, 2000));
    assert_eq!(at(heap, "P:Churn ()", "count"), 200_000);
    // One is in a field, and a stale stack slot may hold a few more.
    assert!((1..10).contains(&at(heap, "P:Churn ()", "live_count")));
    // Large arrays of delegates, 12 MB in all, wait for a major collection. The small garbage does not.
    assert!((2_000_000..16_000_000).contains(&number(&heap["peak_bytes"])), "{}", heap["peak_bytes"]);
    assert_eq!((&heap["reliable"], &heap["as_of_collections"]), (&true.into(), &true.into()));
}

#[test]
fn snapshots_name_the_static_event_that_leaks() {
    let scratch = Scratch::new();
    let program = scratch.csharp("cases/leak.cs", &[]);
    let heap = record(&scratch, &["--alloc", "--heapshot"], &[], &["mono", &program]);
    check_survivors(&heap);
    let last = list(&heap["snapshots"]).last().unwrap();
    assert_eq!(last["holders"][0]["name"], "Bus.Tick");
    // A session is 24 bytes. Its array of 1,032 takes a slot of 1,072, as `mprof-report` says too.
    assert_eq!(named(&last["types"], "Session")["retained_bytes"], 2000 * (24 + 1072));
    let grown = &heap["growth"]["types"][0];
    assert_eq!((&grown["name"], &grown["path"]["root"]), (&"System.Byte[]".into(), &"Bus.Tick".into()));
    assert_eq!(grown["path"]["steps"][1], serde_json::json!({"type": "Session", "field": "buf"}));

    let text = scratch.ringtrace(["report", "trace.rtrace", "--snapshots", "1,2"]).ok().stdout;
    assert!(text.contains("Growth from snapshot 1 to 2") && text.contains("← Bus.Tick"), "{text}");
    let text = scratch.ringtrace(["report", "trace.rtrace", "--snapshots", "1,999"]).ok().stdout;
    assert!(text.contains("Snapshots 1 and 999 cannot be compared"), "{text}");
    scratch.ringtrace(["report", "trace.rtrace", "--snapshots", "1"]).exits(2).says("two snapshots");
}

#[test]
fn the_stock_profilers_snapshots_read_as_mprof_report_reads_them() {
    let scratch = Scratch::new();
    let program = scratch.csharp("cases/leak.cs", &[]);
    run(scratch.command("mono").args(["--profile=log:alloc,heapshot,output=stock.mlpd", &program])).ok();
    let heap = &scratch.report("stock.mlpd")["allocations"];
    check_survivors(heap);

    let said = run(scratch.command("mprof-report").args(["--reports=heapshot", "stock.mlpd"])).ok().stdout;
    let theirs: Vec<_> = said.lines().filter(|line| line.contains("object count:")).map(numbers).collect();
    let ours: Vec<_> =
        list(&heap["snapshots"]).map(|it| [number(&it["bytes"]), number(&it["count"])]).collect();
    assert!(ours.len() >= 2);
    assert_eq!(ours, theirs.iter().map(|line| [line[1], line[2]]).collect::<Vec<_>>());
}
