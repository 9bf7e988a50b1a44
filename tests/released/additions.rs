//! What the second release adds: its Rust items, and a kept trace with every new kind of event and field.

use ringtrace::{
    Batch, Catalog, ClassId, Ending, Error, Event, Exit, Image, ImageId, Method, MethodId, MethodKind,
    Parent, Process, Session, Span, StackId, Thread, ThreadId, WaitKind,
};
use ringtrace_trace::{Patching, Reading, Skipped, Stack};

use crate::support;
use crate::traces::{assert_holds, write_and_check};

const _: fn() -> Result<Option<Session>, Error> = Session::from_env_if_set;
const _: fn(Parent) -> Span = Parent::enter;
const _: fn(&Process) -> [bool; 2] = |process| [process.is_adaptive, process.has_waits];

#[test]
fn items_keep_their_traits_and_values() {
    fn is_shared<T: Copy + Send + Sync + std::fmt::Debug>(_: T) {}
    fn is_sent(_: impl Future<Output = u8> + Send) {}
    let parent: Parent = ringtrace::parent!("request", 7);
    is_shared(parent);
    is_sent(parent.carry(async { 1 }));
    let _: fn(&Span) = |span| span.text(7);
    assert_eq!(KINDS.map(|kind| kind as u8), [0, 1, 2, 3, 4]);
    assert_eq!([MethodKind::Tracer, MethodKind::Jit].map(|kind| kind as u8), [5, 6]);
}

const KINDS: [WaitKind; 5] =
    [WaitKind::Other, WaitKind::Lock, WaitKind::Io, WaitKind::Sleep, WaitKind::Runnable];

fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    let process = catalog.add_process(Process::with(|process| {
        (process.pid, process.command, process.run_id) = (42, vec!["app".into()], 0xfeed);
        process.options = "adaptive,patch,waits,alloc-mmap".into();
        (process.start_ns, process.end_ns, process.ending) = (1000, 90_000, Ending::Exited(0));
        (process.has_calls, process.is_timed, process.has_allocations) = (true, true, true);
        (process.is_adaptive, process.has_waits, process.clock_cost_ps) = (true, true, 9500);
        (process.sample_hz, process.sampler) = (100_000, "perf_event".into());
        process.resident = vec![Reading::with(|reading| (reading.time_ns, reading.bytes) = (2000, 1 << 20))];
    }));
    catalog.add_thread(Thread::with(|thread| {
        (thread.process, thread.os_id, thread.name) = (process, 42, "app".into())
    }));
    let image = catalog.add_image(Image::with(|image| {
        (image.name, image.path, image.is_main) = ("app".into(), "/\u{fffd}/app".into(), true);
        image.odd_path = b"/\xff/app".map(u32::from).into();
    }));
    let kinds = [
        ("serve", MethodKind::Function),
        ("short", MethodKind::Function),
        ("serve", MethodKind::Place),
        ("[ringtrace]", MethodKind::Tracer),
        ("[jit]", MethodKind::Jit),
    ];
    let [.., place, tracer, compiler] = kinds.map(|(name, kind)| {
        catalog.add_method(Method::with(|method| {
            (method.name, method.kind) = (name.into(), kind);
            method.image = if name.starts_with('[') { ImageId::NONE } else { image };
            if kind == MethodKind::Place {
                (method.file, method.line, method.home_file) = ("serve.inc".into(), 7, "serve.c".into());
            }
        }))
    });
    let parent = catalog.add_stack(Stack::with(|stack| stack.method = place));
    for method in [tracer, compiler] {
        catalog.add_stack(Stack::with(|stack| (stack.parent, stack.method) = (parent, method)));
    }
    catalog.add_patching(Patching::with(|patching| {
        (patching.image, patching.functions, patching.timed, patching.counted_only) = (image, 3, 1, 1);
        let skip =
            |it: &mut Skipped| (it.name, it.reason, it.offset) = ("tiny".into(), "too short".into(), 0x40);
        patching.skipped = vec![Skipped::with(skip)];
    }));
    catalog
}

fn batches() -> Vec<Batch> {
    let [serve, short] = [1, 2].map(MethodId::from_index);
    let (thread, stack, class, none) =
        (ThreadId::from_index(1), StackId::from_index(1), ClassId::NONE, MethodId::NONE);
    let mut events = vec![Event::Enter(serve), Event::Flow { id: 99, is_first: true }];
    events.extend(KINDS.map(|kind| Event::Wait {
        stack,
        kind,
        duration_ns: 500,
        object: 0x5000,
        name: "read",
    }));
    events.extend([1, 2, 3].map(|index| Event::Sample {
        thread,
        stack: StackId::from_index(index),
        address: 0x9000,
    }));
    events.extend([
        Event::Wake { stack, object: 0x5000 },
        Event::Counted { thread, method: short, calls: 1_000_000 },
        Event::Alloc { address: 0x7000, size: 24, class, stack },
        Event::Free { address: 0x7000 },
        Event::Resizing { size: 48 },
        Event::Alloc { address: 0x7100, size: 48, class, stack },
        Event::Mapped { stack, address: 0x10_0000, size: 0x3000, by_break: false, moved: false },
        Event::Mapped { stack, address: 0x20_0000, size: 0x1000, by_break: true, moved: true },
        Event::Unmapped { address: 0x10_1000, size: 0x1000 },
        Event::Future {
            method: serve,
            parent: none,
            first_awaited: short,
            second_awaited: none,
            third_awaited: none,
            fourth_awaited: none,
            latency_ns: 9000,
            busy_ns: 4000,
            has_value: true,
            value: -7,
            cancelled: false,
            other_entries: 0,
            awaited_ns: &[3000],
            arguments: "",
        },
        Event::Leave(Exit::Return),
    ]);
    let mut batch = Batch::default();
    batch.reset(thread);
    events.iter().zip(2..).for_each(|(event, step)| batch.push(step * 1000, event));
    vec![batch]
}

#[test]
fn the_kept_trace_opens_whole() {
    assert_holds(
        &support::read(include_bytes!("../data/version-1-additions.rtrace")).unwrap(),
        &catalog(),
        &batches(),
    );
}

#[test]
fn this_version_writes_the_same_content() {
    write_and_check("additions.rtrace", &catalog(), &batches());
}
