//! The project's speed targets, each as a ratio within this run.

use crate::Table;
use crate::cases::*;

enum Goal {
    AtMost(f64),
    AtLeast(f64),
}

pub fn print(table: &Table, overlaps: &[(&str, f64)]) {
    use Goal::{AtLeast, AtMost};
    let ratio = |above: Option<f64>, below: Option<f64>| Some(above? / below?);
    let pair = |workload, tracer| {
        ratio(table.seconds(workload, tracer), table.row(workload, tracer).map(|row| row.units as f64))
    };
    let floors = |tracer| ratio(pair(SPAN, tracer), pair(SPAN, "two `rdtsc`"));
    let less_added = |workload, peer, ours| ratio(table.added(workload, peer), table.added(workload, ours));
    let threads = |tracer| ratio(pair(THREADS, "ringtrace, 1"), pair(THREADS, tracer));
    let peers =
        ["tracy-client", "fastrace", "puffin", "measureme"].into_iter().filter_map(|peer| pair(SPAN, peer));
    let sampled = table.seconds(CHURN_SAMPLED, "ringtrace, `alloc-sample=512K`");
    let aot_seconds = |tracer| table.seconds(COMPILER_ALLOC, tracer);
    // The worse of recording and reporting.
    let growth = |workload, figure: fn(&Table, &str, &str) -> Option<f64>| {
        let each = SCALED
            .map(|[small, large]| ratio(figure(table, workload, large), figure(table, workload, small)));
        each.into_iter().flatten().reduce(f64::max)
    };

    let of_stock = STOCK.into_iter().flat_map(|(workload, _, calls)| {
        let a_call = table.added(workload, PATCHED).map(|added| added / calls as f64);
        let slowdown = ratio(table.seconds(workload, ADAPTIVE), table.seconds(workload, "plain"));
        let overlap = overlaps.iter().find(|(name, _)| *name == workload).map(|(_, overlap)| *overlap);
        let targets = [
            ("`--patch --adaptive`, to the plain run", slowdown, AtMost(1.5)),
            (
                "sampled allocations, to the plain run",
                ratio(table.seconds(workload, ALLOC_SAMPLED), table.seconds(workload, "plain")),
                AtMost(1.03),
            ),
            ("its overlap with perf", overlap, AtLeast(0.85)),
            ("a timed call, to two `rdtsc`", ratio(a_call, pair(SPAN, "two `rdtsc`")), AtMost(1.1)),
            ("uftrace's added time, to ours", less_added(workload, UFTRACE_PATCHED, PATCHED), AtLeast(4.0)),
            (
                "added time of `counts`, to `calls`",
                less_added(workload, PATCHED_COUNTS, PATCHED),
                AtMost(0.5),
            ),
        ];
        targets.map(|(measure, found, goal)| (format!("{workload}: {measure}"), found, goal))
    });
    let targets = [
        ("cc1 with no plan: added seconds", table.added(CC1, "with no plan"), AtMost(0.5)),
        ("cc1 with a kept plan: added seconds", table.added(CC1, "with a kept plan"), AtMost(0.1)),
        (
            "Redis with `waits`, to the plain run",
            ratio(table.seconds(REDIS, "`--waits`"), table.seconds(REDIS, "plain")),
            AtMost(1.10),
        ),
        ("Rust span, to two `rdtsc`", floors("ringtrace"), AtMost(1.10)),
        ("the same with `counts`", floors("ringtrace, `counts`"), AtMost(0.6)),
        ("the same, counted by `adaptive`", floors("ringtrace, `adaptive`"), AtMost(0.15)),
        ("the same while off", floors("ringtrace, off"), AtMost(0.05)),
        (
            "the fastest peer's span, to ours",
            ratio(peers.reduce(f64::min), pair(SPAN, "ringtrace")),
            AtLeast(1.0),
        ),
        (
            "99.99th percentile, to the floor's",
            ratio(pair(TAIL, "ringtrace, `on-full=drop`"), pair(TAIL, "two `rdtsc`")),
            AtMost(10.0),
        ),
        ("events a second of 2 threads, to 1", threads("ringtrace, 2"), AtLeast(0.9)),
        ("of 8 threads", threads("ringtrace, 8"), AtLeast(0.9)),
        ("of 64 threads", threads("ringtrace, 64"), AtLeast(0.9)),
        (
            "tracing-chrome's span, to the layer's",
            ratio(pair(LAYER, "tracing-chrome"), pair(LAYER, "ringtrace")),
            AtLeast(5.0),
        ),
        ("`fib.c`: uftrace's added time, to ours", less_added(FIB_C, "uftrace", "ringtrace"), AtLeast(3.0)),
        (
            "`fib.c`: added time of `counts`, to `calls`",
            less_added(FIB_C, "ringtrace, `counts`", "ringtrace"),
            AtMost(0.5),
        ),
        (
            "compiler: added time of `adaptive`, to `calls`",
            less_added(COMPILER, "ringtrace, `adaptive`", "ringtrace"),
            AtMost(0.7),
        ),
        (
            "`Fib.cs`: `log`'s added time, to ours",
            less_added(FIB_CS, "Mono `log`", "ringtrace"),
            AtLeast(10.0),
        ),
        (
            "compiler: `log`'s added time, to ours",
            less_added(COMPILER, "Mono `log`", "ringtrace"),
            AtLeast(10.0),
        ),
        ("the same, writing `.mlpd`", less_added(COMPILER, "Mono `log`", "ringtrace, `.mlpd`"), AtLeast(8.0)),
        ("compiler: bytes an event", table.bytes_an_event(COMPILER, "ringtrace"), AtMost(1.0)),
        (
            "compiler: `log`'s file, to ours",
            ratio(table.bytes(COMPILER, "Mono `log`"), table.bytes(COMPILER, "ringtrace")),
            AtLeast(5.0),
        ),
        (
            "`mprof-report`'s time, to ours",
            ratio(table.seconds(REPORT, "`mprof-report`"), table.seconds(REPORT, "`ringtrace report`")),
            AtLeast(2.5),
        ),
        (
            "compiler: time under our `aot`, to the plain run",
            ratio(aot_seconds("ringtrace, `aot`"), aot_seconds("plain")),
            AtMost(1.03),
        ),
        (
            "empty program under `log`: added ms",
            table.added(EMPTY, "ringtrace, `log`").map(|added| added * 1e3),
            AtMost(30.0),
        ),
        (
            "`Churn.cs`: `gcalloc`'s added time, to ours",
            less_added(CHURN_CS, "Mono `log`", "ringtrace"),
            AtLeast(30.0),
        ),
        (
            "compiler: `gcalloc`'s added time, to ours",
            less_added(COMPILER_ALLOC, "Mono `log`, `gcalloc`", "ringtrace, `alloc`"),
            AtLeast(8.0),
        ),
        (
            "`churn.c`: heaptrack's added time, to ours",
            less_added(CHURN_C, "heaptrack", "ringtrace"),
            AtLeast(6.0),
        ),
        (
            "`churn.c`: `heaptrack_print`'s time, to our report's",
            ratio(
                table.seconds(CHURN_REPORT, "`heaptrack_print`"),
                table.seconds(CHURN_REPORT, "`ringtrace report`"),
            ),
            AtLeast(2.0),
        ),
        (
            "Redis with sampled allocations, to the plain run",
            ratio(table.seconds(REDIS, ALLOC_SAMPLED), table.seconds(REDIS, "plain")),
            AtMost(1.03),
        ),
        (
            "`churn.c` sampled, to the plain run",
            ratio(sampled, table.seconds(CHURN_SAMPLED, "plain")),
            AtMost(1.75),
        ),
        (
            "200 `ls` under `alloc`, to the plain run",
            ratio(table.seconds(MANY_LS, "ringtrace, `alloc`"), table.seconds(MANY_LS, "plain")),
            AtMost(1.6),
        ),
        ("Rust: dhat's added time, to ours", less_added(CHURN_RUST, "dhat", "ringtrace"), AtLeast(20.0)),
        ("ten times the events: time", growth(MORE_EVENTS, Table::seconds), AtMost(11.0)),
        ("ten times the events: memory", growth(MORE_EVENTS, Table::peak_mib), AtMost(1.1)),
        ("ten times the threads: time", growth(MORE_THREADS, Table::seconds), AtMost(11.0)),
        ("ten times the methods: time", growth(MORE_METHODS, Table::seconds), AtMost(11.0)),
    ];
    println!("| Measure | Found | Target | Met |\n|---|---:|---|---|");
    for (measure, found, goal) in
        of_stock.chain(targets.map(|(measure, found, goal)| (measure.into(), found, goal)))
    {
        let Some(found) = found else { continue };
        let (target, is_met) = match goal {
            AtMost(limit) => (format!("at most {limit}"), found <= limit),
            AtLeast(limit) => (format!("at least {limit}"), found >= limit),
        };
        println!("| {measure} | {found:.2} | {target} | {} |", if is_met { "yes" } else { "**no**" });
    }
}
