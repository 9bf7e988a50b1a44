//! Files with several streams, written in the orders that independent drains can give.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::format::TraceFile;
use crate::{
    Batch, Catalog, Ending, Event, Exit, Image, Method, MethodId, Note, Process, ProcessId, Reader, Sink,
    StackId, Thread, ThreadId, TraceWriter,
};

const PROCESS: ProcessId = ProcessId::from_index(1);
const TID: u64 = 7;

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

struct File(TraceFile, Bytes);

impl File {
    fn new() -> Self {
        let bytes = Bytes::default();
        Self(TraceFile::new(bytes.clone(), "the test's trace", 0), bytes)
    }

    /// A runtime that starts at time 1 in one and the same process, unless `adjust` says otherwise.
    /// It may also move the C library.
    fn stream_with(&self, adjust: impl FnOnce(&mut Process, &mut u64)) -> Stream {
        let (mut catalog, mut libc_start) = (Catalog::default(), 0x7000);
        catalog.add_process(Process::with(|it| {
            (it.pid, it.command, it.start_ns) = (7, vec!["/bin/application-server".into()], 1);
            (it.has_calls, it.is_timed) = (true, true);
            adjust(it, &mut libc_start);
        }));
        for (start, is_main) in [(0x4000, true), (libc_start, false)] {
            catalog.add_image(Image { start, end: start + 1, is_main, ..Image::default() });
        }
        Stream { catalog, writer: TraceWriter::in_file(self.0.clone(), false), threads: HashMap::new() }
    }

    fn stream(&self) -> Stream {
        self.stream_with(|_, _| {})
    }

    fn read_with(
        &self,
        adjust: impl FnOnce(Reader<io::Cursor<Vec<u8>>>) -> Reader<io::Cursor<Vec<u8>>>,
    ) -> Seen {
        let mut seen = Seen::default();
        let reader = Reader::new(io::Cursor::new(self.1.0.lock().unwrap().clone()));
        adjust(reader).read_into(&mut seen).unwrap();
        seen
    }

    fn read(&self) -> Seen {
        self.0.end().unwrap();
        self.read_with(Reader::looking_ahead)
    }
}

struct Stream {
    catalog: Catalog,
    writer: TraceWriter,
    threads: HashMap<u64, ThreadId>,
}

impl Stream {
    fn new_thread(&mut self, os_id: u64, name: &str) -> ThreadId {
        let id = self.catalog.add_thread(Thread { process: PROCESS, os_id, name: name.into() });
        self.threads.insert(os_id, id);
        id
    }

    /// Writes events that are spelled `NAME@TIME` for an enter, `-@TIME` for a return, `=@TIME` for a
    /// value and `*@TIME` for a free.
    fn write(&mut self, os_id: u64, events: &str) -> &mut Self {
        let mut batch = Batch::default();
        batch.reset(self.threads.get(&os_id).copied().unwrap_or_else(|| self.new_thread(os_id, "")));
        for (what, time) in events.split_whitespace().map(|event| event.split_once('@').unwrap()) {
            let event = match what {
                "-" => Event::Leave(Exit::Return),
                "=" => Event::Value { value: 1 },
                "*" => Event::Free { address: 1 },
                name => {
                    Event::Enter(self.catalog.add_method(Method { name: name.into(), ..Method::default() }))
                }
            };
            batch.push(time.parse().unwrap(), &event);
        }
        self.writer.events(&self.catalog, &batch).unwrap();
        self
    }

    fn watermark(&mut self, time_ns: u64) -> &mut Self {
        self.writer.watermark(&self.catalog, PROCESS, time_ns).unwrap();
        self
    }

    fn end_as(&mut self, ending: Ending, end_ns: u64) {
        self.catalog.update_process(PROCESS, |it| (it.ending, it.end_ns) = (ending, end_ns));
        self.watermark(end_ns);
        self.writer.finish(&self.catalog).unwrap();
    }

    fn end(&mut self, end_ns: u64) {
        self.end_as(Ending::Exited(0), end_ns);
    }
}

#[derive(Default)]
struct Seen {
    catalog: Catalog,
    /// By thread, spelled as for `write`, with `~@TIME` for a suspend and `^NAME@TIME` for a resume.
    events: HashMap<usize, Vec<String>>,
    /// Each with the number of events before it.
    watermarks: Vec<(u64, usize)>,
    sampled: Vec<ThreadId>,
}

impl Seen {
    fn thread(&self, id: usize) -> String {
        self.events[&id].join(" ")
    }

    fn counts(&self) -> (usize, usize) {
        (self.catalog.processes().len(), self.catalog.threads().len())
    }

    fn notes(&self) -> Vec<&str> {
        self.catalog.notes().iter().map(|note| note.text.as_str()).collect()
    }
}

impl Sink for Seen {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let name = |method: MethodId| catalog.method(method).name.clone();
        for (time, event) in batch {
            let what = match event {
                Event::Enter(method) => name(method),
                Event::Resume(method) => format!("^{}", name(method)),
                Event::Leave(Exit::Return) => "-".into(),
                Event::Leave(Exit::Suspend) => "~".into(),
                Event::Value { .. } => "=".into(),
                Event::Free { .. } => "*".into(),
                Event::Sample { thread, .. } => {
                    self.sampled.push(thread);
                    continue;
                }
                other => format!("{other:?}"),
            };
            self.events.entry(batch.thread().index()).or_default().push(format!("{what}@{time}"));
        }
        Ok(())
    }

    fn watermark(&mut self, _: &Catalog, _: ProcessId, time_ns: u64) -> io::Result<()> {
        self.watermarks.push((time_ns, self.events.values().map(Vec::len).sum()));
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.catalog = catalog.clone();
        Ok(())
    }
}

#[test]
fn what_two_streams_say_of_a_process_is_said_once() {
    let file = File::new();
    let mut spans = file.stream_with(|it, _| (it.options, it.start_ns) = ("calls".into(), 5));
    let mut heap = file.stream_with(|it, _| {
        (it.has_calls, it.is_timed, it.has_allocations, it.alloc_sample_bytes) = (false, false, true, 4096);
        (it.options, it.sample_hz, it.runtime) = ("alloc-sample=4K".into(), 99, "Mono".into());
    });
    for (stream, names) in [
        (&mut spans, ["main", "a worker with a long name"]),
        (&mut heap, ["application-ser", "a worker with a"]),
    ] {
        stream.new_thread(TID, names[0]);
        stream.new_thread(TID + 1, names[1]);
        stream.catalog.add_note(Note { process: PROCESS, is_problem: false, text: "Advice.".into() });
    }
    spans.write(TID, "f@10 -@20").end_as(Ending::Gone, 40);
    let mut samples = Batch::default();
    samples.push(15, &Event::Sample { thread: heap.threads[&(TID + 1)], stack: StackId::NONE, address: 0 });
    heap.writer.events(&heap.catalog, &samples).unwrap();
    heap.write(TID, "*@15").end_as(Ending::Exited(3), 30);

    let seen = file.read();
    assert_eq!((seen.counts(), seen.notes()), ((1, 2), vec!["Advice."]));
    assert_eq!((seen.thread(1), &seen.sampled[..]), ("f@10 *@15 -@20".into(), &[ThreadId(2)][..]));
    let names: Vec<_> = seen.catalog.threads().map(|(_, thread)| thread.name.as_str()).collect();
    assert_eq!(names, ["main", "a worker with a long name"]);
    let it = seen.catalog.process(PROCESS);
    assert_eq!((it.start_ns, it.end_ns, it.ending), (1, 40, Ending::Exited(3)));
    assert!(it.has_calls && it.is_timed && it.has_allocations);
    assert_eq!((it.alloc_sample_bytes, it.sample_hz, it.runtime.as_str()), (4096, 99, "Mono"));
    assert!(it.options.contains("calls") && it.options.contains("alloc-sample"), "{}", it.options);
}

#[test]
fn an_equal_pid_does_not_make_one_process() {
    type Adjust = fn(&mut Process, &mut u64);
    let cases: [(&str, Adjust, usize); 8] = [
        ("a released runtime beside a newer one", |_, _| {}, 1),
        ("a title set between the two starts", |it, _| (it.run_id, it.command) = (1, Vec::new()), 1),
        ("exec of the same command", |_, libc_start| *libc_start += 0x1000, 2),
        ("exec at the same addresses", |it, _| it.command.push("again".into()), 2),
        ("a fork into another pid namespace", |it, _| it.run_id = 2, 2),
        ("a later fork with the same pid", |it, _| it.start_ns = 101, 2),
        ("another machine", |it, _| it.host = "other".into(), 2),
        ("calls that are only counted", |it, _| it.is_timed = false, 2),
    ];
    for (case, adjust, processes) in cases {
        let file = File::new();
        file.stream_with(|it, _| it.run_id = 1).write(TID, "*@10").watermark(20).end(100);
        file.stream_with(adjust).write(TID, "*@110").end(200);
        assert_eq!(file.read().counts(), (processes, processes), "{case}");
    }
}

#[test]
fn the_heads_of_two_pid_namespaces_stay_apart_in_a_released_trace() {
    let file = File::new();
    for _ in 0..2 {
        file.stream_with(|it, _| it.pid = 1).write(1, "*@10").end(100);
    }
    assert_eq!(file.read().counts(), (2, 2));
}

#[test]
fn files_that_are_joined_stay_apart() {
    let file = File::new();
    file.stream().write(TID, "*@10").end(100);
    file.0.end().unwrap();
    file.1.0.lock().unwrap().extend_from_within(..);
    assert_eq!(file.read_with(Reader::looking_ahead).counts(), (2, 2));
}

#[test]
fn a_thread_id_that_is_used_again_is_another_thread() {
    let file = File::new();
    let (mut a, mut b) = (file.stream(), file.stream());
    a.write(9, "first@10 -@12");
    b.write(9, "*@11").new_thread(9, "");
    b.write(9, "*@21").end(30);
    a.new_thread(9, "");
    a.write(9, "second@20 -@22").end(30);
    let seen = file.read();
    assert_eq!([seen.thread(1), seen.thread(2)], ["first@10 *@11 -@12", "second@20 *@21 -@22"]);
}

#[test]
fn the_watermark_is_the_least_of_the_live_streams() {
    let file = File::new();
    let (mut a, mut b) = (file.stream(), file.stream());
    a.write(TID, "*@10 *@30").watermark(50);
    b.write(TID, "*@15").watermark(20).write(TID, "*@60").end(70);
    a.write(TID, "*@80").watermark(90).end(100);
    assert_eq!(file.read().watermarks, [(1, 0), (20, 2), (50, 3), (90, 5), (100, 5)]);
}

#[test]
fn a_stream_whose_end_is_missing_is_a_problem() {
    let file = File::new();
    file.stream().write(TID, "f@10");
    file.stream().write(TID, "*@15").end(20);
    let seen = file.read();
    assert_eq!(seen.thread(1), "f@10 *@15");
    assert_eq!(seen.notes(), ["The end of process 7 is missing from the trace."]);
}

#[test]
fn a_call_that_outlives_its_caller_makes_way() {
    let file = File::new();
    file.stream().write(TID, "function@10 =@25 -@30").end(100);
    file.stream().write(TID, "span@20 -@40").end(100);
    assert_eq!(file.read().thread(1), "function@10 span@20 ~@25 =@25 ^span@25 ~@30 -@30 ^span@30 -@40");
}

#[test]
fn calls_without_times_never_call_across_streams() {
    let file = File::new();
    let [mut a, mut b] = [(); 2].map(|()| file.stream_with(|it, _| it.is_timed = false));
    a.write(TID, "main@1").watermark(10);
    b.write(TID, "span@1").watermark(10);
    a.write(TID, "leaf@1 -@1 -@1").end(20);
    b.write(TID, "-@1").end(20);
    file.0.end().unwrap();
    // `main` is then delivered before the second stream is known.
    let seen = file.read_with(|reader| reader);
    assert_eq!(seen.thread(1).replace("@1", ""), "main ~ span ~ ^main leaf - - ^span -");
}

#[test]
fn calls_that_come_too_late_to_nest_keep_their_times_on_a_thread_of_their_own() {
    let file = File::new();
    file.stream().write(TID, "outer@10 -@40").write(TID + 1, "other@10 -@40").end(100);
    file.stream().write(TID, "inner@20 -@30").write(TID + 1, "*@20").end(100);
    assert_eq!(file.read().thread(1), "outer@10 inner@20 -@30 -@40");
    assert_eq!(file.read_with(|reader| reader).counts(), (1, 4));
    let late = file.read_with(Reader::ordering_only_calls);
    assert_eq!((late.counts(), late.thread(2)), ((1, 3), "other@10 -@40 *@20".into()));
    assert_eq!([late.thread(1), late.thread(3)], ["outer@10 -@40", "inner@20 -@30"]);
    assert!(matches!(late.notes()[..], [note] if note.contains("shown as two threads")));
}

#[test]
fn a_window_keeps_the_nesting_of_calls_that_began_before_it() {
    let file = File::new();
    let (mut a, mut b) = (file.stream(), file.stream());
    a.write(TID, "main@10").write(TID, "leaf@30 -@40").watermark(50);
    b.write(TID, "span@20").watermark(50);
    a.write(TID, "leaf@110 -@120").end(200);
    b.end(200);
    file.0.end().unwrap();
    let window =
        |reader: Reader<_>| reader.looking_ahead().skip_outside(Duration::from_nanos(100), Duration::MAX);
    assert_eq!(file.read_with(window).thread(1), "main@10 span@20 leaf@30 -@40 leaf@110 -@120");
}

#[test]
fn a_silent_stream_holds_up_only_a_bounded_part_of_the_other() {
    let file = File::new();
    let (mut busy, mut silent) = (file.stream(), file.stream());
    silent.write(TID, "span@5").watermark(6);
    busy.write(TID, "main@7");
    let per_round = 2000;
    for round in 1..=100 {
        let frees: Vec<_> = (0..per_round).map(|index| format!("*@{}", round * per_round + index)).collect();
        busy.write(TID, &frees.join(" ")).watermark((round + 1) * per_round);
    }
    // It was silent with a call left to tell.
    silent.write(TID, "late@6 -@6 -@900000").end(1_000_000);
    busy.end(1_000_000);
    let seen = file.read();
    let most_held = super::MAX_HELD_BYTES / 28 + per_round as usize;
    assert!(
        seen.watermarks.windows(2).all(|pair| pair[1].1 - pair[0].1 <= most_held),
        "{:?}",
        seen.watermarks
    );
    assert_eq!(seen.events[&1].iter().filter(|event| event.starts_with('*')).count(), 200_000);
    assert!(matches!(seen.notes()[..], [note] if note.contains("fell far behind")));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// A thread's events are dealt to three runtimes, whose drains write them at moments of their own.
    #[test]
    fn a_thread_is_put_together_as_it_ran(
        steps in prop::collection::vec((0..3usize, 0..6u8, prop::option::weighted(0.2, 0..3usize)), 1..150),
    ) {
        let file = File::new();
        let mut streams = [(); 3].map(|()| (file.stream(), String::new()));
        let (mut open, mut expected) = (Vec::new(), Vec::new());
        for (time, (runtime, choice, drained)) in (2..).zip(steps) {
            let (runtime, what) = match (choice, open.last().copied()) {
                (0 | 1, Some(caller)) => (open.pop().unwrap_or(caller), "-".into()),
                (2, Some(caller)) => (caller, "=".into()),
                (3, _) => (runtime, "*".into()),
                _ => {
                    open.push(runtime);
                    (runtime, format!("f{time}"))
                }
            };
            expected.push(format!("{what}@{time}"));
            streams[runtime].1 += &format!(" {what}@{time}");
            if let Some((stream, events)) = drained.map(|index| &mut streams[index]) {
                stream.write(TID, &std::mem::take(events)).watermark(time + 1);
            }
        }
        streams.iter_mut().for_each(|(stream, events)| stream.write(TID, events).end(1000));
        let seen = file.read();
        prop_assert_eq!((seen.counts(), &seen.events[&1]), ((1, 1), &expected));
        for &(time, delivered) in &seen.watermarks {
            prop_assert!(delivered >= expected.len().min(time.saturating_sub(2) as usize));
        }
    }

    /// Streams that know nothing of each other, with watermarks that may be false.
    #[test]
    fn calls_stay_paired_and_none_is_lost_whatever_the_streams_say(
        steps in prop::collection::vec((0..3usize, 0..6u8, 0..40u64), 1..100),
        is_timed: bool,
        looks_ahead: bool,
        orders_all: bool,
    ) {
        let file = File::new();
        let mut streams = [(); 3].map(|()| (file.stream_with(|it, _| it.is_timed = is_timed), 0, 1));
        let mut enters = 0;
        for (runtime, choice, step) in steps {
            let (stream, depth, time) = &mut streams[runtime];
            *time += step;
            match choice {
                0 | 1 if *depth > 0 => {
                    *depth -= 1;
                    stream.write(TID, &format!("-@{time}"))
                }
                2 => stream.watermark(*time + step),
                3 => stream.write(TID, &format!("=@{time} *@{time}")),
                _ => {
                    (*depth, enters) = (*depth + 1, enters + 1);
                    stream.write(TID, &format!("f@{time}"))
                }
            };
        }
        for (stream, depth, _) in &mut streams {
            stream.write(TID, &"-@5000 ".repeat(*depth)).end(5000);
        }
        file.0.end().unwrap();
        let seen = file.read_with(|reader| {
            let reader = if looks_ahead { reader.looking_ahead() } else { reader };
            if orders_all { reader } else { reader.ordering_only_calls() }
        });
        let mut calls = [0, 0];
        for events in seen.events.values() {
            let (mut depth, mut latest) = (0, 0);
            for (what, time) in events.iter().filter_map(|event| event.split_once('@')) {
                let (begins, ends) = (matches!(what, "f" | "^f"), matches!(what, "-" | "~"));
                prop_assert!(begins || ends || matches!(what, "=" | "*"), "{}", what);
                depth += i32::from(begins) - i32::from(ends);
                calls = [calls[0] + i32::from(what == "f"), calls[1] + i32::from(what == "-")];
                let time = if begins || ends || orders_all { time.parse().unwrap() } else { latest };
                prop_assert!(depth >= 0 && time >= latest, "{:?}", events);
                latest = time;
            }
            prop_assert_eq!(depth, 0);
        }
        prop_assert_eq!(calls, [enters; 2]);
    }
}
