//! Writing and reading `.rtrace`, whole and damaged.

mod support;

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use ringtrace::{
    ArgumentRole, Batch, Catalog, Class, ClassId, Ending, ErrorKind, Event, Exit, Method, MethodId, Process,
    Reader, Sink, StackId, Thread, ThreadId,
};
use ringtrace_trace::{ManagedEvent, Stack, TraceWriter};
use support::{Keep, Trace, read};

const HEADER_SIZE: usize = 24;
const FRAME_SIZE: usize = 28;
const START: u64 = 1_000_000;

#[derive(Clone, Default)]
struct Bytes(Arc<Mutex<Vec<u8>>>);

impl Write for Bytes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One process with three threads, a class, a stack, and methods named `PREFIX1` and so on.
fn catalog(prefix: &str, methods: usize) -> Catalog {
    let mut catalog = Catalog::default();
    let process = catalog
        .add_process(Process::with(|process| (process.ending, process.start_ns) = (Ending::Finished, START)));
    for _ in 0..3 {
        catalog.add_thread(Thread::with(|thread| thread.process = process));
    }
    for index in 1..=methods {
        catalog.add_method(Method::with(|method| method.name = format!("{prefix}{index}")));
    }
    catalog.add_class(Class::with(|class| class.name = prefix.into()));
    catalog.add_stack(Stack::with(|stack| stack.method = MethodId::from_index(1)));
    catalog
}

fn write(catalog: &Catalog, batches: &[Batch]) -> Vec<u8> {
    let bytes = Bytes::default();
    let mut writer = TraceWriter::new(bytes.clone());
    batches.iter().for_each(|batch| writer.events(catalog, batch).unwrap());
    writer.finish(catalog).unwrap();
    bytes.0.lock().unwrap().clone()
}

fn batch(thread: usize, events: &[(u64, Event<'_>)]) -> Batch {
    let mut batch = Batch::default();
    batch.reset(ThreadId::from_index(thread));
    events.iter().for_each(|(time, event)| batch.push(START + time, event));
    batch
}

fn enter(method: usize) -> Event<'static> {
    Event::Enter(MethodId::from_index(method))
}

const LEAVE: Event<'static> = Event::Leave(Exit::Return);

/// `m1` calls `m2`, `m3` and `m4`, each in a chunk of its own.
fn three_chunks() -> Vec<u8> {
    let batches = [
        batch(1, &[(0, enter(1)), (10, enter(2)), (20, LEAVE)]),
        batch(1, &[(1000, enter(3)), (1010, LEAVE)]),
        batch(1, &[(2000, enter(4)), (2010, LEAVE), (2020, LEAVE)]),
    ];
    write(&catalog("m", 4), &batches)
}

/// The bytes of each chunk, found as `docs/format.md` says.
fn chunks(file: &[u8]) -> Vec<std::ops::Range<usize>> {
    let end_of = |start: usize| {
        start + FRAME_SIZE + u32::from_le_bytes(*file[start + 16..].first_chunk().unwrap()) as usize
    };
    let next = |last: &std::ops::Range<usize>| (last.end < file.len()).then(|| last.end..end_of(last.end));
    std::iter::successors(Some(HEADER_SIZE..end_of(HEADER_SIZE)), next).collect()
}

/// A file with these kinds and payloads in stream 1, made as `docs/format.md` says.
fn forge(contents: &[(u32, Vec<u8>)]) -> Vec<u8> {
    let seal = |bytes: Vec<u8>| [&bytes[..], &crc32fast::hash(&bytes).to_le_bytes()].concat();
    let mut file = seal([&b"\x89RTRACE\n"[..], &1u32.to_le_bytes(), &[0; 8]].concat());
    for (number, (kind, payload)) in contents.iter().chain(&[(5, Vec::new())]).enumerate() {
        let fields = [*kind, 1, number as u32, payload.len() as u32, crc32fast::hash(payload)];
        file.extend(seal([&b"\x89RTc"[..], &fields.map(u32::to_le_bytes).concat()].concat()));
        file.extend(payload);
    }
    file
}

fn varints(numbers: &[u64]) -> Vec<u8> {
    let bytes = |&number: &u64| {
        let rests = std::iter::successors(Some(number), |rest| Some(rest >> 7).filter(|&rest| rest != 0));
        rests.map(|rest| rest as u8 & 0x7f | if rest > 0x7f { 0x80 } else { 0 })
    };
    numbers.iter().flat_map(bytes).collect()
}

fn stored(plane: &[u8]) -> Vec<u8> {
    [&varints(&[0, plane.len() as u64, plane.len() as u64]), plane].concat()
}

fn compressed(plane: &[u8]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(zstd_safe::compress_bound(plane.len()));
    zstd_safe::compress(&mut packed, plane, 1).unwrap();
    [varints(&[1, plane.len() as u64, packed.len() as u64]), packed].concat()
}

#[derive(Clone, Debug)]
enum Step {
    Enter(usize, bool),
    Leave(Exit),
    Alloc(u64, u64),
    Text(String, String),
    List(Vec<u64>),
    Numbers(i64, bool),
}

fn step(methods: usize) -> impl Strategy<Value = (u64, Step)> {
    let wait = prop_oneof![8 => 0..300u64, 1 => 0..1u64 << 46];
    let exits = vec![Exit::Return, Exit::Exception, Exit::Suspend, Exit::Unseen];
    let step = prop_oneof![
        6 => (prop_oneof![1..20usize, 32_750..=methods], prop::bool::weighted(0.1)).prop_map(|(method, resumed)| Step::Enter(method, resumed)),
        6 => prop::sample::select(exits).prop_map(Step::Leave),
        1 => any::<(u64, u64)>().prop_map(|(address, size)| Step::Alloc(address, size)),
        1 => (".{0,20}", ".{0,9}").prop_map(|(name, value)| Step::Text(name, value)),
        1 => prop::collection::vec(any::<u64>(), 0..20).prop_map(Step::List),
        1 => any::<(i64, bool)>().prop_map(|(value, flag)| Step::Numbers(value, flag)),
    ];
    (wait, step)
}

#[test]
fn what_is_written_is_read() {
    // Enough for codes that do not fit in 16 bits.
    let methods = 32_780;
    let catalog = catalog("m", methods);
    let runs = prop::collection::vec((1..=3usize, prop::collection::vec(step(methods), 1..300)), 0..12);
    let config =
        Config { cases: 24, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() };
    proptest!(config, |(runs in runs)| {
        let (mut time, mut depths, mut batches) = (0, [0; 4], Vec::new());
        for (thread, steps) in &runs {
            let events = steps.iter().map(|(wait, step)| {
                time += wait;
                let event = match step {
                    Step::Enter(method, true) => Event::Resume(MethodId::from_index(*method)),
                    Step::Enter(method, false) => enter(*method),
                    Step::Leave(_) if depths[*thread] == 0 => Event::Dropped { count: 3 },
                    Step::Leave(exit) => Event::Leave(*exit),
                    &Step::Alloc(address, size) => Event::Alloc { address, size, class: ClassId::from_index(1), stack: StackId::from_index(1) },
                    Step::Text(name, value) => Event::Argument { role: ArgumentRole::Result, name, value },
                    Step::List(pairs) => Event::Managed(ManagedEvent::GcMoves { pairs }),
                    &Step::Numbers(value, true) => Event::Value { value },
                    &Step::Numbers(value, _) => Event::CounterFloat { counter: Default::default(), value: value as f64 / 3.0 },
                };
                depths[*thread] += i32::from(matches!(step, Step::Enter(..))) - i32::from(matches!(event, Event::Leave(_)));
                (time, event)
            });
            let events: Vec<_> = events.collect();
            batches.push(batch(*thread, &events));
            prop_assert!(batches.last().unwrap().iter().map(|(time, event)| (time - START, event)).eq(events));
        }
        let trace = read(&write(&catalog, &batches)).unwrap();
        prop_assert_eq!(&trace.batches, &batches);
        prop_assert!(trace.problems().is_empty() && trace.catalog.methods().eq(catalog.methods()));
        prop_assert_eq!(trace.summary.events(), trace.events().filter(|(_, _, event)| event.is_counted()).count() as u64);
    });
}

#[test]
fn a_file_made_from_the_specification_is_read() {
    let entry = |table: u64, id: u64, body: &[u8]| [&varints(&[table, id, body.len() as u64]), body].concat();
    let definitions =
        [entry(1, 7, b"\0\x2a\x04main"), entry(5, 3, b"\x01f"), entry(99, 1, b"later")].concat();
    let head = varints(&[7, 0, 3, 500, 0, 1005, 0, 0, 0]);
    let planes = [
        stored(&[14, 0, 4, 0, 0, 0]),
        stored(&[0, 5, 255]),
        stored(&[]),
        stored(&varints(&[1000])),
        stored(&[6, 2, 9, 1]),
    ];
    let trace = read(&forge(&[(1, stored(&definitions)), (2, [head, planes.concat()].concat())])).unwrap();
    let events: Vec<_> = trace.events().map(|(_, time, event)| (time, event)).collect();
    assert_eq!(events, [(500, enter(1)), (505, Event::Value { value: -5 }), (1505, LEAVE)]);
    assert_eq!((trace.outline().as_str(), trace.problems()), ("f()", vec![]));
    assert_eq!(
        trace.catalog.threads().map(|(_, thread)| (thread.os_id, thread.name.as_str())).collect::<Vec<_>>(),
        [(42, "main")]
    );
}

#[test]
fn unknown_chunks_and_events_are_passed_over_and_said() {
    let planes =
        [stored(&[4, 0, 4, 0]), stored(&[0, 0]), stored(&[]), stored(&[]), stored(&[200, 1, 2, 6, 1, 2])];
    let events = [varints(&[0, 0, 2, 0, 0, 0, 0, 0, 0]), planes.concat()].concat();
    let trace = read(&forge(&[(77, vec![1, 2, 3]), (2, events)])).unwrap();
    assert_eq!(trace.events().map(|(_, _, event)| event).collect::<Vec<_>>(), [Event::Value { value: 1 }]);
    assert!(
        matches!(trace.problems()[..], [chunks, events] if chunks.contains("kind 77") && events.contains("kinds of event"))
    );
}

#[test]
fn joined_files_are_one_trace_even_if_the_first_is_cut() {
    let second = write(&catalog("n", 2), &[batch(1, &[(0, enter(2)), (5, LEAVE)])]);
    let first = three_chunks();
    let whole = read(&[&first[..], &second].concat()).unwrap();
    assert_eq!((whole.outline().as_str(), whole.problems()), ("m1( m2() m3() m4() ) n2()", vec![]));
    assert_eq!(whole.catalog.processes().len(), 2);
    for end in HEADER_SIZE..first.len() {
        let trace = read(&[&first[..end], &second].concat()).unwrap();
        assert!(trace.outline().ends_with("n2()") && !trace.problems().is_empty(), "cut at {end}");
    }
}

#[test]
fn a_cut_at_any_byte_is_noticed_and_whole_chunks_are_kept() {
    let file = three_chunks();
    let outlines = ["", "", "m1( m2()", "m1( m2() m3()", "m1( m2() m3() m4() )", "m1( m2() m3() m4() )"];
    for end in 8..file.len() {
        let trace = read(&file[..end]).unwrap();
        assert_eq!(trace.outline(), outlines[chunks(&file).iter().filter(|chunk| chunk.end <= end).count()]);
        assert!(!trace.summary.is_complete());
        assert!(
            matches!(trace.problems()[..], [problem] if problem.contains("cut short")),
            "{end}: {:?}",
            trace.problems()
        );
    }
    assert_eq!(read(&[]).unwrap_err().to_string(), "it is empty");
    assert_eq!(read(b"not a trace at all").unwrap_err().kind(), ErrorKind::Format);
    assert!(
        Reader::new(io::repeat(0))
            .read_into(&mut Keep::default())
            .unwrap_err()
            .to_string()
            .contains("not a trace")
    );
}

#[test]
fn a_change_at_any_byte_is_noticed_and_the_other_chunks_are_read() {
    let (file, whole) = (three_chunks(), "m1( m2() m3() m4() )");
    let without = [
        "[unknown 1]( [unknown 2]() [unknown 3]() [unknown 4]() )",
        "~m1( m3() m4() )",
        "m1( m2() ?) ~m1( m4() )",
        "m1( m2() m3()",
        whole,
        whole,
    ];
    for at in 0..file.len() {
        let expected =
            chunks(&file).iter().position(|chunk| chunk.contains(&at)).map_or(whole, |index| without[index]);
        let (mut flipped, mut shorter) = (file.clone(), file.clone());
        flipped[at] ^= 1 << (at % 8);
        shorter.remove(at);
        for changed in [flipped, shorter] {
            let trace = read(&changed).unwrap();
            assert_eq!(
                (trace.outline().as_str(), trace.problems().is_empty()),
                (expected, false),
                "byte {at}"
            );
        }
    }
    let mut missing = file.clone();
    missing.drain(chunks(&file)[2].clone());
    assert!(read(&missing).unwrap().problems()[0].contains("missing or out of order"));
}

#[test]
fn a_later_version_is_refused_by_name() {
    let mut file = three_chunks();
    file[8] = 2;
    let crc = crc32fast::hash(&file[..20]);
    file[20..24].copy_from_slice(&crc.to_le_bytes());
    assert!(read(&file).unwrap_err().to_string().contains("format version 2"));
}

#[test]
fn a_window_skips_chunks_and_keeps_the_calls_that_are_open() {
    let within = |from, to| {
        let (file, mut keep) = (three_chunks(), Keep::default());
        Reader::new(&file[..])
            .skip_outside(Duration::from_nanos(from), Duration::from_nanos(to))
            .read_into(&mut keep)
            .unwrap();
        assert!(keep.trace().problems().is_empty());
        keep.trace().outline()
    };
    assert_eq!(within(1500, 9000), "~m1( m4() )");
    assert_eq!(within(0, 500), "m1( m2() m3()");
    assert_eq!(within(1200, 1300), "~m1( m4() )");
    assert_eq!(within(5000, 9000), "");
}

#[test]
fn absurd_sizes_and_bombs_are_refused() {
    let empty_planes = stored(&[]).repeat(5);
    let events = |head: &[u64], planes: &[u8]| (2, [&varints(head), planes].concat());
    let passed_over = [
        events(&[1, 0, 1 << 40, 0, 0, 0, 0, 0, 0], &empty_planes),
        events(&[1, 0, 0, u64::MAX, 0, 0, 0, 0, 0], &empty_planes),
        events(&[1, 0, 0, 0, 0, 0, 0, 0, 0], &varints(&[1, 1 << 40, 0])),
        events(
            &[1, 0, 1, 0, 0, 0, 0, 0, 0],
            &[stored(&[0, 0]), stored(&[0]), stored(&[]).repeat(3)].concat(),
        ),
        events(
            &[1, 0, 1, 0, 0, 0, 0, 0, 0],
            &[stored(&[4, 0]), stored(&[0]), stored(&[]).repeat(2), stored(&varints(&[6, 1 << 40]))].concat(),
        ),
        (1, stored(&varints(&[4, 1, 6, 1 << 40]))),
    ];
    for chunk in passed_over {
        let trace = read(&forge(&[chunk])).unwrap();
        assert!(
            trace.batches.is_empty() && trace.problems()[0].contains("at offset 24"),
            "{:?}",
            trace.problems()
        );
    }
    let refusal = |chunks: &[(u32, Vec<u8>)]| {
        Reader::new(&forge(chunks)[..]).read_into(&mut Count(0)).unwrap_err().to_string()
    };
    assert!(
        refusal(&[events(&[1, 0, 0, 0, 0, 0, 1 << 30, 1 << 30, 0], &empty_planes)])
            .contains("calls are open at once")
    );
    assert!(refusal(&[(1, compressed(&[5, 0, 0].repeat(10 << 20)))]).contains("unpack to over"));
    let restart = |position| events(&[1, position, 0, 0, 0, 0, 1 << 22, 1 << 22, 0], &empty_planes);
    assert!(refusal(&(1..100).map(restart).collect::<Vec<_>>()).contains("too much is missing"));
}

struct Count(u64);

impl Sink for Count {
    fn events(&mut self, _: &Catalog, batch: &Batch) -> io::Result<()> {
        self.0 += batch.len() as u64;
        Ok(())
    }
}

#[test]
fn positions_past_two_to_the_32_and_gaps_of_hours_are_kept() {
    let hours = 5 * 3600 * 1_000_000_000;
    let planes =
        [stored(&[10, 0, 0, 0]), stored(&[0, 255]), stored(&[]), stored(&varints(&[hours])), stored(&[])]
            .concat();
    let chunk =
        |position, time| (2, [&varints(&[0, position, 2, time, 0, hours, 0, 0, 0]), &planes[..]].concat());
    let trace: Trace = read(&forge(&[chunk((1 << 32) - 2, 0), chunk(1 << 32, hours)])).unwrap();
    assert_eq!(trace.events().map(|(_, time, _)| time).collect::<Vec<_>>(), [0, hours, hours, 2 * hours]);
}

#[test]
fn a_thread_whose_clock_steps_back_between_chunks_gets_no_negative_duration() {
    let file = write(&catalog("m", 1), &[batch(1, &[(500, enter(1))]), batch(1, &[(100, LEAVE)])]);
    assert_eq!(
        read(&file).unwrap().events().map(|(_, time, _)| time - START).collect::<Vec<_>>(),
        [500, 500]
    );
}

/// The names of the fields of the event that the reader makes of a record, or `None` if it does not know
/// the kind. A text is marked with ` (text)`, a list with ` (list)` and a fraction with ` (fraction)`.
fn fields_of_record(kind: u8) -> Option<Vec<String>> {
    let planes = [stored(&[4, 0]), stored(&[0]), stored(&[]), stored(&[]), stored(&[kind, 0])];
    let trace =
        read(&forge(&[(2, [varints(&[0, 0, 1, 0, 0, 0, 0, 0, 0]), planes.concat()].concat())])).unwrap();
    let event = format!("{:#?}", trace.events().next()?.2);
    let fields = event.lines().filter_map(|line| line.trim().split_once(": "));
    let described = fields.map(|(name, value)| match value {
        "\"\"," => format!("{name} (text)"),
        "[]," => format!("{name} (list)"),
        "0.0," => format!("{name} (fraction)"),
        _ => name.into(),
    });
    Some(described.collect())
}

#[test]
fn the_documented_records_are_those_that_the_reader_knows() {
    let section = include_str!("../docs/format.md").split("\n## ").find(|part| part.starts_with("Records\n"));
    let rows = section.unwrap().lines().filter_map(|row| {
        let cells: Vec<_> = row.split('|').collect();
        let kind: u8 = cells.get(1)?.trim().parse().ok()?;
        let pieces: Vec<_> = cells[3].split('`').skip(1).collect();
        let fields = pieces.chunks(2).map(|field| {
            let is_marked = |shape: &&str| field[1].starts_with(&format!(" ({shape}"));
            let shape = ["text", "list", "fraction"].into_iter().find(is_marked);
            shape.map_or(field[0].into(), |shape| format!("{} ({shape})", field[0]))
        });
        Some((kind, fields.collect::<Vec<String>>()))
    });
    let known = (0..=u8::MAX).filter_map(|kind| Some((kind, fields_of_record(kind)?)));
    assert_eq!(rows.collect::<Vec<_>>(), known.collect::<Vec<_>>());
}
