//! MLPD: files of Mono's log profiler in our report, and ours in Mono's two readers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::sync::LazyLock;

use ringtrace_mono_formats::mlpd::{Writer, WriterOptions};
use ringtrace_trace::{
    Batch, Catalog, Class, Event, Image, ManagedEvent as Managed, Process, Sink, StackId, Thread,
};
use serde_json::Value;

use super::mprof::{Printed, numbers};
use crate::support::{Scratch, calls, run};

const UNRESOLVED: &str = "unresolved class (nil)";

/// A folder with `stock.mlpd`, in which Mono's own profiler recorded every kind of event.
fn with_stock_log() -> Scratch {
    static LOG: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let scratch = Scratch::new();
        let options = "--profile=log:alloc,calls,calldepth=1000,heapshot,sample=500,monitor,gchandle,finalization,jit,zip";
        run(scratch.mono().args([options, &scratch.csharp("aot/Events.cs", &[])])).ok();
        fs::read(scratch.path("output.mlpd")).unwrap()
    });
    let scratch = Scratch::new();
    fs::write(scratch.path("stock.mlpd"), &*LOG).unwrap();
    scratch
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no count"))
}

fn sum(list: &Value, key: &str) -> u64 {
    entries(list).map(|entry| number(&entry[key])).sum()
}

fn by_name(list: &Value, key: &str) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for entry in entries(list).filter(|entry| entry[key] != 0) {
        *sums.entry(entry["name"].as_str().unwrap().into()).or_default() += number(&entry[key]);
    }
    sums
}

/// `mprof-report` gives up on a vtable that is defined late. All that we add must come from there.
#[track_caller]
fn assert_resolves_more(ours: &BTreeMap<String, u64>, mut theirs: BTreeMap<String, u64>) {
    let unresolved = theirs.remove(UNRESOLVED).unwrap_or(0);
    for (name, count) in &theirs {
        assert!(ours.get(name) >= Some(count), "{name}");
    }
    assert_eq!(ours.values().sum::<u64>(), theirs.values().sum::<u64>() + unresolved);
    assert!(!ours.keys().any(|name| name.contains("unresolved") || name.contains("undefined")));
}

#[test]
fn the_report_of_a_stock_file_agrees_with_mprof_report() {
    let scratch = with_stock_log();
    let (ours, theirs) = (scratch.report("stock.mlpd"), Printed::whole(&scratch, "stock.mlpd"));
    assert_eq!(ours["complete"], true, "{}", ours["problems"]);
    assert_eq!(ours["processes"][0]["pid"], theirs.after("Program ID:")[0]);

    assert_eq!(calls(&ours, "Events:Step (int)"), 600);
    assert_eq!(by_name(&ours["methods"], "calls"), theirs.calls());
    let own_ms = theirs.column("Calls Method name", 3, 1)["Events:Spin ()"];
    assert_eq!(by_name(&ours["methods"], "total_ns")["Events:Spin ()"] / 1_000_000, own_ms);

    let types = by_name(&ours["allocations"]["types"], "count");
    assert_eq!(types["Knoten"], 600);
    assert_resolves_more(&types, theirs.allocations());
    let totals = ["bytes", "count"].map(|key| number(&ours["allocations"][key]));
    assert_eq!(theirs.after("Total memory allocated:"), totals);
    let snapshots = entries(&ours["allocations"]["snapshots"]);
    let snapshots: Vec<_> = snapshots.map(|shot| (number(&shot["bytes"]), number(&shot["count"]))).collect();
    assert!(!snapshots.is_empty());
    assert_eq!(snapshots, theirs.snapshots());

    for (label, value) in [
        ("Compiled methods:", &ours["jit"]["compiled"]),
        ("Generated code size:", &ours["jit"]["code_bytes"]),
        ("JIT helpers:", &ours["jit"]["code_buffers"]),
        ("JIT helpers code size:", &ours["jit"]["code_buffer_bytes"]),
        ("GC resizes:", &ours["gc"]["resizes"]),
        ("Max heap size:", &ours["gc"]["max_heap_bytes"]),
        ("Object moves:", &ours["gc"]["moved_objects"]),
        ("Executed catch clauses:", &ours["clauses"]["catch"]),
        ("Executed finally clauses:", &ours["clauses"]["finally"]),
        ("Throws:", &sum(&ours["exceptions"], "count").into()),
        ("Lock contentions:", &sum(&ours["locks"], "contentions").into()),
        ("Lock acquired:", &sum(&ours["locks"], "acquired").into()),
        ("Loaded images:", &sum(&ours["metadata"]["images"], "loads").into()),
        ("Loaded assemblies:", &sum(&ours["metadata"]["assemblies"], "loads").into()),
    ] {
        assert_eq!(theirs.after(label), [number(value)], "{label}");
    }
    assert!(
        entries(&ours["exceptions"])
            .any(|thrown| thrown["type"] == "FehlerException" && thrown["count"] == 7)
    );
    for generation in 0..2 {
        let of = &ours["gc"]["generations"][generation];
        let figures =
            [number(&of["collections"]), number(&of["max_ns"]) / 1000, number(&of["total_ns"]) / 1000];
        assert_eq!(theirs.after(&format!("Gen{generation} collections:"))[..3], figures);
    }
    let handles: Vec<_> = theirs.all_after("GC handles ").map(|line| numbers(line)[..2].to_vec()).collect();
    let figures =
        entries(&ours["gc"]["handles"]).map(|kind| vec![number(&kind["created"]), number(&kind["freed"])]);
    // It leaves out the fourth kind, pinned handles.
    assert_eq!(figures.take(3).collect::<Vec<_>>(), handles);
    let objects = entries(&ours["locks"]).flat_map(|lock| entries(&lock["objects"]));
    let objects: BTreeSet<_> = objects.map(|object| format!("{:#x}", number(&object["address"]))).collect();
    let locked = theirs.all_after("Lock object ").map(|line| line.split(':').next().unwrap().to_owned());
    assert!(!objects.is_empty());
    assert_eq!(objects, locked.collect());

    assert_eq!(
        ours["samples"]["count"],
        theirs.after("Unmanaged hits:")[0] + theirs.after("Managed hits:")[0]
    );
    assert_eq!(
        by_name(&ours["samples"]["methods"], "self")["Events:Spin ()"],
        theirs.samples()["Events:Spin ()"]
    );

    let names: Vec<_> = entries(&ours["threads"]).map(|thread| thread["name"].as_str().unwrap()).collect();
    // It takes threads that bore one id for one thread, and so shows fewer.
    for name in theirs.thread_names().into_iter().chain(["Größe 0", "Größe 1", "Größe 2", "waiter"]) {
        assert!(names.contains(&name), "no `{name}` among {names:?}");
    }
    let mut domains: Vec<_> =
        theirs.all_after("Domain: ").map(|line| line.split('"').nth(1).unwrap()).collect();
    domains.sort();
    assert_eq!(
        entries(&ours["metadata"]["domains"]).map(|domain| &domain["name"]).collect::<Vec<_>>(),
        domains
    );

    for name in ["Page Faults", "Working Set", "Methods JITted using mono JIT"] {
        let counter = entries(&ours["counters"]).find(|counter| counter["name"] == name).unwrap();
        assert_eq!(theirs.after(name), [number(&counter["last"])], "{name}");
    }
}

/// How often Mono.Profiler.Log saw each kind of event, and each broken rule.
fn managed_counts(scratch: &Scratch, file: &str) -> BTreeMap<String, u64> {
    let checker = scratch.csharp("aot/CheckLog.cs", &["-r:Mono.Profiler.Log"]);
    let said = run(scratch.command("mono").args([&checker, file])).ok().stdout;
    let counts = said.lines().filter_map(|line| line.split_once(" = "));
    counts.map(|(what, count)| (what.into(), count.parse().unwrap())).collect()
}

#[test]
fn a_stock_file_written_again_tells_both_readers_the_same_without_its_defects() {
    let scratch = with_stock_log();
    assert_eq!(
        scratch.ringtrace(["export", "stock.mlpd", "-o", "ours.mlpd"]).ok().stderr.matches("warning").count(),
        0
    );
    let (ours, theirs) = (Printed::whole(&scratch, "ours.mlpd"), Printed::whole(&scratch, "stock.mlpd"));
    for heading in
        ["JIT summary", "Metadata summary", "Exception summary", "Monitor lock summary", "Domain summary"]
    {
        assert_eq!(ours.section(heading), theirs.section(heading));
    }
    for label in
        ["GC resizes:", "Object moves:", "Gen0 collections:", "Gen1 collections:", "Page Faults", "User Time"]
    {
        assert_eq!(ours.after(label), theirs.after(label), "{label}");
    }
    assert_eq!(ours.calls(), theirs.calls());
    assert_resolves_more(&ours.allocations(), theirs.allocations());
    assert_eq!(ours.snapshots(), theirs.snapshots());
    assert_eq!(ours.samples()["Events:Spin ()"], theirs.samples()["Events:Spin ()"]);
    assert!(ours.thread_names().contains(&"Größe 2"));
    let traces = Printed::of(&scratch, &["--traces", "--verbose", "ours.mlpd"]).0;
    assert!(traces.contains("references from: Knoten[]"));
    for defect in ["unmatched leave", "unresolved class", "unknown method", "time went backwards"] {
        assert!(!traces.contains(defect), "{defect}");
    }

    let unpacked = run(scratch.command("sh").args(["-c", "gzip -dc <stock.mlpd >plain.mlpd"])).ok();
    assert_eq!(unpacked.stderr, "");
    let (ours, theirs) = (managed_counts(&scratch, "ours.mlpd"), managed_counts(&scratch, "plain.mlpd"));
    // Mono's own events can be late for its sync points, and then they are for ours.
    let broken: Vec<_> = ours
        .keys()
        .filter(|what| what.starts_with("broken in file") && !what.contains("sync point"))
        .collect();
    assert!(broken.is_empty(), "{broken:?}");
    assert!(
        theirs.keys().any(|what| what.ends_with("vtable used before its definition")),
        "the check sees nothing"
    );
    let regrouped = [
        "broken",
        "sync Periodic",
        "Synchronization",
        "Counter",
        "Jit",
        "ClassLoad",
        "VTable",
        "ThreadName",
        "Unmanaged",
    ];
    for (what, count) in &theirs {
        if !what.ends_with("LeaveEvent") && !regrouped.iter().any(|start| what.starts_with(start)) {
            assert_eq!(ours.get(what), Some(count), "{what}");
        }
    }
}

#[test]
fn a_cut_stock_file_is_read_as_far_as_it_goes() {
    let scratch = with_stock_log();
    let whole = fs::read(scratch.path("stock.mlpd")).unwrap();
    fs::write(scratch.path("cut.mlpd"), &whole[..whole.len() * 3 / 4]).unwrap();
    let report = scratch.ringtrace(["report", "--json", "cut.mlpd"]).ok().says("cut short").json();
    assert_eq!(report["complete"], false);
    assert!(number(&report["events"]) > 1000);
    scratch.ringtrace(["report", "--strict", "cut.mlpd"]).exits(2);
}

#[test]
fn gaps_in_a_trace_do_not_crash_monos_readers() {
    let mut catalog = Catalog::default();
    let process = catalog.add_process(Process::with(|process| process.start_ns = 1 << 60));
    let [first, second] =
        [(); 2].map(|()| catalog.add_thread(Thread::with(|thread| thread.process = process)));
    let image =
        catalog.add_image(Image::with(|image| (image.name, image.build_id) = ("a".into(), "no guid".into())));
    let class = catalog.add_class(Class::with(|class| (class.name, class.image) = ("Kept".into(), image)));
    let object =
        |address, size, references| Managed::HeapObject { class, address, size, generation: 1, references };
    let gaps = [
        object(0x100, 16, &[]),
        Managed::HeapEnd {},
        Managed::HeapBegin {},
        Managed::HeapEnd {},
        Managed::Image { image, is_unload: true },
        Managed::AotId { id: "no guid" },
        Managed::HeapBegin {},
        Managed::GcRoots { pairs: &[8, 0x100, 16, 0x900] },
        object(0x100, 16, &[8, 0x200]),
        object(0x100, 0, &[16, 0x100]),
        object(0x300, 0, &[8, 0x100]),
    ];
    let allocation = Event::Alloc { address: 0x100, size: 16, class, stack: StackId::NONE };

    let scratch = Scratch::new();
    let mut writer = Writer::new(File::create(scratch.path("gaps.mlpd")).unwrap(), WriterOptions::default());
    for (thread, events) in [(first, &gaps.map(Event::Managed)[..]), (second, &[allocation])] {
        let mut batch = Batch::default();
        batch.reset(thread);
        (1 << 60..).zip(events).for_each(|(time, event)| batch.push(time, event));
        writer.events(&catalog, &batch).unwrap();
    }
    writer.finish(&catalog).unwrap();

    let printed = Printed::of(&scratch, &["--traces", "--verbose", "gaps.mlpd"]);
    assert_eq!(printed.snapshots(), [(0, 0), (16 + 8, 2)]);
    assert_eq!(printed.after("Total memory allocated:"), [16, 1]);
    let counts = managed_counts(&scratch, "gaps.mlpd");
    assert_eq!((counts["ImageUnloadEvent"], counts["HeapEndEvent"]), (1, 2));
    assert!(!counts.keys().any(|what| what.starts_with("broken")), "{counts:?}");
}

#[test]
fn a_recording_with_threads_and_collections_obeys_every_rule() {
    let scratch = Scratch::new();
    let exe = scratch.csharp("aot/Events.cs", &[]);
    scratch.ringtrace(["record", "--calls", "--alloc", "--heapshot", "--", "mono", &exe]).ok();
    scratch.ringtrace(["export", "trace.rtrace", "-o", "ours.mlpd"]).ok();
    let printed = Printed::whole(&scratch, "ours.mlpd");
    assert_eq!((printed.calls()["Events:Step (int)"], printed.allocations()["Knoten"]), (600, 600));
    let traces = Printed::of(&scratch, &["--traces", "ours.mlpd"]).0;
    assert!(traces.contains("references from: Knoten[]") && !traces.contains("unmatched leave"));
    let counts = managed_counts(&scratch, "ours.mlpd");
    assert!(
        counts["sync WorldStop"] >= 13 && counts["sync WorldStart"] == counts["sync WorldStop"],
        "{counts:?}"
    );
    // A thread that loses the processor in the middle of an event delivers it late.
    let broken =
        counts.keys().filter(|what| what.starts_with("broken in file") && !what.contains("sync point"));
    assert_eq!(broken.count(), 0, "{counts:?}");
}

#[test]
fn a_rust_trace_becomes_mlpd() {
    let scratch = Scratch::new();
    let session = ringtrace::Session::builder().output(scratch.path("rust.rtrace")).start().unwrap();
    for _ in 0..5 {
        let _outer = ringtrace::span!("outer");
        (0..3).for_each(|_| drop(ringtrace::span!("inner")));
        ringtrace::mark!("instant");
    }
    session.finish().unwrap();
    scratch.ringtrace(["export", "rust.rtrace", "-o", "rust.mlpd"]).ok().says("left out 5 such events");
    let calls = Printed::whole(&scratch, "rust.mlpd").calls();
    let of = |span: &str| calls.iter().find(|(name, _)| name.ends_with(span)).map(|(_, &count)| count);
    assert_eq!((of("outer"), of("inner")), (Some(5), Some(15)));
}
