//! The analysis on traces that are built event by event.

mod blocks;
mod objects;

use ringtrace_trace::{
    Batch, Catalog, Class, ClassId, Event, Method, Process, ProcessId, Sink, Stack, StackId, Thread, ThreadId,
};

use super::{Heap, HeapOptions, HeapSink, Usage};

struct Trace {
    catalog: Catalog,
    process: ProcessId,
    threads: [ThreadId; 3],
    sink: HeapSink,
    now_ns: u64,
}

fn made<T: Default>(fill: impl FnOnce(&mut T)) -> T {
    let mut value = T::default();
    fill(&mut value);
    value
}

impl Trace {
    fn new() -> Self {
        Self::with(HeapOptions::default(), 0)
    }

    fn with(options: HeapOptions, alloc_sample: u64) -> Self {
        let mut catalog = Catalog::default();
        let process = catalog.add_process(made(|it: &mut Process| it.alloc_sample_bytes = alloc_sample));
        let threads = [(); 3].map(|()| catalog.add_thread(made(|it: &mut Thread| it.process = process)));
        Self { catalog, process, threads, sink: HeapSink::new(options), now_ns: 0 }
    }

    /// `names` are outermost first.
    fn stack(&mut self, names: &[&str]) -> StackId {
        names.iter().fold(StackId::NONE, |parent, name| {
            let method = self.catalog.add_method(made(|it: &mut Method| it.name = (*name).into()));
            self.catalog.add_stack(made(|it: &mut Stack| (it.parent, it.method) = (parent, method)))
        })
    }

    fn class(&mut self, name: &str) -> ClassId {
        self.catalog.add_class(made(|it: &mut Class| it.name = name.into()))
    }

    fn send(&mut self, thread: usize, events: &[(u64, Event<'_>)]) {
        let mut batch = Batch::default();
        batch.reset(self.threads[thread]);
        events.iter().for_each(|(time_ns, event)| batch.push(*time_ns, event));
        self.sink.events(&self.catalog, &batch).unwrap();
    }

    /// Sends an event of the first thread, a nanosecond after the previous one.
    fn then(&mut self, event: Event<'_>) {
        self.now_ns += 1;
        self.send(0, &[(self.now_ns, event)]);
    }

    fn watermark(&mut self, time_ns: u64) {
        self.sink.watermark(&self.catalog, self.process, time_ns).unwrap();
    }

    fn heap(mut self) -> Heap {
        self.sink.finish(&self.catalog).unwrap();
        self.sink.into_heap()
    }
}

fn alloc(address: u64, size: u64, stack: StackId) -> Event<'static> {
    Event::Alloc { address, size, class: ClassId::NONE, stack }
}

fn free(address: u64) -> Event<'static> {
    Event::Free { address }
}

fn site(heap: &Heap, innermost: &str) -> Usage {
    let found =
        heap.sites.iter().find(|site| site.stack.frames().next().is_some_and(|it| it.name == innermost));
    found.map(|site| site.usage).unwrap_or_default()
}

fn text(heap: &Heap) -> String {
    let mut out = Vec::new();
    super::write_text(&mut crate::text::Page::new(&mut out, &crate::TextOptions::default()), heap).unwrap();
    String::from_utf8(out).unwrap()
}
