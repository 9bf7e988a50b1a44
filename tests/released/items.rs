//! Every item that release 0.1.0 documents, with its signature and its traits. The compiler does the
//! checking. Lines may be added for a later release, and none may change.

use std::alloc::{GlobalAlloc, System};
use std::fmt::{Debug, Display};
use std::fs::File;
use std::hash::Hash;
use std::io::{self, Stdin};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};

use ringtrace::{
    AllocationCount, ArgumentRole, Batch, Catalog, Class, ClassId, Counter, CounterId, Ending, Error,
    ErrorKind, Event, Events, Exit, Image, ImageId, Method, MethodId, MethodKind, Note, OnFull, Process,
    ProcessId, Reader, Session, SessionBuilder, Sink, Span, StackId, Summary, Thread, ThreadId,
    TracingAllocator, assert_allocations, count_allocations,
};

macro_rules! implement {
    ($([$($type:ty),+]: [$($bound:tt)+];)+) => {$(
        const _: () = {
            const fn check<T: $($bound)+>() {}
            $(check::<$type>();)+
        };
    )+};
}

/// The traits that the compiler gives a type of plain data, and that a new private field can take away.
trait Plain: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Plain for T {}

implement! {
    [ProcessId, ThreadId, ImageId, ClassId, MethodId, StackId, CounterId]: [Plain + Copy + Default + Ord + Hash];
    [Process, Thread, Image, Class, Method, Counter, Note]: [Plain + Clone + Default + Eq + Hash];
    [Ending, MethodKind]: [Plain + Copy + Default + Eq + Hash];
    [Exit, ArgumentRole]: [Plain + Copy + Eq + Hash];
    [OnFull, Summary, AllocationCount]: [Plain + Copy + Default + Eq];
    [ErrorKind]: [Plain + Copy + Eq];
    [Error]: [Plain + Display + std::error::Error + From<io::Error>];
    [io::Error]: [From<Error>];
    [Event<'static>]: [Plain + Copy + PartialEq];
    [Events<'static>]: [Plain + Clone + Iterator<Item = (u64, Event<'static>)>];
    [Batch]: [Plain + Clone + Default + PartialEq];
    [&'static Batch]: [IntoIterator<Item = (u64, Event<'static>), IntoIter = Events<'static>>];
    [Catalog]: [Plain + Clone + Default];
    [Session]: [Plain];
    [SessionBuilder]: [Debug + Send + Unpin];
    [Span]: [Debug + Unpin + UnwindSafe + RefUnwindSafe];
    [Reader<File>, Reader<&'static [u8]>]: [Send + Unpin];
    [TracingAllocator, TracingAllocator<TracingAllocator<System>>]: [Plain + Default + GlobalAlloc];
    [Box<dyn Sink>, Box<Whole>, &'static mut dyn Sink, &'static mut Whole]: [Sink + Send];
}

#[cfg(feature = "tracing")]
implement! {
    [ringtrace::TracingLayer]: [Plain + Default + tracing_subscriber::Layer<tracing_subscriber::Registry>];
}
#[cfg(feature = "tracing")]
const _: fn() -> ringtrace::TracingLayer = ringtrace::TracingLayer::new;

/// A sink with only the method that it must have.
struct Least;

impl Sink for Least {
    fn events(&mut self, _: &Catalog, _: &Batch) -> io::Result<()> {
        Ok(())
    }
}

/// A sink with every method.
struct Whole;

impl Sink for Whole {
    fn events(&mut self, _: &Catalog, _: &Batch) -> io::Result<()> {
        Ok(())
    }

    fn watermark(&mut self, _: &Catalog, _: ProcessId, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self, _: &Catalog) -> io::Result<()> {
        Ok(())
    }
}

const _: fn() -> SessionBuilder = Session::builder;
const _: fn() -> Result<Session, Error> = Session::from_env;
const _: fn(&Session, bool) = Session::set_calls;
const _: fn(&Session, bool) = Session::set_allocations;
const _: fn(&Session, &str) -> Result<(), Error> = Session::set_filter;
const _: fn(&Session) -> Result<(), Error> = Session::flush;
const _: fn(&Session, &'static str) -> Result<(), Error> = Session::snapshot;
const _: fn(&Session, PathBuf) -> Result<(), Error> = Session::snapshot;
const _: fn(Session) -> Result<Summary, Error> = Session::finish;

const _: fn(SessionBuilder, String) -> SessionBuilder = SessionBuilder::output;
const _: fn(SessionBuilder, &'static Path) -> SessionBuilder = SessionBuilder::output;
const _: fn(SessionBuilder, &str) -> SessionBuilder = SessionBuilder::options;
const _: fn(SessionBuilder, OnFull) -> SessionBuilder = SessionBuilder::on_full;
const _: fn(SessionBuilder, Least) -> SessionBuilder = SessionBuilder::sink;
const _: fn(SessionBuilder) -> Result<Session, Error> = SessionBuilder::start;

const _: fn(&Summary) -> u64 = Summary::events;
const _: fn(&Summary) -> u64 = Summary::dropped_events;
const _: fn(&Summary) -> bool = Summary::is_complete;
const _: fn(&Error) -> ErrorKind = Error::kind;

const _: fn(&'static str) -> Result<Reader<File>, Error> = Reader::open;
const _: fn(PathBuf) -> Result<Reader<File>, Error> = Reader::open;
const _: fn(Stdin) -> Reader<Stdin> = Reader::new;
const _: fn(Reader<Stdin>, &mut dyn Sink) -> Result<Summary, Error> = Reader::read_into;

const _: fn(&Batch) -> ThreadId = Batch::thread;
const _: fn(&Batch) -> usize = Batch::len;
const _: fn(&Batch) -> bool = Batch::is_empty;
const _: fn(&Batch) -> Events<'_> = Batch::iter;

const _: TracingAllocator<System> = TracingAllocator::system();
const _: TracingAllocator = TracingAllocator::new(System);
const _: fn() -> (u8, AllocationCount) = || count_allocations(|| 0);
const _: fn(u64) -> u8 = |count| assert_allocations(count, || 0);
const _: fn(&AllocationCount) -> u64 = AllocationCount::count;
const _: fn(&AllocationCount) -> u64 = AllocationCount::bytes;

/// Checks a table of the catalog: its two methods, and the types of an entry's fields.
macro_rules! tables {
    ($($one:ident $all:ident $id:ident $entry:ident { $($field:ident: $type:ty),+ })+) => {$(
        const _: fn(&Catalog, $id) -> &$entry = Catalog::$one;
        const _: fn(&Catalog) -> Option<($id, &$entry)> = |catalog| catalog.$all().next();
        const _: fn(&Catalog) -> usize = |catalog| catalog.$all().len();
        $(const _: fn(&mut $entry) -> &mut $type = |entry| &mut entry.$field;)+
    )+};
}

tables! {
    process processes ProcessId Process {
        pid: u32, parent_pid: u32, command: Vec<String>, host: String, start_ns: u64, start_unix_ns: u64,
        end_ns: u64, ending: Ending, options: String, has_calls: bool, is_timed: bool, has_allocations: bool,
        alloc_sample_bytes: u64, sample_hz: u32, runtime: String
    }
    thread threads ThreadId Thread { process: ProcessId, os_id: u64, name: String }
    image images ImageId Image { name: String, path: String, build_id: String, is_main: bool, is_dynamic: bool }
    class classes ClassId Class { name: String, image: ImageId }
    method methods MethodId Method {
        name: String, image: ImageId, kind: MethodKind, file: String, line: u32, class: ClassId
    }
    counter counters CounterId Counter { name: String }
}

const _: fn(&Catalog, StackId) -> Option<MethodId> = |catalog, stack| catalog.frames(stack).next();
const _: fn(&Catalog) -> &[Note] = Catalog::notes;
const _: fn(Note) -> (ProcessId, bool, String) = |note| (note.process, note.is_problem, note.text);

/// A program may build an event, or match it without `..`, so no variant can gain a field.
const _: [Event<'static>; 14] = [
    Event::Enter(MethodId::NONE),
    Event::Resume(MethodId::NONE),
    Event::Leave(Exit::Return),
    Event::Dropped { count: 0u64 },
    Event::Alloc { address: 0u64, size: 0u64, class: ClassId::NONE, stack: StackId::NONE },
    Event::Free { address: 0u64 },
    Event::FreeUndone { address: 0u64 },
    Event::Sample { thread: ThreadId::NONE, stack: StackId::NONE, address: 0u64 },
    Event::Value { value: 0i64 },
    Event::Mark { name: MethodId::NONE },
    Event::Counter { counter: CounterId::NONE, value: 0i64 },
    Event::CounterFloat { counter: CounterId::NONE, value: 0f64 },
    Event::Latency { method: MethodId::NONE, duration_ns: 0u64, cancelled: false },
    Event::Argument { role: ArgumentRole::Parameter, name: "", value: "" },
];

const _: [ErrorKind; 4] = [ErrorKind::Option, ErrorKind::Io, ErrorKind::Format, ErrorKind::State];
const _: [OnFull; 2] = [OnFull::Block, OnFull::Drop];
const _: [Ending; 4] = [Ending::Unknown, Ending::Finished, Ending::Replaced, Ending::Gone];
const _: [fn(u8) -> Ending; 2] = [Ending::Exited, Ending::Killed];

#[test]
fn constants_keep_their_values() {
    use {ArgumentRole as Role, MethodKind as Kind};

    const NONE: [usize; 7] = [
        ProcessId::NONE.index(),
        ThreadId::NONE.index(),
        ImageId::NONE.index(),
        ClassId::NONE.index(),
        MethodId::NONE.index(),
        StackId::NONE.index(),
        CounterId::NONE.index(),
    ];
    assert_eq!(NONE, [0; 7]);

    let exits = [Exit::Return, Exit::Exception, Exit::Suspend, Exit::Unseen];
    assert_eq!(exits.map(|exit| exit as u8), [0, 1, 2, 3]);
    let roles = [Role::Parameter, Role::This, Role::Result, Role::Local];
    assert_eq!(roles.map(|role| role as u8), [0, 1, 2, 3]);
    let kinds = [Kind::Span, Kind::Function, Kind::Place, Kind::Managed, Kind::Wrapper];
    assert_eq!(kinds.map(|kind| kind as u8), [0, 1, 2, 3, 4]);

    assert_eq!(<(OnFull, Ending, Kind)>::default(), (OnFull::Block, Ending::Unknown, Kind::Span));
    assert_eq!(MethodId::default(), MethodId::NONE);
}
