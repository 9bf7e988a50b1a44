//! What a format with tracks is given to write.

use std::io;

use ringtrace_trace::{Catalog, CounterId, MethodId, ProcessId, ThreadId};

/// Perfetto drops a slice that lies inside 512 others, but not its end, which then closes the wrong
/// one. This leaves room for the slice that stands for deeper calls, a GC pause and an instant.
const PERFETTO_DEPTH: usize = 500;

/// What a slice or an instant stands for. Viewers call it the category.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Call,
    Resumed,
    Gc,
    Mark,
    Sample,
    Future,
    Exception,
    Jit,
    Problem,
    Counted,
    Wait,
    Flow,
}

impl Kind {
    /// In the order of the variants.
    pub const NAMES: [&str; 12] = [
        "call",
        "resumed",
        "gc",
        "mark",
        "sample",
        "future",
        "exception",
        "jit",
        "problem",
        "counted",
        "wait",
        "flow",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Label<'a> {
    Method(MethodId),
    Text(&'a str),
}

#[derive(Clone, Debug)]
pub(crate) enum Detail {
    Integer(i64),
    Text(String),
}

pub(crate) type Details = [(String, Detail)];

/// A quantity that is drawn as a graph.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Series {
    Counter(CounterId),
    HeapSize,
    AllocatedBy(ThreadId),
}

impl Series {
    pub fn name(self, catalog: &Catalog) -> String {
        match self {
            Self::Counter(counter) => catalog.counter(counter).name.clone(),
            Self::HeapSize => "Managed heap bytes".into(),
            Self::AllocatedBy(thread) => format!("Bytes allocated by {}", catalog.thread(thread).os_id),
        }
    }
}

#[derive(Clone, Copy, serde::Serialize)]
#[serde(untagged)]
pub(crate) enum Number {
    Whole(i64),
    Fraction(f64),
}

/// Where and when something happens.
#[derive(Clone, Copy)]
pub(crate) struct At<'a> {
    pub catalog: &'a Catalog,
    pub process: ProcessId,
    pub thread: ThreadId,
    /// Since the start of the trace.
    pub time_ns: u64,
}

/// Where something happens.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    catalog: &'a Catalog,
    pub process: ProcessId,
    pub thread: ThreadId,
    origin_ns: u64,
}

impl<'a> Place<'a> {
    pub fn new(catalog: &'a Catalog, process: ProcessId, thread: ThreadId) -> Self {
        // Times count from the start of the first process. One whose clock reads earlier than that,
        // as another machine's may, starts at 0 itself.
        let origin_ns =
            catalog.process(ProcessId::from_index(1)).start_ns.min(catalog.process(process).start_ns);
        Self { catalog, process, thread, origin_ns }
    }

    /// Here, at a time on the clock of the events.
    pub fn at(self, time_ns: u64) -> At<'a> {
        let Self { catalog, process, thread, origin_ns } = self;
        At { catalog, process, thread, time_ns: time_ns.saturating_sub(origin_ns) }
    }
}

/// A thread's calls come properly nested and in order of time. Anything else may come early or late.
pub(crate) trait TrackFormat: Send {
    /// The viewer, and about how many entries it can open.
    const LIMIT: (&str, u64);
    /// How many calls its viewers can show inside one another.
    const MAX_DEPTH: usize = PERFETTO_DEPTH;

    fn begin(&mut self, at: At, kind: Kind, label: Label) -> io::Result<()>;

    fn end(&mut self, at: At, label: Label, details: &Details) -> io::Result<()>;

    fn pause(&mut self, start: At, end: At, details: &Details) -> io::Result<()> {
        let label = Label::Text("GC pause");
        self.begin(start, Kind::Gc, label)?;
        self.end(end, label, details)
    }

    fn instant(&mut self, _: At, _: Kind, _: Label, _: &Details) -> io::Result<()> {
        Ok(())
    }

    /// A future from its first poll to its end, apart from the threads.
    fn future(&mut self, _start: At, _end: At, _: MethodId, _: &Details) -> io::Result<()> {
        Ok(())
    }

    /// Links the innermost open slice to the one that last had this id.
    fn flow(&mut self, _: At, _id: u64, _is_first: bool) -> io::Result<()> {
        Ok(())
    }

    fn point(&mut self, _: At, _: Series, _: Number) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self, catalog: &Catalog, problems: &[String]) -> io::Result<()>;
}
