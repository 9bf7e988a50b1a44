//! What is run, and how to tell what it recorded.

pub const SPAN: &str = "Rust span";
pub const TAIL: &str = "Rust span, 99.99th percentile";
pub const THREADS: &str = "Rust span, busy threads";
pub const LAYER: &str = "`tracing` span";
pub const LUA: &str = "stock Lua";
pub const SQLITE: &str = "stock SQLite";
pub const JAQ: &str = "stock jaq";
/// Programs as their users build them, each with its command and about how many calls it makes.
pub const STOCK: [(&str, &str, u64); 3] = [
    (LUA, "./lua work.lua", 120_000_000),
    (SQLITE, "./sqlite", 55_000_000),
    (JAQ, "./jaq -n -f work.jq", 171_000_000),
];
pub const ADAPTIVE: &str = "`--patch --adaptive`";
pub const PATCHED: &str = "`--patch`";
pub const PATCHED_COUNTS: &str = "`--patch --counts`";
pub const ALLOC_SAMPLED: &str = "`--alloc-sample 512K`";
pub const CHURN_REPORT: &str = "`churn.c`: the report";
pub const UFTRACE_PATCHED: &str = "uftrace `-P`";
pub const CC1: &str = "stock cc1, on an empty file";
pub const REDIS: &str = "Redis under its benchmark";
pub const FIB_C: &str = "`fib.c 35`";
pub const FIB_CS: &str = "`Fib.cs`";
pub const COMPILER: &str = "C# compiler, calls";
pub const REPORT: &str = "C# compiler, calls: the report";
pub const COMPILER_ALLOC: &str = "C# compiler, as installed";
pub const EMPTY: &str = "empty C# program";
pub const CHURN_C: &str = "`churn.c`";
pub const CHURN_SAMPLED: &str = "`churn.c 50000000`";
pub const CHURN_CS: &str = "`Churn.cs`";
pub const CHURN_RUST: &str = "Rust allocations";
pub const MANY_LS: &str = "a shell loop of 200 `ls`";
pub const MORE_EVENTS: &str = "scale: 10 million events";
pub const MORE_THREADS: &str = "scale: 2,000 threads";
pub const MORE_METHODS: &str = "scale: 20,000 methods";
/// The runs of a workload that is scaled: each command, then the same with ten times as much.
pub const SCALED: [[&str; 2]; 2] = [["`record`", "`record`, ten times"], ["`report`", "`report`, ten times"]];

/// How a run is checked. Each command prints how many of the case's units were recorded.
#[derive(Clone, Debug)]
pub enum Check {
    /// Only that it succeeds.
    None,
    /// The same, after this command has prepared for it.
    After(&'static str),
    /// The program prints its own time, events, bytes and peak memory.
    Spans,
    /// `file` holds the recording, with `events` for each unit, and `count` prints exactly the units.
    Exactly { file: &'static str, events: u64, count: String },
    /// The same, where the number differs a little from run to run.
    About { file: &'static str, events: u64, count: String },
}

#[derive(Clone, Debug)]
pub struct Case {
    pub workload: &'static str,
    pub tracer: &'static str,
    /// Words, split at spaces.
    pub command: String,
    pub units: u64,
    pub check: Check,
}

/// The sum of the numbers in the first column that `command` prints.
fn sum(command: &str) -> String {
    format!("{command} | awk '{{ total += $1 }} END {{ printf \"%.0f\", total }}'")
}

fn in_report(query: &str) -> String {
    let report = "ringtrace report --json --strict --only methods,allocations trace.rtrace";
    sum(&format!("{report} > report.json; jq '{query}' report.json"))
}

fn our_calls(name: &str) -> String {
    in_report(&format!(".methods[] | select(.name | startswith(\"{name}\")) | .calls"))
}

fn stock_calls(file: &str, name: &str) -> String {
    sum(&format!(
        "mprof-report --reports=call --verbose {file} | grep -P '^ *[0-9]+ +[0-9]+ +[0-9]+ {name}' | awk '{{ print $3 }}'"
    ))
}

fn stock_objects(class: &str) -> String {
    sum(&format!(
        "mprof-report --reports=alloc --verbose stock.mlpd | grep -P '^ *[0-9]+ +[0-9]+ +[0-9]+ {class}' | awk '{{ print $2 }}'"
    ))
}

pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |workload, tracer, command: &str, units, check| {
        cases.push(Case { workload, tracer, command: command.into(), units, check });
    };
    let exactly = |file, events, count: String| Check::Exactly { file, events, count };
    let about = |file, events, count: String| Check::About { file, events, count };

    let spans = [
        (SPAN, "two `rdtsc`", "floor", 64_000_000, 0),
        (SPAN, "ringtrace", "calls", 64_000_000, 0),
        (SPAN, "ringtrace, `counts`", "counts", 64_000_000, 0),
        (SPAN, "ringtrace, `adaptive`", "adaptive", 640_000_000, 0),
        (SPAN, "ringtrace, off", "off", 640_000_000, 0),
        (SPAN, "tracy-client", "tracy-client", 4_000_000, 0),
        (SPAN, "fastrace", "fastrace", 4_000_000, 0),
        (SPAN, "puffin", "puffin", 4_000_000, 0),
        (SPAN, "measureme", "measureme", 4_000_000, 0),
        (TAIL, "two `rdtsc`", "floor-tail", 10_000_000, 0),
        (TAIL, "ringtrace, `on-full=drop`", "calls-tail", 10_000_000, 0),
        (THREADS, "ringtrace, 1", "calls", 64_000_000, 1),
        (THREADS, "ringtrace, 2", "calls", 64_000_000, 2),
        (THREADS, "ringtrace, 8", "calls", 64_000_000, 8),
        (THREADS, "ringtrace, 64", "calls", 64_000_000, 64),
        (LAYER, "ringtrace", "layer", 4_000_000, 0),
        (LAYER, "tracing-chrome", "tracing-chrome", 500_000, 0),
    ];
    for (workload, tracer, name, count, threads) in spans {
        add(workload, tracer, &format!("spans {name} {count} {threads}"), count, Check::Spans);
    }

    for (workload, command, calls) in STOCK {
        add(workload, "plain", command, calls, Check::None);
        for tracer in [ADAPTIVE, PATCHED, PATCHED_COUNTS] {
            let record = format!("ringtrace record {} -- {command}", tracer.trim_matches('`'));
            add(workload, tracer, &record, calls, about("trace.rtrace", 2, our_calls("")));
        }
        add(
            workload,
            ALLOC_SAMPLED,
            &format!("ringtrace record --alloc-sample 512K -- {command}"),
            0,
            Check::None,
        );
        let perf = format!("perf record -q -N -e cpu-clock:u -F 10000 -o perf.data {command}");
        add(workload, "perf, 10,000 samples a second", &perf, 0, Check::None);
    }
    // uftrace crashes on Lua's `longjmp` unless it leaves return addresses alone, and only estimates returns.
    for (workload, command, calls) in STOCK {
        let estimate = if workload == LUA { "--estimate-return " } else { "" };
        let uftrace = format!("uftrace record --no-event --no-libcall {estimate}-P . {command}");
        add(workload, UFTRACE_PATCHED, &uftrace, calls, Check::After("rm -rf uftrace.data*"));
    }

    let (compile, record) = ("./cc1 -quiet /dev/null -o /dev/null", "ringtrace record --patch --adaptive --");
    add(CC1, "plain", compile, 0, Check::None);
    // A file that has been touched is planned anew.
    add(CC1, "with no plan", &format!("{record} {compile}"), 0, Check::After("touch cc1"));
    add(CC1, "with a kept plan", &format!("{record} {compile}"), 0, Check::None);

    add(REDIS, "plain", "sh redis.sh", 0, Check::None);
    add(
        REDIS,
        ALLOC_SAMPLED,
        "sh redis.sh ringtrace record --alloc-sample 512K --",
        0,
        Check::After("rm -f trace.rtrace"),
    );
    add(REDIS, "`--waits`", "sh redis.sh ringtrace record --waits --", 0, Check::After("rm -f trace.rtrace"));

    let fib = 29_860_703;
    let uftrace_calls = sum("uftrace report -d uftrace.data -f call | grep ' fib$'");
    add(FIB_C, "plain", "./fib 35", fib, Check::None);
    add(
        FIB_C,
        "ringtrace",
        "ringtrace record -- ./fib 35",
        fib,
        exactly("trace.rtrace", 2, our_calls("fib")),
    );
    for (tracer, flag) in [("ringtrace, `counts`", "--counts"), ("ringtrace, `adaptive`", "--adaptive")] {
        let record = format!("ringtrace record {flag} -- ./fib 35");
        add(FIB_C, tracer, &record, fib, exactly("trace.rtrace", 2, our_calls("fib")));
    }
    add(
        FIB_C,
        "uftrace",
        "uftrace record --no-libcall ./fib 35",
        fib,
        exactly("uftrace.data", 2, uftrace_calls),
    );

    let (fib, stock) = (7_049_155, "mono --profile=log:nodefaults,calls,calldepth=10000,output=stock.mlpd");
    add(FIB_CS, "plain", "mono Fib.exe", fib, Check::None);
    add(
        FIB_CS,
        "ringtrace",
        "ringtrace record -- mono Fib.exe",
        fib,
        exactly("trace.rtrace", 2, our_calls("FibWorkload:Fib")),
    );
    add(
        FIB_CS,
        "Mono `log`",
        &format!("{stock} Fib.exe"),
        fib,
        exactly("stock.mlpd", 2, stock_calls("stock.mlpd", "FibWorkload:Fib")),
    );

    let (calls, compile) = (31_835_650, "/usr/lib/mono/4.5/mcs.exe -t:library Input.cs");
    let ours = "mono --profile=ringtrace:log,nodefaults,calls,calldepth=10000,output=ours.mlpd";
    add(COMPILER, "plain", &format!("mono -O=-aot {compile}"), calls, Check::None);
    add(
        COMPILER,
        "ringtrace",
        &format!("ringtrace record -- mono -O=-aot {compile}"),
        calls,
        about("trace.rtrace", 2, our_calls("")),
    );
    add(
        COMPILER,
        "ringtrace, `adaptive`",
        &format!("ringtrace record --adaptive -o adaptive.rtrace -- mono -O=-aot {compile}"),
        calls,
        about("adaptive.rtrace", 2, our_calls("").replace("trace.rtrace", "adaptive.rtrace")),
    );
    add(
        COMPILER,
        "ringtrace, `.mlpd`",
        &format!("{ours} -O=-aot {compile}"),
        calls,
        about("ours.mlpd", 2, stock_calls("ours.mlpd", "")),
    );
    add(
        COMPILER,
        "Mono `log`",
        &format!("{stock} -O=-aot {compile}"),
        calls,
        about("stock.mlpd", 2, stock_calls("stock.mlpd", "")),
    );
    add(REPORT, "`ringtrace report`", "ringtrace report trace.rtrace", 0, Check::None);
    add(REPORT, "`mprof-report`", "mprof-report --reports=call stock.mlpd", 0, Check::None);

    let stock = "mono --profile=log:nodefaults,gcalloc,output=stock.mlpd";
    let our_objects = in_report(".allocations.count");
    let objects = 756_000;
    add(COMPILER_ALLOC, "plain", &format!("mono {compile}"), 0, Check::None);
    add(
        COMPILER_ALLOC,
        "ringtrace, `alloc`",
        &format!("ringtrace record --alloc -- mono {compile}"),
        objects,
        about("trace.rtrace", 1, our_objects.clone()),
    );
    add(
        COMPILER_ALLOC,
        "Mono `log`, `gcalloc`",
        &format!("{stock} {compile}"),
        objects,
        about("stock.mlpd", 1, stock_objects("")),
    );
    add(
        COMPILER_ALLOC,
        "ringtrace, `aot`",
        &format!("mono --profile=ringtrace:aot {compile}"),
        0,
        Check::None,
    );
    add(COMPILER_ALLOC, "Mono `aot`", &format!("mono --profile=aot {compile}"), 0, Check::None);

    add(EMPTY, "plain", "mono Empty.exe", 0, Check::None);
    add(EMPTY, "ringtrace, `log`", "mono --profile=ringtrace:log Empty.exe", 0, Check::None);
    add(EMPTY, "Mono `log`", "mono --profile=log Empty.exe", 0, Check::None);

    let our_nodes = in_report(".allocations.types[] | select(.name == \"Node\") | .count");
    add(CHURN_CS, "plain", "mono Churn.exe", 2_000_000, Check::None);
    add(
        CHURN_CS,
        "ringtrace",
        "ringtrace record --alloc -- mono Churn.exe",
        2_000_000,
        exactly("trace.rtrace", 1, our_nodes),
    );
    add(
        CHURN_CS,
        "Mono `log`",
        &format!("{stock} Churn.exe"),
        2_000_000,
        exactly("stock.mlpd", 1, stock_objects("Node$")),
    );

    let heaptrack_calls =
        "heaptrack_print heaptrack.zst | sed -n 's/^calls to allocation functions: \\([0-9]*\\).*/\\1/p'";
    add(CHURN_C, "plain", "./churn", 5_000_000, Check::None);
    add(
        CHURN_C,
        "ringtrace",
        "ringtrace record --alloc -- ./churn",
        5_000_000,
        about("trace.rtrace", 2, our_objects),
    );
    add(
        CHURN_C,
        "heaptrack",
        "heaptrack -o heaptrack ./churn",
        5_000_000,
        about("heaptrack.zst", 2, heaptrack_calls.into()),
    );
    add(CHURN_REPORT, "`ringtrace report`", "ringtrace report trace.rtrace", 0, Check::None);
    add(CHURN_REPORT, "`heaptrack_print`", "heaptrack_print heaptrack.zst", 0, Check::None);
    add(CHURN_SAMPLED, "plain", "./churn 50000000", 50_000_000, Check::None);
    add(
        CHURN_SAMPLED,
        "ringtrace, `alloc-sample=512K`",
        "ringtrace record --alloc-sample 512K -- ./churn 50000000",
        50_000_000,
        Check::None,
    );

    add(CHURN_RUST, "plain", "churn plain 500000", 500_000, Check::None);
    add(
        CHURN_RUST,
        "ringtrace",
        "churn ringtrace 500000",
        500_000,
        about("trace.rtrace", 2, "cat printed".into()),
    );
    add(CHURN_RUST, "dhat", "churn dhat 500000", 500_000, about("dhat-heap.json", 2, "cat printed".into()));

    let listings = "ringtrace report --json --strict trace.rtrace | jq '[.processes[] | select(.command[0] == \"ls\")] | length'";
    add(MANY_LS, "plain", "sh many-ls.sh", 200, Check::None);
    add(
        MANY_LS,
        "ringtrace, `alloc`",
        "ringtrace record --alloc -- sh many-ls.sh",
        200,
        exactly("trace.rtrace", 0, listings.into()),
    );

    let sizes = [
        (MORE_EVENTS, [(1, 100, 5_000_000), (1, 100, 50_000_000)]),
        (MORE_THREADS, [(2000, 100, 100), (20_000, 100, 100)]),
        (MORE_METHODS, [(1, 20_000, 1_000_000), (1, 200_000, 10_000_000)]),
    ];
    for (workload, sizes) in sizes {
        for (size, (threads, methods, calls)) in sizes.into_iter().enumerate() {
            let (record, units) =
                (format!("ringtrace record -- ./scale {threads} {methods} {calls}"), threads * calls);
            add(workload, SCALED[0][size], &record, units, exactly("trace.rtrace", 2, our_calls("method")));
            add(workload, SCALED[1][size], "ringtrace report trace.rtrace", units, Check::None);
        }
    }
    cases
}
