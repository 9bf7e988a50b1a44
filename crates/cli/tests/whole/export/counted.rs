//! Exports of a trace in which most calls were only counted.

use std::fs::File;

use ringtrace_trace::{
    Batch, Catalog, Ending, Event, Exit, Method, MethodKind, Process, Sink, Stack, StackId, Thread, ThreadId,
    TraceWriter,
};
use serde_json::Value;

use super::page::start_browser;
use super::{export, exported_text};
use crate::support::Scratch;

const MS: u64 = 1_000_000;

/// `main` lasts 10 ms. Samples find 6 of them in `step`, which is counted 9,000 times, and 1 in the tracer.
fn counted_shop() -> Scratch {
    let mut catalog = Catalog::default();
    let process = catalog.add_process(Process::with(|it| {
        (it.pid, it.command, it.end_ns, it.ending) = (7, vec!["shop".into()], 10 * MS, Ending::Exited(0));
        (it.has_calls, it.is_timed, it.is_adaptive, it.sample_hz) = (true, true, true, 1000);
    }));
    let thread = catalog.add_thread(Thread::with(|it| (it.process, it.os_id) = (process, 7)));
    let mut define = |name: &str, kind, parent| {
        let method = catalog.add_method(Method::with(|it| (it.name, it.kind) = (name.into(), kind)));
        (method, catalog.add_stack(Stack::with(|it| (it.parent, it.method) = (parent, method))))
    };
    let (main, in_main) = define("main", MethodKind::Function, StackId::NONE);
    let (step, in_step) = define("step", MethodKind::Function, in_main);
    let (_, in_tracer) = define("[ringtrace]", MethodKind::Tracer, in_step);
    let [mut calls, mut others] = <[Batch; 2]>::default();
    calls.reset(thread);
    calls.push(0, &Event::Enter(main));
    calls.push(10 * MS, &Event::Leave(Exit::Return));
    others.reset(ThreadId::NONE);
    for stack in [in_step; 6].into_iter().chain([in_tracer]) {
        others.push(MS, &Event::Sample { thread, stack, address: 0 });
    }
    others.push(10 * MS, &Event::Counted { thread, method: step, calls: 9000 });

    let scratch = Scratch::new();
    let mut writer = TraceWriter::new(File::create(scratch.path("shop.rtrace")).unwrap());
    [calls, others].iter().for_each(|batch| writer.events(&catalog, batch).unwrap());
    writer.finish(&catalog).unwrap();
    scratch
}

#[test]
fn each_format_has_the_counted_calls_or_says_that_it_lacks_them() {
    let scratch = counted_shop();
    assert_eq!(exported_text(&scratch, "folded", &[]), "main 3000000\nmain;step 6000000\n");
    assert!(exported_text(&scratch, "flamegraph", &[]).contains("shop: time (estimated)"));
    assert!(exported_text(&scratch, "speedscope", &[]).contains("shop (timed calls only)"));
    let chrome: Value = serde_json::from_str(&exported_text(&scratch, "chrome", &[])).unwrap();
    let counted = chrome["traceEvents"].as_array().unwrap().iter().find(|it| it["cat"] == "counted").unwrap();
    assert_eq!((&counted["name"], &counted["args"]["calls"]), (&"step".into(), &9000.into()));
    for format in ["folded", "pprof", "perfetto", "speedscope", "mlpd"] {
        let said = export(&scratch, format, &[]).ok().stderr;
        assert!(said.contains("counted") && said.replace(',', "").contains("9000"), "{format}: {said}");
    }
}

#[test]
fn the_page_marks_estimates() {
    let (_turn, mut browser) = start_browser();
    let scratch = counted_shop();
    scratch.ringtrace(["export", "shop.rtrace", "-o", "report.html"]).ok();
    browser.open(&scratch.path("report.html"));
    browser.tab("Methods");
    assert_eq!(
        browser.texts("#methods tbody td")[..8],
        ["step", "9,000", "≈6.00 ms", "≈6.00 ms", "0", "–", "–", "–"]
    );
    assert!(browser.texts(".tile b").contains(&"≈ 1.00 ms".into()));
}
