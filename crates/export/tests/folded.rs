//! Folded stacks, as the inferno crate reads them.

use ringtrace_analysis::{Analysis, Config, Scope};
use ringtrace_trace::{Batch, Catalog, Event, Exit, Method, Process, Sink, Thread};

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
    ringtrace_export::write_folded(&mut folded, &analysis.report(&catalog, &Scope::default()), None).unwrap();
    inferno::flamegraph::from_reader(&mut Default::default(), &*folded, &mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    assert_eq!(svg.matches("<title>").count(), names.len() + 1);
    assert!(svg.contains("<title>all (280 samples, 100%)"));
    for (index, (_, drawn)) in (1..).zip(names) {
        assert!(svg.contains(&format!("<title>{drawn} ({} samples,", index * 10)), "{drawn}");
    }
}
