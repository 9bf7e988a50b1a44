//! The rows of the Parquet file. `scripts/check-exports.sh` queries them with DuckDB and Spark.

use std::collections::BTreeMap;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use ringtrace_export::Labels;
use ringtrace_trace::{
    Batch, Catalog, Class, Event, Exit, Image, Method, MethodId, Process, Sink, Stack, StackId, Thread,
    ThreadId,
};

const START_NS: u64 = 5_000;
const DOCUMENTATION: &str = include_str!("../../../docs/parquet.md");

type Reader = SerializedFileReader<std::fs::File>;

struct Trace {
    catalog: Catalog,
    thread: ThreadId,
    outer: MethodId,
    inner: MethodId,
    stack: StackId,
}

impl Trace {
    fn new(adjust: impl FnOnce(&mut Process)) -> Self {
        let mut catalog = Catalog::default();
        let process = catalog.add_process(Process::with(|process| {
            (process.pid, process.host, process.command) = (42, "web-1".into(), vec!["/opt/shop".into()]);
            (process.start_ns, process.start_unix_ns, process.end_ns) =
                (START_NS, 1_000_000, START_NS + 1000);
            process.is_timed = true;
            adjust(process);
        }));
        let thread = catalog
            .add_thread(Thread::with(|it| (it.process, it.os_id, it.name) = (process, 43, "io".into())));
        let image = catalog.add_image(Image::with(|image| image.name = "libshop".into()));
        let [outer, inner] = ["outer", "inner"]
            .map(|name| catalog.add_method(Method::with(|it| (it.name, it.image) = (name.into(), image))));
        let parent = catalog.add_stack(Stack::with(|stack| stack.method = outer));
        let stack = catalog.add_stack(Stack::with(|stack| (stack.parent, stack.method) = (parent, inner)));
        Self { catalog, thread, outer, inner, stack }
    }

    fn export<'a>(&self, labels: Labels, events: impl IntoIterator<Item = (u64, Event<'a>)>) -> Reader {
        let file = tempfile::tempfile().unwrap();
        let mut batch = Batch::default();
        batch.reset(self.thread);
        events.into_iter().for_each(|(time, event)| batch.push(START_NS + time, &event));
        let mut sink = ringtrace_export::parquet(file.try_clone().unwrap(), labels).unwrap();
        sink.events(&self.catalog, &batch).unwrap();
        sink.finish(&self.catalog).unwrap();
        Reader::new(file).unwrap()
    }
}

/// The columns of each row that are not null.
fn rows(reader: &Reader) -> Vec<BTreeMap<String, String>> {
    let rows = reader.get_row_iter(None).unwrap().map(|row| row.unwrap().into_columns().into_iter());
    let cell = |(name, field)| match field {
        Field::Null => None,
        Field::Str(text) => Some((name, text)),
        other => Some((name, other.to_string())),
    };
    rows.map(|row| row.filter_map(cell).collect()).collect()
}

/// From `name=value`, with spaces between.
fn row(cells: &str) -> BTreeMap<String, String> {
    let cells = cells.split(' ').map(|cell| cell.split_once('=').unwrap());
    cells.map(|(name, value)| (name.into(), value.into())).collect()
}

fn metadata(reader: &Reader, key: &str) -> String {
    let pairs = reader.metadata().file_metadata().key_value_metadata().unwrap();
    pairs.iter().find(|pair| pair.key == key).unwrap().value.clone().unwrap()
}

#[test]
fn each_kind_of_row_has_its_columns() {
    let mut trace = Trace::new(|_| {});
    let class = trace.catalog.add_class(Class::with(|class| class.name = "Order".into()));
    let Trace { outer, inner, stack, thread, .. } = trace;
    let future = ringtrace_trace::EndedFuture {
        method: inner,
        latency_ns: 40,
        cancelled: true,
        value: Some(9),
        ..Default::default()
    };
    let events = [
        (10, Event::Enter(outer)),
        (20, Event::Enter(inner)),
        (21, Event::Value { value: -7 }),
        (25, Event::Alloc { address: 64, size: 24, class, stack }),
        (26, Event::Sample { thread, stack, address: 0 }),
        (50, Event::Leave(Exit::Exception)),
        (60, Event::Resume(inner)),
        (65, Event::Leave(Exit::Suspend)),
        (70, future.events()[0]),
        (70, future.events()[1]),
        (
            75,
            Event::Wait {
                stack,
                kind: ringtrace_trace::WaitKind::Io,
                duration_ns: 3,
                object: 0,
                name: "read",
            },
        ),
        (80, Event::Counted { thread, method: inner, calls: 5000 }),
    ];
    let reader = trace.export(Labels { run: Some("nightly".into()), release: Some("1.2".into()) }, events);
    let expected = [
        "kind=allocation time_unix_ns=1000025 method=inner bytes=24 weight=1.0 type_name=Order stack=inner\nouter",
        "kind=sample time_unix_ns=1000026 method=inner stack=inner\nouter",
        "kind=call time_unix_ns=1000020 method=inner caller=outer depth=1 duration_ns=30 self_ns=30 \
         ending=exception resumed=false value=-7",
        "kind=call time_unix_ns=1000060 method=inner caller=outer depth=1 duration_ns=5 self_ns=5 \
         ending=suspend resumed=true",
        "kind=future time_unix_ns=1000030 method=inner duration_ns=40 ending=cancelled value=9",
        "kind=wait time_unix_ns=1000072 method=outer duration_ns=3 stack=inner\nouter wait_kind=io wait_name=read",
        "kind=counted time_unix_ns=1000080 method=inner counted_calls=5000",
        "kind=call time_unix_ns=1000010 method=outer depth=0 duration_ns=990 self_ns=955 ending=open resumed=false",
    ];
    let common =
        "run=nightly release=1.2 host=web-1 process=shop pid=42 thread_os_id=43 thread_name=io image=libshop";
    assert_eq!(rows(&reader), expected.map(|cells| row(&format!("{common} {cells}"))));
    assert_eq!(
        [metadata(&reader, "ringtrace.schema"), metadata(&reader, "ringtrace.complete")],
        ["1", "true"]
    );
}

#[test]
fn what_was_not_recorded_is_null_and_what_was_lost_is_a_row() {
    let trace = Trace::new(|process| (process.is_timed, process.alloc_sample_bytes) = (false, 1000));
    let events = [
        Event::Enter(trace.outer),
        Event::Leave(Exit::Return),
        Event::Alloc { address: 64, size: 10, class: Default::default(), stack: trace.stack },
        Event::Dropped { count: 9 },
    ];
    let reader = trace.export(Labels::default(), events.map(|event| (0, event)));
    let [call, allocation, problem] = &rows(&reader)[..] else { panic!("not three rows") };
    assert_eq!(call["run"], "web-1-42-1000000");
    assert!(
        ["release", "time_unix_ns", "duration_ns", "self_ns"].iter().all(|name| !call.contains_key(*name))
    );
    // One block of 10 bytes is picked for about every 1000 bytes.
    assert!((allocation["weight"].parse::<f64>().unwrap() - 100.0).abs() < 1.0);
    assert!(problem["kind"] == "problem" && problem["message"].contains("9 events"));
    assert_eq!(metadata(&reader, "ringtrace.complete"), "false");
}

#[test]
fn even_an_empty_file_has_the_documented_columns() {
    let reader = Trace::new(|_| {}).export(Labels::default(), []);
    let columns = reader.metadata().file_metadata().schema_descr().columns().iter();
    let written: Vec<_> = columns.map(|column| (column.name(), column.physical_type().to_string())).collect();
    let table = DOCUMENTATION.split("## Columns").nth(1).unwrap().split("\n## ").next().unwrap();
    let documented = table.lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
        Some((name, rest.split(' ').next()?.replace("string", "byte_array").to_uppercase()))
    });
    assert_eq!(written, documented.collect::<Vec<_>>());
}
