//! A program written against release 0.1.0. It uses every macro, attribute form and feature, through
//! documented paths only, and checks what the release's docs say of them. It may not change.

use std::hint::black_box;
use std::io;
use std::path::Path;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use ringtrace::{
    Batch, Catalog, Ending, ErrorKind, Event, OnFull, Reader, Session, Sink, Span, Summary, TracingAllocator,
    assert_allocations, count_allocations, counter, mark, span, trace,
};

#[global_allocator]
static ALLOCATOR: TracingAllocator = TracingAllocator::system();

const IS_OFF: bool = cfg!(feature = "off");
/// A size that nothing else in the process asks for.
const BLOCK_SIZE: usize = 54_321;

/// A process has one session at a time.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A sink that spells each event as a line, without the path of this module.
struct Lines(Sender<String>);

impl Sink for Lines {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let name = |method| catalog.method(method).name.replace(concat!(module_path!(), "::"), "");
        for (_, event) in batch {
            let line = match event {
                Event::Enter(method) => name(method),
                Event::Resume(method) => format!("resume {}", name(method)),
                Event::Leave(exit) => format!("{exit:?}"),
                Event::Value { value } => format!("value {value}"),
                Event::Mark { name: mark } => format!("mark {}", name(mark)),
                Event::Counter { counter, value } => format!("{} = {value}", catalog.counter(counter).name),
                Event::CounterFloat { counter, value } => {
                    format!("{} = {value:.2}", catalog.counter(counter).name)
                }
                Event::Latency { method, duration_ns: _, cancelled } => {
                    format!("{} {}", if cancelled { "cancelled" } else { "completed" }, name(method))
                }
                Event::Alloc { address: _, size, class: _, stack } if size == BLOCK_SIZE as u64 => {
                    assert!(catalog.frames(stack).count() > 1);
                    "block".into()
                }
                _ => continue,
            };
            self.0.send(line).unwrap();
        }
        Ok(())
    }
}

/// Runs `work` in a session, and checks its events. With the feature `off` there must be none.
#[track_caller]
fn assert_records(options: &str, work: impl FnOnce(&Session), expected: &str) {
    let (_turn, (sender, lines)) = (take_turn(), channel());
    let builder = Session::builder().options(options).on_full(OnFull::Block);
    let session = builder.sink(Lines(sender)).start().unwrap();
    work(&session);
    session.flush().unwrap();
    assert_eq!(lines.try_iter().collect::<Vec<_>>().join(", "), if IS_OFF { "" } else { expected });
    let summary = session.finish().unwrap();
    assert_eq!((summary.is_complete(), summary.dropped_events()), (true, 0));
}

fn read(path: &Path) -> (Vec<String>, Summary) {
    let (sender, lines) = channel();
    let summary = Reader::open(path).unwrap().read_into(&mut Lines(sender)).unwrap();
    (lines.try_iter().collect(), summary)
}

#[ringtrace::trace]
fn plain() {}

#[trace(name = "renamed", value = id + 1)]
fn with_both(id: u32) -> u32 {
    id
}

struct Server;

#[trace]
impl Server {
    const fn new() -> Self {
        Self
    }

    fn start(&mut self) {}

    #[trace(value = id)]
    fn handle(&self, id: u64) {}

    #[trace(skip)]
    fn is_idle(&self) -> bool {
        true
    }

    #[trace(name = "shutdown")]
    fn stop(self) {}
}

trait Service {
    fn call(&self);
}

#[trace]
impl Service for Server {
    fn call(&self) {}
}

struct Stack<T>(Vec<T>);

impl<T> Stack<T> {
    #[trace]
    fn push(&mut self, item: T) {
        self.0.push(item);
    }
}

#[test]
fn the_attribute_has_every_form() {
    let functions = |_: &Session| {
        plain();
        assert_eq!(with_both(6), 6);
        Stack(Vec::new()).push(1);
    };
    assert_records("calls", functions, "plain, Return, renamed, value 7, Return, Stack<_>::push, Return");

    let methods = |_: &Session| {
        let mut server = Server::new();
        server.start();
        server.handle(9);
        assert!(server.is_idle());
        server.call();
        server.stop();
    };
    let expected = "Server::start, Return, Server::handle, value 9, Return, \
                    <Server as Service>::call, Return, shutdown, Return";
    assert_records("counts", methods, expected);
}

#[trace]
async fn two_polls() -> u8 {
    let mut answers = [Poll::Pending, Poll::Ready(5)].into_iter();
    std::future::poll_fn(|_| answers.next().unwrap()).await
}

#[test]
fn a_future_is_one_call_and_can_be_sent() {
    let work = |_: &Session| {
        let mut future: std::pin::Pin<Box<dyn Future<Output = u8> + Send>> = Box::pin(two_polls());
        let mut poll = || future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!([poll(), poll()], [Poll::Pending, Poll::Ready(5)]);
    };
    assert_records("calls", work, "two_polls, Suspend, resume two_polls, Return, completed two_polls");
}

#[test]
fn the_macros_have_every_form() {
    const NAME: &str = "constant";
    let work = |_: &Session| {
        let _outer: Span = span!("outer");
        drop::<Span>(ringtrace::span!(NAME, -3_i8,));
        drop(span!("comma",));
        mark!("here");
        ringtrace::mark!(NAME,);
        counter!("whole", 4_usize);
        ringtrace::counter!(NAME, 0.75,);
    };
    let expected = "outer, constant, value -3, Return, comma, Return, mark here, mark constant, \
                    whole = 4, constant = 0.75, Return";
    assert_records("calls", work, expected);
}

#[test]
fn values_and_counters_take_every_number() {
    macro_rules! each {
        ($($number:expr),+) => {$(
            drop(span!("s", $number));
            counter!("c", $number);
        )+};
    }
    let integers = |_: &Session| {
        each!(1_i8, 1_i16, 1_i32, 1_i64, 1_isize, 1_u8, 1_u16, 1_u32, 1_u64, 1_usize, &1_u8);
    };
    assert_records("calls", integers, &["s, value 1, Return, c = 1"; 11].join(", "));

    let fractions = |_: &Session| {
        counter!("c", 0.5_f32);
        counter!("c", 0.5_f64);
        counter!("c", &0.5_f64);
    };
    assert_records("calls", fractions, &["c = 0.50"; 3].join(", "));
}

#[test]
fn a_session_is_steered() {
    let allocate = || drop(black_box(Vec::<u8>::with_capacity(BLOCK_SIZE)));
    let work = |session: &Session| {
        session.set_calls(false);
        plain();
        allocate();
        session.set_calls(true);
        session.set_allocations(false);
        allocate();
        session.set_filter("exclude=*::plain").unwrap();
        plain();
        with_both(0);
        session.set_filter("").unwrap();
        plain();
    };
    assert_records("calls,alloc", work, "block, renamed, value 1, Return, plain, Return");
}

#[cfg(feature = "tracing")]
#[test]
fn the_layer_records_spans_of_the_tracing_crate() {
    use tracing_subscriber::layer::SubscriberExt;

    let subscriber = tracing_subscriber::registry().with(ringtrace::TracingLayer::new());
    let request = || tracing::info_span!(target: "app", "request", id = 8).in_scope(plain);
    let work = |_: &Session| tracing::subscriber::with_default(subscriber, request);
    assert_records("calls", work, "app::request, value 8, plain, Return, Return");
}

#[test]
fn allocations_are_counted_without_a_session() {
    let mut numbers: Vec<u32> = assert_allocations(1, || black_box(Vec::with_capacity(8)));
    let ((), made) = count_allocations(|| numbers.reserve_exact(100));
    assert_eq!((made.count(), made.bytes()), (1, 400));
}

#[test]
fn files_are_written_and_read() {
    let (_turn, folder) = (take_turn(), tempfile::tempdir().unwrap());
    let (early, late) = (folder.path().join("early.rtrace"), folder.path().join("late.rtrace"));
    let session = Session::builder().output(&late).options("flight=1M").start().unwrap();
    plain();
    session.snapshot(&early).unwrap();
    plain();
    let summary = session.finish().unwrap();
    if IS_OFF {
        return assert_eq!((summary.events(), early.exists(), late.exists()), (0, false, false));
    }
    assert_eq!((summary.events(), read(&early).0), (4, vec!["plain".into(), "Return".into()]));
    assert_eq!(read(&late).1, summary);

    struct Definitions(Catalog);

    impl Sink for Definitions {
        fn events(&mut self, _: &Catalog, _: &Batch) -> io::Result<()> {
            Ok(())
        }

        fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
            self.0 = catalog.clone();
            Ok(())
        }
    }

    let (bytes, mut sink) = (std::fs::read(&late).unwrap(), Definitions(Catalog::default()));
    Reader::new(&bytes[..]).read_into(&mut sink).unwrap();
    let (_, process) = sink.0.processes().next().unwrap();
    assert_eq!((process.pid, process.ending, process.is_timed), (std::process::id(), Ending::Finished, true));
    let (_, method) = sink.0.methods().find(|(_, method)| method.name.ends_with("::plain")).unwrap();
    assert_eq!((&*method.file, &*sink.0.image(method.image).name), (file!(), env!("CARGO_CRATE_NAME")));

    let cut = Reader::new(&bytes[..bytes.len() - 1]).read_into(&mut sink).unwrap();
    assert!(!cut.is_complete() && sink.0.notes().iter().any(|note| note.is_problem));
}

#[test]
fn errors_keep_their_kinds() {
    assert_eq!(Session::builder().options("cals").start().unwrap_err().kind(), ErrorKind::Option);
    let missing = Reader::open("/no/such.rtrace").err().unwrap();
    assert_eq!((missing.kind(), io::Error::from(missing).kind()), (ErrorKind::Io, io::ErrorKind::NotFound));
    let text = Reader::new(&b"This is some text, and it is no trace."[..]);
    assert_eq!(text.read_into(&mut Lines(channel().0)).unwrap_err().kind(), ErrorKind::Format);

    let second = |_: &Session| {
        let refusal = Session::from_env().err().map(|error| error.kind());
        assert_eq!(refusal, (!IS_OFF).then_some(ErrorKind::State));
    };
    assert_records("calls", second, "");
}
