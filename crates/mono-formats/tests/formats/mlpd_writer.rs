//! The writer, read back.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use ringtrace_mono_formats::mlpd::{Writer, WriterOptions};
use ringtrace_trace::{
    Batch, Catalog, Class, ClassId, Counter, Event, Exit, ManagedEvent as Managed, Method, MethodId,
    MethodKind, Process, ProcessId, Sink, Stack, StackId, Thread, ThreadId,
};

use crate::{Transcript, seeded};

const PROCESS: ProcessId = ProcessId::from_index(1);
const CLASS: ClassId = ClassId::from_index(1);
const METHODS: usize = 9000;

/// One process with the threads 1 to 3, one class and the methods `m1` and up.
fn catalog(start_ns: u64) -> Catalog {
    let mut catalog = Catalog::default();
    catalog.add_process(Process::with(|process| (process.pid, process.start_ns) = (10, start_ns)));
    for os_id in 1..=3 {
        catalog.add_thread(Thread::with(|thread| (thread.process, thread.os_id) = (PROCESS, os_id)));
    }
    catalog.add_class(Class::with(|class| class.name = "C".into()));
    for index in 1..=METHODS {
        catalog.add_method(Method::with(|method| method.name = format!("m{index}")));
    }
    catalog
}

fn stack(catalog: &mut Catalog, outermost_first: &[usize]) -> StackId {
    outermost_first.iter().fold(StackId::NONE, |parent, &method| {
        catalog.add_stack(Stack::with(|stack| {
            (stack.parent, stack.method) = (parent, MethodId::from_index(method))
        }))
    })
}

fn enter(method: usize) -> Event<'static> {
    Event::Enter(MethodId::from_index(method))
}

const LEAVE: Event<'static> = Event::Leave(Exit::Return);

fn batch<'a>(thread: usize, events: impl IntoIterator<Item = (u64, Event<'a>)>) -> Batch {
    let mut batch = Batch::default();
    batch.reset(ThreadId::from_index(thread));
    events.into_iter().for_each(|(time, event)| batch.push(time, &event));
    batch
}

/// What is read back after `feed`, and what the writer says that it left out.
fn rewrite(
    catalog: &Catalog,
    options: WriterOptions,
    feed: impl FnOnce(&mut Writer<&mut Vec<u8>>),
) -> (Transcript, String) {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, options);
    feed(&mut writer);
    writer.finish(catalog).unwrap();
    let omissions = writer.omissions().join("\n");
    drop(writer);
    (Transcript::of(&bytes).unwrap(), omissions)
}

/// The same for events of thread 1, without the definitions.
fn rewrite_one(catalog: &Catalog, options: WriterOptions, events: &[Event<'_>]) -> (Vec<String>, String) {
    let events = batch(1, (100..).zip(events.iter().copied()));
    let (read, omissions) = rewrite(catalog, options, |writer| writer.events(catalog, &events).unwrap());
    (
        read.events.into_iter().map(|(_, _, line)| line).filter(|line| !line.starts_with("load")).collect(),
        omissions,
    )
}

#[test]
fn depth_and_frames_are_limited_and_calls_stay_paired_when_that_changes() {
    let mut catalog = catalog(1);
    let throw =
        Event::Managed(Managed::Throw { class: CLASS, stack: stack(&mut catalog, &[1, 2, 3]), object: 8 });
    let options = WriterOptions { call_depth: Some(1), max_frames: Some(2), ..Default::default() };
    let (read, omissions) = rewrite(&catalog, options, |writer| {
        writer.events(&catalog, &batch(1, (10..).zip([enter(1), enter(2), enter(3), throw]))).unwrap();
        writer.set_limits(Some(9), Some(0));
        writer
            .events(&catalog, &batch(1, (20..).zip([enter(4), LEAVE, LEAVE, LEAVE, LEAVE, throw])))
            .unwrap();
    });
    let leave = "Leave(Return)";
    assert_eq!(
        read.lines(),
        ["enter m1", "enter m2", "throw m3<m2", "enter m4", leave, leave, leave, "throw "]
    );
    assert_eq!((read.catalog.notes().len(), omissions.as_str()), (0, ""));
}

#[test]
fn a_batch_may_fill_many_buffers_and_a_watermark_may_cut_any() {
    let catalog = catalog(1);
    let calls = (0..30_000).flat_map(|call| [enter(1 + call * 37 % 200), LEAVE]);
    let events = batch(1, (10..).step_by(70).zip(calls));
    let mut given = Transcript::default();
    given.events(&catalog, &events).unwrap();
    let (read, _) = rewrite(&catalog, WriterOptions::default(), |writer| {
        writer.events(&catalog, &events).unwrap();
        (1..5).for_each(|part| writer.watermark(&catalog, PROCESS, part * 999_983).unwrap());
    });
    assert!(read.events == given.events);
}

#[test]
fn a_snapshot_with_gaps_is_made_whole() {
    let object = |address, size, references| {
        Event::Managed(Managed::HeapObject { class: CLASS, address, size, generation: 1, references })
    };
    let begin = Event::Managed(Managed::HeapBegin {});
    let events =
        [object(0x80, 16, &[]), begin, object(0x10, 24, &[8, 0, 16, 0x50]), object(0x30, 0, &[8, 0x10])];
    let (lines, omissions) = rewrite_one(&catalog(1), WriterOptions::default(), &events);
    assert_eq!(
        lines,
        ["HeapBegin", "object C 0x10 24 [10, 50]", "object [not recorded] 0x50 8 []", "HeapEnd"]
    );
    for said in ["Left out 2 heap objects", "refer to 1 object", "Closed 1 heap snapshot"] {
        assert!(omissions.contains(said), "{omissions}");
    }
}

#[test]
fn counters_and_samples_come_back() {
    let mut catalog = catalog(1);
    let mut counter = |name: &str, flags| {
        catalog.add_counter(Counter::with(|new| (new.name, new.flags) = (name.into(), flags)))
    };
    let (own, unsigned, load) = (counter("own", 0), counter("u32", 0x101), counter("load", 0));
    let compiled =
        catalog.add_method(Method::with(|new| (new.name, new.kind) = ("T:M ()".into(), MethodKind::Managed)));
    let stacks =
        [&[compiled.index()][..], &[compiled.index(), 2], &[1, 2]].map(|frames| stack(&mut catalog, frames));
    let sample = |stack, address| Event::Sample { thread: ThreadId::from_index(2), stack, address };
    let jit = Managed::Jit {
        method: compiled,
        code_address: 0x900,
        code_size: 16,
        duration_ns: 0,
        precompiled: false,
    };
    let events = [
        Event::Counter { counter: own, value: i64::MAX },
        Event::Counter { counter: own, value: -3 },
        Event::Counter { counter: unsigned, value: 4_000_000_000 },
        Event::CounterFloat { counter: load, value: 0.25 },
        Event::Counter { counter: unsigned, value: 1 },
        Event::Managed(jit),
        sample(stacks[0], 0x904),
        sample(stacks[1], 0x7000),
        sample(stacks[2], 0),
    ];
    let (lines, _) = rewrite_one(&catalog, WriterOptions::default(), &events);
    let expected = "count own 9223372036854775807, count own -3, count u32 4000000000, measure load 0.25, \
        count u32 1, jit T:M () 0x900, sample 2 T:M (), sample 2 m2<T:M (), sample 2 m2<m1";
    assert_eq!(lines.join(", "), expected);
}

#[test]
fn what_the_format_lacks_is_said() {
    let mut catalog = catalog(1);
    let child = catalog.add_process(Process::with(|process| process.pid = 77));
    let other = catalog.add_thread(Thread::with(|thread| (thread.process, thread.os_id) = (child, 77)));
    let resume = Event::Resume(MethodId::from_index(1));
    let events = [resume, Event::Value { value: 1 }, Event::Free { address: 8 }, Event::Dropped { count: 5 }];
    let feed = |writer: &mut Writer<&mut Vec<u8>>| {
        writer.events(&catalog, &batch(1, (10..).zip(events))).unwrap();
        writer.events(&catalog, &batch(other.index(), [(10, enter(2))])).unwrap();
    };
    let (read, omissions) = rewrite(&catalog, WriterOptions::default(), feed);
    for said in ["lacks 5 events", "1 event of others (pid 77)", "1 resumption", "1 free", "1 such event"] {
        assert!(omissions.contains(said), "{omissions}");
    }
    assert_eq!(read.lines(), ["enter m1"]);
    assert!(read.problems().contains("lost 5 events"));
    let (read, omissions) = rewrite(&catalog, WriterOptions { pid: Some(77), ..Default::default() }, feed);
    assert_eq!((read.lines(), omissions.as_str()), (vec!["enter m2"], ""));
}

#[test]
fn a_file_whose_writer_was_killed_is_readable_and_known_to_be_cut() {
    for gzip in [false, true] {
        let (catalog, file) = (catalog(1), Shared::default());
        let mut writer = Writer::new(file.clone(), WriterOptions { gzip, ..Default::default() });
        writer.events(&catalog, &batch(1, [(10, enter(1)), (30, LEAVE)])).unwrap();
        writer.watermark(&catalog, PROCESS, 20).unwrap();
        let read = Transcript::of(&file.0.lock().unwrap()).unwrap();
        assert_eq!(read.lines(), ["enter m1"]);
        assert!(read.problems().contains("cut short"));
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Vec<u8>>>);

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn events_do_not_pile_up_without_watermarks() {
    let (catalog, written, name) = (catalog(1), Shared::default(), "x".repeat(1 << 16));
    let mut writer = Writer::new(written.clone(), WriterOptions::default());
    let large = batch(1, [(5, Event::Managed(Managed::DomainNamed { domain: 0, name: &name }))]);
    (0..512).for_each(|_| writer.events(&catalog, &large).unwrap());
    assert!(written.0.lock().unwrap().len() > 16 << 20);
}

#[test]
fn a_failing_output_is_an_error() {
    let catalog = catalog(1);
    let mut room = [0; 10];
    let mut writer = Writer::new(&mut room[..], WriterOptions::default());
    writer.events(&catalog, &batch(1, [(10, enter(1))])).unwrap();
    assert!(writer.finish(&catalog).is_err());
}

#[derive(Clone, Debug)]
enum Step {
    Enter(usize),
    Leave(bool),
    Alloc(u32),
    Collect,
    /// The thread's events so far reach the writer.
    Deliver,
    Watermark,
}

fn steps() -> impl Strategy<Value = Vec<(usize, u64, Step)>> {
    let step = prop_oneof![
        6 => prop_oneof![1..100usize, 1..=METHODS].prop_map(Step::Enter),
        5 => any::<bool>().prop_map(Step::Leave),
        2 => any::<u32>().prop_map(Step::Alloc),
        1 => Just(Step::Collect),
        2 => Just(Step::Deliver),
        1 => Just(Step::Watermark),
    ];
    prop::collection::vec(
        (1..=3usize, prop_oneof![1..300u64, 16_000..17_000u64, 1..1u64 << 31], step),
        0..300,
    )
}

/// Plays `steps` to the writer, and gives the times at which the world was stopped and restarted.
fn play(catalog: &Catalog, steps: &[(usize, u64, Step)], sink: &mut dyn Sink) -> Vec<u64> {
    let (mut time, mut stops) = (catalog.process(PROCESS).start_ns, Vec::new());
    let mut pending = [0, 1, 2, 3].map(|thread| batch(thread, []));
    let mut depths = [0; 4];
    let deliver = |batch: &mut Batch, sink: &mut dyn Sink| {
        sink.events(catalog, batch).unwrap();
        batch.reset(batch.thread());
    };
    for (thread, pause, step) in steps {
        let (events, depth) = (&mut pending[*thread], &mut depths[*thread]);
        time += pause;
        match *step {
            Step::Enter(method) => {
                *depth += 1;
                events.push(time, &enter(method));
            }
            Step::Leave(is_thrown) if *depth > 0 => {
                *depth -= 1;
                events.push(time, &Event::Leave(if is_thrown { Exit::Exception } else { Exit::Return }));
            }
            Step::Alloc(word) if *depth == 0 => {
                let address = u64::from(word) << 3;
                events
                    .push(time, &Event::Alloc { address, size: *pause, class: CLASS, stack: StackId::NONE });
            }
            Step::Collect => {
                stops.extend([time + 1, time + 4]);
                for phase in [7, 0, 5, 8, 9] {
                    time += 1;
                    events.push(time, &Event::Managed(Managed::GcPhase { phase, generation: 0 }));
                }
            }
            Step::Deliver => deliver(events, sink),
            Step::Watermark => {
                pending.iter_mut().for_each(|events| deliver(events, sink));
                sink.watermark(catalog, PROCESS, time - pause / 2).unwrap();
            }
            _ => {}
        }
    }
    pending.iter_mut().for_each(|events| deliver(events, sink));
    stops
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn events_come_back_and_sync_points_divide_them_by_time(steps in steps(), gzip: bool, is_late: bool) {
        let catalog = catalog(if is_late { 1 << 60 } else { 1000 });
        let mut given = Transcript::default();
        let stops = play(&catalog, &steps, &mut given);
        let (read, omissions) =
            rewrite(&catalog, WriterOptions { gzip, ..Default::default() }, |writer| drop(play(&catalog, &steps, writer)));
        prop_assert_eq!((read.problems(), omissions), (String::new(), String::new()));

        let shift = catalog.process(PROCESS).start_ns - read.catalog.process(PROCESS).start_ns;
        for &(mark, before) in &read.watermarks {
            prop_assert!(read.events[..before].iter().all(|event| event.0 <= mark));
            prop_assert!(read.events[before..].iter().all(|event| event.0 >= mark));
        }
        prop_assert!(stops.iter().all(|stop| read.watermarks.iter().any(|&(mark, _)| mark + shift == *stop)));
        for thread in 1..=3 {
            let of = |events: &[(u64, u64, String)], shift: u64| -> Vec<_> {
                events.iter().filter(|event| event.1 == thread).map(|event| (event.0 + shift, event.2.clone())).collect()
            };
            prop_assert_eq!(of(&read.events, shift), of(&given.events, 0));
        }
    }
}
