//! Builds a trace event by event.

use ringtrace_analysis::{Analysis, Config, MethodStats, Report, Selection, Selector};
use ringtrace_trace::{
    Batch, Catalog, Class, ClassId, Event, Exit, Image, ImageId, Method, MethodId, Process, ProcessId, Sink,
    Stack, StackId, Thread, ThreadId,
};

/// When the first process starts. Tests give times since then.
pub const START: u64 = 5_000_000_000;
pub const MS: u64 = 1_000_000;

pub struct Trace {
    pub catalog: Catalog,
    pub process: ProcessId,
    pub thread: ThreadId,
    pub image: ImageId,
    batches: Vec<Batch>,
}

impl Trace {
    /// One process with one thread, `main`.
    pub fn new() -> Self {
        let mut catalog = Catalog::default();
        let image = catalog.add_image(Image::with(|image| image.name = "app".into()));
        let mut trace =
            Self { catalog, process: ProcessId::NONE, thread: ThreadId::NONE, image, batches: Vec::new() };
        trace.start_process(100, "/bin/app");
        trace
    }

    pub fn start_process(&mut self, pid: u32, program: &str) {
        self.process = self.catalog.add_process(Process::with(|process| {
            (process.pid, process.command) = (pid, vec![program.into()]);
            (process.start_ns, process.has_calls, process.is_timed) = (START, true, true);
        }));
        self.start_thread("main");
    }

    /// Makes a new thread the one that events go to.
    pub fn start_thread(&mut self, name: &str) -> ThreadId {
        let process = self.process;
        self.thread = self
            .catalog
            .add_thread(Thread::with(|thread| (thread.process, thread.name) = (process, name.into())));
        self.thread
    }

    pub fn end_at(&mut self, time: u64) {
        self.catalog.update_process(self.process, |process| process.end_ns = START + time);
    }

    pub fn method(&mut self, name: &str) -> MethodId {
        let image = self.image;
        let known =
            self.catalog.methods().find(|(_, it)| it.name == name && it.image == image).map(|(id, _)| id);
        known.unwrap_or_else(|| {
            self.catalog.add_method(Method::with(|it| (it.name, it.image) = (name.into(), image)))
        })
    }

    pub fn class(&mut self, name: &str) -> ClassId {
        self.catalog.add_class(Class::with(|class| class.name = name.into()))
    }

    pub fn stack(&mut self, outermost_first: &[&str]) -> StackId {
        outermost_first.iter().fold(StackId::NONE, |parent, name| {
            let method = self.method(name);
            self.catalog.add_stack(Stack::with(|stack| (stack.parent, stack.method) = (parent, method)))
        })
    }

    pub fn push(&mut self, time: u64, event: Event<'_>) -> &mut Self {
        if self.batches.last().is_none_or(|batch| batch.thread() != self.thread) {
            self.batches.push(Batch::default());
            self.batches.last_mut().unwrap().reset(self.thread);
        }
        self.batches.last_mut().unwrap().push(START + time, &event);
        self
    }

    pub fn enter(&mut self, time: u64, name: &str) -> &mut Self {
        let method = self.method(name);
        self.push(time, Event::Enter(method))
    }

    pub fn leave(&mut self, time: u64) -> &mut Self {
        self.push(time, Event::Leave(Exit::Return))
    }

    pub fn call(&mut self, start: u64, end: u64, name: &str) -> &mut Self {
        self.enter(start, name).leave(end)
    }

    pub fn feed(&self, sink: &mut impl Sink) {
        self.batches.iter().for_each(|batch| sink.events(&self.catalog, batch).unwrap());
        sink.finish(&self.catalog).unwrap();
    }

    pub fn analyse(&self, selection: Selection, config: Config) -> Report {
        let mut analysis = Analysis::new(config);
        let mut selector = Selector::new(selection, &mut analysis);
        self.feed(&mut selector);
        let scope = selector.scope().clone();
        analysis.report(&self.catalog, &scope)
    }

    pub fn select(&self, selection: Selection) -> Report {
        self.analyse(selection, Config::default())
    }

    pub fn report(&self) -> Report {
        self.select(Selection::default())
    }
}

#[track_caller]
pub fn method<'a>(report: &'a Report, name: &str) -> &'a MethodStats {
    report.methods.iter().find(|method| method.name == name).unwrap_or_else(|| panic!("no {name}"))
}
