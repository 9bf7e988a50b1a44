//! Folded stacks, as the inferno crate reads them.

use ringtrace_analysis::{Analysis, Config, Scope};
use ringtrace_export::Weight;
use ringtrace_trace::{
    Batch, Catalog, Event, Exit, Method, MethodKind, Process, Sink, Stack, StackId, Thread,
};

#[test]
fn inferno_reads_each_name_as_one_frame_with_its_own_weight() {
    // Each name as recorded, and as drawn.
    let names = [
        ("plain", "plain"),
        ("read::<[u8; 4]>", "read::&lt;[u8, 4]&gt;"),
        ("retry 3", "retry_3"),
        ("version 1.5", "version_1.5"),
        ("# heading", "_# heading"),
        ("two\nlines\0", "two lines"),
        (" ", "[unknown]"),
    ];
    let mut catalog = Catalog::default();
    let process = catalog.add_process(Process::with(|process| process.is_timed = true));
    let mut batch = Batch::default();
    batch.reset(catalog.add_thread(Thread::with(|thread| thread.process = process)));
    for (index, (name, _)) in (1..).zip(names) {
        let method = catalog.add_method(Method::with(|method| method.name = name.into()));
        batch.push(index * 1000, &Event::Enter(method));
        batch.push(index * 1010, &Event::Leave(Exit::Return));
    }
    let mut analysis = Analysis::new(Config::default());
    analysis.events(&catalog, &batch).unwrap();
    analysis.finish(&catalog).unwrap();

    let (mut folded, mut svg) = (Vec::new(), Vec::new());
    ringtrace_export::write_folded(&mut folded, &analysis.report(&catalog, &Scope::default()), None, true)
        .unwrap();
    inferno::flamegraph::from_reader(&mut Default::default(), &*folded, &mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    assert_eq!(svg.matches("<title>").count(), names.len() + 1);
    assert!(svg.contains("<title>all (280 samples, 100%)"));
    for (index, (_, drawn)) in (1..).zip(names) {
        assert!(svg.contains(&format!("<title>{drawn} ({} samples,", index * 10)), "{drawn}");
    }
}

#[test]
fn an_adaptive_trace_has_its_counted_calls_and_keeps_the_tracer_apart() {
    const MS: u64 = 1_000_000;
    let mut catalog = Catalog::default();
    let process = catalog
        .add_process(Process::with(|it| (it.is_timed, it.is_adaptive, it.sample_hz) = (true, true, 1000)));
    let thread = catalog.add_thread(Thread::with(|thread| thread.process = process));
    let mut define = |name: &str, kind, parent| {
        let method = catalog.add_method(Method::with(|it| (it.name, it.kind) = (name.into(), kind)));
        (method, catalog.add_stack(Stack::with(|it| (it.parent, it.method) = (parent, method))))
    };
    let (main, in_main) = define("Main", MethodKind::Managed, StackId::NONE);
    let (step, in_step) = define("Step", MethodKind::Managed, in_main);
    let (_, in_tracer) = define("tracer", MethodKind::Tracer, in_step);
    let (_, in_jit) = define("jit", MethodKind::Jit, in_main);
    let mut batch = Batch::default();
    batch.reset(thread);
    batch.push(0, &Event::Enter(main));
    for stack in [in_step, in_step, in_step, in_tracer, in_tracer, in_jit] {
        batch.push(MS, &Event::Sample { thread, stack, address: 0 });
    }
    batch.push(MS, &Event::Counted { thread, method: step, calls: 700 });
    batch.push(10 * MS, &Event::Leave(Exit::Return));
    let mut analysis = Analysis::new(Config::default());
    analysis.events(&catalog, &batch).unwrap();
    let report = analysis.report(&catalog, &Scope::default());

    for (weight, expected) in [
        (Weight::Time, "Main 4000000\nMain;[JIT] 1000000\nMain;Step 3000000\n"),
        (Weight::Calls, "Main 1\nMain;Step 700\n"),
        (Weight::Samples, "Main;Step 3\n[JIT] 1\n[tracer] 2\n"),
    ] {
        let mut folded = Vec::new();
        ringtrace_export::write_folded(&mut folded, &report, Some(weight), true).unwrap();
        assert_eq!(String::from_utf8(folded).unwrap(), expected);
    }
}
