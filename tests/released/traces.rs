//! A trace of each released format version opens whole. The files in `data/` never change: each was
//! written once from the content below, which has every kind of definition and event of the first release.

use crate::support;

use ringtrace::{
    ArgumentRole, Batch, Catalog, Class, ClassId, Counter, CounterId, Ending, Event, Exit, Image, ImageId,
    Method, MethodId, MethodKind, Note, Process, ProcessId, Sink, StackId, Thread, ThreadId,
};
use ringtrace_trace::{Field, Instance, ManagedEvent, Stack, TraceWriter};

fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    let process = catalog.add_process(Process::with(|process| {
        (process.pid, process.parent_pid, process.command) = (42, 41, vec!["mono".into(), "app.exe".into()]);
        (process.host, process.options, process.runtime) =
            ("host".into(), "calls,alloc".into(), "Mono 6.8".into());
        (process.start_ns, process.start_unix_ns, process.end_ns, process.ending) =
            (1000, 1 << 60, 90_000, Ending::Exited(3));
        (process.has_calls, process.is_timed, process.has_allocations, process.sample_hz) =
            (true, true, true, 100);
    }));
    catalog.add_thread(Thread::with(|thread| {
        (thread.process, thread.os_id, thread.name) = (process, 43, "m\u{e4}in".into())
    }));
    let image = catalog.add_image(Image::with(|image| {
        (image.name, image.path, image.is_main) = ("app".into(), "/app.exe".into(), true);
        image.build_id = "00112233-4455-6677-8899-AABBCCDDEEFF".into();
    }));
    let library = catalog.add_image(Image::with(|image| {
        (image.name, image.bias, image.start, image.end) = ("libc.so.6".into(), 1, 2, 3)
    }));
    let item = catalog.add_class(Class::with(|class| {
        (class.name, class.aot_name, class.image) = ("Item".into(), ".Item".into(), image);
        class.fields = vec![Field::with(|field| (field.offset, field.name) = (16, "next".into()))];
    }));
    let instance = catalog.add_instance(Instance::with(|instance| instance.arguments = vec![item]));
    let run = catalog.add_method(Method::with(|method| {
        (method.name, method.image, method.kind) =
            ("Item:Run<Item> (int)".into(), image, MethodKind::Managed);
        (method.file, method.line, method.class, method.instance) = ("app.cs".into(), 7, item, instance);
        (method.aot_name, method.aot_signature, method.parameter_count) =
            ("Run".into(), "void(int)".into(), 1);
    }));
    let place = catalog.add_method(Method::with(|method| {
        (method.name, method.image, method.kind) = ("libc.so.6+0x10".into(), library, MethodKind::Place);
        (method.offset, method.is_unresolved, method.inlined_into) = (16, true, run);
    }));
    let parent = catalog.add_stack(Stack::with(|stack| stack.method = run));
    catalog.add_stack(Stack::with(|stack| (stack.parent, stack.method) = (parent, place)));
    catalog.add_counter(Counter::with(|counter| {
        (counter.name, counter.flags, counter.category) = ("queue".into(), 3, "app".into())
    }));
    catalog.add_note(Note::with(|note| (note.process, note.text) = (process, "A sample.".into())));
    catalog
}

fn batches() -> Vec<Batch> {
    use ManagedEvent as M;
    let (method, class, image) = (MethodId::from_index(1), ClassId::from_index(1), ImageId::from_index(1));
    let (thread, stack, counter, object) =
        (ThreadId::from_index(1), StackId::from_index(1), CounterId::from_index(1), 0x7000);
    let calls = [
        Event::Enter(method),
        Event::Enter(method),
        Event::Leave(Exit::Exception),
        Event::Enter(method),
        Event::Leave(Exit::Suspend),
        Event::Resume(method),
        Event::Leave(Exit::Unseen),
    ];
    let plain = [
        Event::Dropped { count: 0 },
        Event::Alloc { address: object, size: 24, class, stack },
        Event::Free { address: object },
        Event::FreeUndone { address: object },
        Event::Sample { thread, stack: StackId::from_index(2), address: 0x9000 },
        Event::Value { value: -73_421 },
        Event::Mark { name: method },
        Event::Counter { counter, value: 5 },
        Event::CounterFloat { counter, value: 0.25 },
        Event::Latency { method, duration_ns: 700, cancelled: true },
        Event::Argument { role: ArgumentRole::Result, name: "id", value: "\"text\"" },
    ];
    let managed = [
        M::Thread { is_end: false, runtime_id: 9 },
        M::Domain { is_unload: false, domain: 1 },
        M::DomainNamed { domain: 1, name: "app.exe" },
        M::Context { is_unload: false, context: 2, domain: 1 },
        M::Image { image, is_unload: false },
        M::Assembly { image, is_unload: false, assembly: 3, name: "app, Version=1.0" },
        M::ClassLoaded { class },
        M::VtableLoaded { class, domain: 1, address: 4 },
        M::Jit { method, code_address: 0x9000, code_size: 64, duration_ns: 30, precompiled: false },
        M::CodeBuffer { kind: 5, address: 0xa000, size: 8, name: "trampoline" },
        M::Throw { class, stack, object },
        M::Clause { method, kind: 2, index: 1, object },
        M::Monitor { class, stack, action: 1, object },
        M::HandleCreated { stack, kind: 3, handle: 11, object },
        M::HandleFreed { stack, kind: 3, handle: 11 },
        M::RootsAdded { start: 0x100, size: 16, source: 3, key: 4, label: "statics" },
        M::RootNamed { slot: 0x108, name: "Bus.Tick" },
        M::GcPhase { phase: 7, generation: 1 },
        M::HeapBegin {},
        M::GcRoots { pairs: &[0x108, object] },
        M::GcMoves { pairs: &[object, 0x8000] },
        M::HeapObject { class, address: 0x8000, size: 24, generation: 1, references: &[16, 0x8000] },
        M::HeapEnd {},
        M::GcFreed { objects: &[0x6000] },
        M::GcNursery { start: 0x7000, size: 0x1000 },
        M::GcLive { objects: &[0x8000] },
        M::GcResize { bytes: 1 << 22 },
        M::GcPhase { phase: 9, generation: 1 },
        M::Finalize { is_end: true, object },
        M::RootsRemoved { start: 0x100 },
        M::AotId { id: "00112233-4455-6677-8899-AABBCCDDEEFF" },
    ];
    let events: Vec<Event<'_>> = calls
        .into_iter()
        .chain(plain)
        .chain(managed.map(Event::Managed))
        .chain([Event::Leave(Exit::Return)])
        .collect();
    // Small batches are stored as they are, and the long one at the end is compressed.
    let repeats = [Event::Enter(method), Event::Leave(Exit::Return)].repeat(100);
    let mut times = (1..).map(|index: u64| 1000 + index * index);
    let batch = |events: &[Event<'_>]| {
        let mut batch = Batch::default();
        batch.reset(thread);
        events.iter().for_each(|event| batch.push(times.next().unwrap(), event));
        batch
    };
    events.chunks(4).chain([&repeats[..]]).map(batch).collect()
}

/// Decoded, since a later version may add fields to an event.
fn events_of(batches: &[Batch]) -> Vec<(ThreadId, Vec<(u64, Event<'_>)>)> {
    batches.iter().map(|batch| (batch.thread(), batch.iter().collect())).collect()
}

pub fn assert_holds(trace: &support::Trace, expected: &Catalog, batches: &[Batch]) {
    let read = &trace.catalog;
    assert_eq!((events_of(&trace.batches), read.notes()), (events_of(batches), expected.notes()));
    assert!(read.patchings().eq(expected.patchings()));
    assert!(read.processes().eq(expected.processes()) && read.threads().eq(expected.threads()));
    assert!(read.images().eq(expected.images()) && read.classes().eq(expected.classes()));
    assert!(read.instances().eq(expected.instances()) && read.methods().eq(expected.methods()));
    assert!(read.stacks().eq(expected.stacks()) && read.counters().eq(expected.counters()));
}

/// Leaves the file that a new version would add to `data/`.
pub fn write_and_check(name: &str, catalog: &Catalog, batches: &[Batch]) {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut writer = TraceWriter::new(std::fs::File::create(&path).unwrap());
    batches.iter().for_each(|batch| writer.events(catalog, batch).unwrap());
    writer
        .watermark(catalog, ProcessId::from_index(1), 90_000)
        .and_then(|()| writer.finish(catalog))
        .unwrap();
    assert_holds(&support::read_file(path), catalog, batches);
}

#[test]
fn version_1_opens_whole() {
    assert_holds(&support::read(include_bytes!("../data/version-1.rtrace")).unwrap(), &catalog(), &batches());
}

#[test]
fn this_version_writes_the_same_content() {
    write_and_check("sample.rtrace", &catalog(), &batches());
}
