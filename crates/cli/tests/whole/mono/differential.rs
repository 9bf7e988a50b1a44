//! The same program under Mono's log profiler and under ours, read by Mono's own tools.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use serde_json::Value;

use super::mprof::{Mprof, tally};
use super::{ENDING, EVENTS, GUESTS, profile};
use crate::support::{Running, Scratch};

struct Pair {
    scratch: Scratch,
    ours: Mprof,
}

impl Pair {
    #[track_caller]
    fn run(options: &str, args: &[&str]) -> Self {
        let scratch = Scratch::new();
        let start_stock =
            || Running::start(scratch.mono().arg(format!("--profile=log:{options},output=stock")).args(args));
        let mut stock = start_stock();
        let ours = profile(&scratch, &format!("log,{options},output=ours"), args);
        // Mono's own profiler hangs now and then. Ours gets no second try.
        if !stock.ends_within(Duration::from_secs(30)) {
            drop(stock);
            _ = std::fs::remove_file(scratch.path("stock"));
            stock = start_stock();
        }
        assert_eq!((ours.stderr.as_str(), ours.status), ("", stock.wait().status));
        Self { ours: Mprof::read_flawless(&scratch, "ours"), scratch }
    }

    fn stock(&self) -> Mprof {
        Mprof::read(&self.scratch, "stock", &[])
    }

    /// Checks that both reports give `expected`.
    #[track_caller]
    fn give<T: PartialEq + Debug>(&self, expected: T, read: impl Fn(&Mprof) -> T) {
        assert_eq!(read(&self.stock()), expected, "the stock profiler");
        assert_eq!(read(&self.ours), expected, "ours");
    }

    /// Checks that Mono.Profiler.Log finds as many of these events in both, and at least one.
    #[track_caller]
    fn tally_alike(&self, kinds: &[&str]) {
        let [stock, ours] = ["stock", "ours"].map(|file| tally(&self.scratch, file));
        for kind in kinds {
            assert!(stock.contains_key(*kind), "no {kind} in {stock:?}");
            assert_eq!(ours.get(*kind), stock.get(*kind), "{kind}");
        }
    }
}

#[test]
fn throws_and_clauses() {
    let pair = Pair::run("calls", &[&EVENTS, "exceptions"]);
    pair.give(30, |report| report.number("Throws:"));
    pair.give(30, |report| report.number("Executed catch clauses:"));
    pair.give(30, |report| report.calls("Events:Fail ()"));
    pair.give(true, |report| {
        report.number("Methods JITted using mono JIT") > 0 && report.0.contains("Working Set")
    });
    pair.tally_alike(&["ThrowEvent", "ClauseCatch", "ClauseFinally", "ExceptionalLeaveEvent"]);
}

#[test]
fn monitors() {
    let pair = Pair::run("nodefaults,monitor", &[&EVENTS, "monitors"]);
    pair.give(5, |report| report.number("Lock contentions:"));
    pair.give(5, |report| report.number("Lock failures:"));
}

#[test]
fn handles_and_code_buffers() {
    let pair = Pair::run("nodefaults,gchandle,jit", &[&EVENTS, "handles"]);
    assert_eq!(pair.ours.number("JIT helpers:"), pair.stock().number("JIT helpers:"));
    assert_eq!(pair.ours.number("Compiled methods:"), pair.stock().number("Compiled methods:"));
    let report = pair.scratch.report("ours");
    let pinned = report["gc"]["handles"].as_array().unwrap().last().unwrap();
    let sites = pinned["sites"].as_array().unwrap().iter();
    let own: Vec<_> = sites.filter(|site| site["stack"].to_string().contains("Events:Handles")).collect();
    let total = |key| own.iter().map(|site| site[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!((total("created"), total("freed")), (17, 12));
    pair.tally_alike(&["CreatedPinned", "DeletedPinned", "ImageLoadEvent", "AssemblyLoadEvent"]);
}

#[test]
fn finalizers() {
    let pair = Pair::run("nodefaults,finalization,calls,callspec=T:Mortal", &[&EVENTS, "finalizers"]);
    let expected = [("Mortal:.ctor ()".into(), 25), ("Mortal:Finalize ()".into(), 25)].into();
    pair.give(expected, |report| report.calls_where(|name| !name.starts_with("(wrapper")));
    assert!(tally(&pair.scratch, "ours")["GCFinalizeObjectEndEvent"] >= 25);
}

#[test]
fn collections_allocations_and_snapshots() {
    let pair = Pair::run("alloc,heapshot", &[&EVENTS, "collections"]);
    pair.give((600, 9600), |report| report.allocated("Item"));
    pair.give(vec![100, 200, 300, 400, 500, 600, 600], |report| report.in_snapshots("Item"));
    pair.give(7, |report| report.number("Gen1 collections:"));
    pair.give(true, |report| report.number("Object moves:") >= 590);
    pair.tally_alike(&["GCEvent", "HeapBeginEvent", "HeapEndEvent"]);
    assert!(tally(&pair.scratch, "ours")["HeapRootsEvent"] >= 7);
}

#[test]
fn snapshots_at_every_second_collection_and_at_shutdown() {
    let pair = Pair::run("nodefaults,heapshot=2gc,heapshot-on-shutdown", &[&EVENTS, "collections"]);
    pair.give(vec![100, 300, 500, 600], |report| report.in_snapshots("Item"));
}

#[test]
fn call_depth_cuts_at_the_same_frame() {
    let exe = super::shared_program("cases/deep.cs", "deep.exe", &[]);
    let pair = Pair::run("nodefaults,calls,calldepth=40", &[&exe]);
    // Depths 0 to 40, less the runtime's wrapper and Main.
    pair.give((39, 0), |report| (report.calls("P:Down (int)"), report.calls("P:Leaf ()")));
}

#[test]
fn thousands_of_threads() {
    let pair = Pair::run("nodefaults,calls,callspec=program", &[&EVENTS, "threads"]);
    pair.give(2000, |report| report.calls("Events:Work ()"));
    // In the stock file, threads that had the same `pthread_t` are one.
    assert_eq!(pair.ours.0.matches("name: \"wörker ").count(), 2000);
}

#[test]
fn the_thread_pool() {
    let pair = Pair::run("nodefaults,calls,gcalloc", &[&EVENTS, "pool"]);
    pair.give(300, |report| report.calls("Events:Work ()"));
    // The stock profiler may write an allocation before its class.
    assert_eq!(pair.ours.allocated("Item").0, 300);
}

#[test]
fn dynamic_methods_that_are_freed() {
    let pair = Pair::run("nodefaults,calls", &[&EVENTS, "dynamic"]);
    let expected =
        (0..20).map(|index| (format!("(wrapper dynamic-method) object:Made{index} ()"), index + 1));
    pair.give(expected.collect(), |report| report.calls_where(|name| name.contains(":Made")));
}

#[test]
fn transitions_to_native_code() {
    let pair = Pair::run("nodefaults,calls", &[&EVENTS, "sort"]);
    let is_qsort = |name: &str| name.starts_with("(wrapper managed-to-native) Events:qsort");
    pair.give(15, |report| report.calls_where(is_qsort).into_values().sum::<u64>());
    pair.give(15, |report| report.calls("(wrapper native-to-managed) Events:Compare (intptr,intptr)"));
}

#[test]
fn names_beyond_ascii() {
    let pair = Pair::run("nodefaults,calls,gcalloc", &[&EVENTS, "names"]);
    pair.give((7, (7, 112)), |report| (report.calls("Größe:Mäßig_日本 ()"), report.allocated("Größe")));
}

#[test]
fn exit_on_a_worker() {
    let pair = Pair::run("nodefaults,calls,gcalloc", &[&ENDING, "exit"]);
    pair.give((1000, 1000), |report| (report.calls("P:Work ()"), report.allocated("Item").0));
}

#[test]
fn domains_that_are_unloaded() {
    let options = "nodefaults,calls,callspec='N:First,N:Second'";
    let pair = Pair::run(options, &[&EVENTS, "domains", &GUESTS[0], &GUESTS[1]]);
    pair.tally_alike(&[
        "AppDomainLoadEvent",
        "AppDomainUnloadEvent",
        "AppDomainNameEvent",
        "AssemblyUnloadEvent",
    ]);
    // `mprof-report` misreads what follows an image's unload in a stock file, and may never finish.
    let visits = pair.ours.calls_where(|name| name.contains(".Guest:Visit"));
    assert_eq!(Vec::from_iter(visits.into_values()), [22, 11]);
}

#[test]
fn static_roots_name_their_vtables() {
    let pair = Pair::run("nodefaults", &[&EVENTS, "names"]);
    pair.tally_alike(&["StaticsOf:Events", "StaticsOf:System.String"]);
    // Each of four domains has its own, and the later ones may get the addresses of the earlier.
    profile(&pair.scratch, "log,nodefaults,output=ours", &[&EVENTS, "domains", &GUESTS[0]]).ok();
    let found = tally(&pair.scratch, "ours");
    assert_eq!((found["StaticsOf:System.String"], found.get("StaticsOf:?")), (4, None));
}

#[test]
fn the_log_counts_its_own_events() {
    let pair = Pair::run("calls,alloc", &[&EVENTS, "exceptions"]);
    let [stock, ours] = ["stock", "ours"].map(|file| pair.scratch.report(file));
    let counters = |report: &Value| -> BTreeMap<String, u64> {
        let all = report["counters"].as_array().unwrap().iter();
        all.filter_map(|it| {
            Some((it["name"].as_str()?.strip_prefix("Event: ")?.into(), it["last"].as_u64()?))
        })
        .collect()
    };
    let (stock, ours) = (counters(&stock), counters(&ours));
    let missing: Vec<_> = stock.keys().filter(|name| !ours.contains_key(*name)).collect();
    assert_eq!(
        missing,
        ["Performance counter descriptors", "Performance counter samples", "Sample binaries"]
    );
    assert_eq!((ours.len() + missing.len(), ours["Exception throws"]), (stock.len(), 30));

    let found = tally(&pair.scratch, "ours");
    for (name, kind) in [
        ("Method entries", "EnterEvent"),
        ("Method exits", "LeaveEvent"),
        ("GC allocations", "AllocationEvent"),
        ("Class loads", "ClassLoadEvent"),
        ("Image loads", "ImageLoadEvent"),
        ("Domain names", "AppDomainNameEvent"),
    ] {
        assert_eq!(ours[name], found[kind], "{name}");
    }
    pair.give(true, |report| report.0.contains("Event: Method entries"));
}

#[test]
fn samples() {
    // No two runs have the same samples, and on a busy machine the stock profiler's may be next to none.
    let scratch = Scratch::new();
    profile(&scratch, "log,nodefaults,sample-real=500,output=ours", &[&EVENTS, "busy"]).ok();
    assert!(Mprof::read_flawless(&scratch, "ours").number("Managed hits:") > 10);
    let samples = Mprof::read(&scratch, "ours", &["--reports=sample"]).0;
    for name in ["Events:Spin ()", "System.Collections.Generic.ArraySortHelper`1", "memset"] {
        assert!(samples.contains(name), "no {name} in:\n{samples}");
    }
}
