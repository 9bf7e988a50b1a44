//! Traces made by hand, so that every count and duration is known exactly.

use std::fs::File;

use ringtrace_trace::{
    Batch, Catalog, ClassId, Counter, Ending, Event, Exit, Image, ManagedEvent, Method, MethodId, Process,
    ProcessId, Sink, Stack, StackId, Thread, ThreadId, TraceWriter,
};

use crate::support::Scratch;

/// Markup, JSON and folded stacks would each go wrong on this name, if it were not kept as text.
pub const ODD_NAME: &str = "</script><script>window.ran=1</script><!--\"\\ a;b\nc 12";
pub const US: u64 = 1_000;
pub const END_NS: u64 = 20_000 * US;
const START_NS: u64 = 5_000_000_000;

pub struct Builder {
    pub catalog: Catalog,
    pub process: ProcessId,
    writer: TraceWriter,
}

impl Builder {
    /// Starts `shop.rtrace`.
    pub fn new(scratch: &Scratch, adjust: impl FnOnce(&mut Process)) -> Self {
        let mut catalog = Catalog::default();
        catalog.add_image(Image::with(|image| image.name = "shop".into()));
        let process = catalog.add_process(Process::with(|process| {
            (process.pid, process.command) = (4242, vec!["/opt/shop".into(), "--serve".into()]);
            (process.start_ns, process.end_ns, process.ending) =
                (START_NS, START_NS + END_NS, Ending::Exited(0));
            (process.has_calls, process.is_timed, process.has_allocations) = (true, true, true);
            adjust(process);
        }));
        Self {
            catalog,
            process,
            writer: TraceWriter::new(File::create(scratch.path("shop.rtrace")).unwrap()),
        }
    }

    pub fn method(&mut self, name: &str) -> MethodId {
        let image = self.catalog.images().next().unwrap().0;
        self.catalog.add_method(Method::with(|method| (method.name, method.image) = (name.into(), image)))
    }

    pub fn thread(&mut self, os_id: u64, name: &str) -> ThreadId {
        let process = self.process;
        self.catalog
            .add_thread(Thread::with(|it| (it.process, it.os_id, it.name) = (process, os_id, name.into())))
    }

    pub fn stack(&mut self, outermost_first: &[MethodId]) -> StackId {
        outermost_first.iter().fold(StackId::NONE, |parent, &method| {
            self.catalog.add_stack(Stack::with(|stack| (stack.parent, stack.method) = (parent, method)))
        })
    }

    /// Times count from the start of the trace.
    pub fn write<'a>(&mut self, thread: ThreadId, events: impl IntoIterator<Item = (u64, Event<'a>)>) {
        let mut batch = Batch::default();
        batch.reset(thread);
        for (time, event) in events {
            batch.push(START_NS + time, &event);
            if batch.len() == 10_000 {
                self.writer.events(&self.catalog, &batch).unwrap();
                batch.reset(thread);
            }
        }
        self.writer.events(&self.catalog, &batch).unwrap();
    }

    pub fn finish(mut self) {
        self.writer.finish(&self.catalog).unwrap();
    }
}

/// A folder with `shop.rtrace`, in which two threads take turns.
///
/// On `main`, `serve` takes all 20 ms and calls `handle` 100 times, with the values 0 to 99. Each takes
/// 50 us: 10 in `parse`, which allocates 100 bytes, and 20 in `lookup`. Request 73, at 7.3 ms, takes 3 ms
/// more in `lookup`. The blocks of even requests are freed. At 15 ms the world stops for 1 ms.
///
/// On `worker`, the method with the odd name runs 100 times for 1001 ns. `fetch` runs for 5 us, is
/// suspended and resumes for 7 us. `wait` starts at 18 ms and never ends.
pub fn shop() -> Scratch {
    shop_that_dropped(0)
}

pub fn shop_that_dropped(count: u64) -> Scratch {
    use Event::{Enter, Leave};
    let scratch = Scratch::new();
    let mut trace = Builder::new(&scratch, |_| {});
    let [serve, handle, parse, lookup, odd, fetch, wait, ready] =
        ["serve", "handle", "parse", "lookup", ODD_NAME, "fetch", "wait", "ready"]
            .map(|name| trace.method(name));
    let (main, worker) = (trace.thread(4242, "main"), trace.thread(4243, "worker"));
    let stack = trace.stack(&[serve, handle, parse]);
    let counter = trace.catalog.add_counter(Counter::with(|counter| counter.name = "queue".into()));
    let back = Leave(Exit::Return);

    trace.write(main, [(0, Enter(serve)), (0, Event::Mark { name: ready })]);
    for request in 0..100 {
        let start = request * 100 * US + if request > 73 { 3000 * US } else { 0 };
        let delay = if request == 73 { 3000 * US } else { 0 };
        let address = 0x1000 * (request + 1);
        let events = [
            (start, Enter(handle)),
            (start, Event::Value { value: request as i64 }),
            (start + 5 * US, Enter(parse)),
            (start + 6 * US, Event::Alloc { address, size: 100, class: ClassId::NONE, stack }),
            (start + 15 * US, back),
            (start + 15 * US, Enter(lookup)),
            (start + 35 * US + delay, back),
            (start + 50 * US + delay, back),
            (start + 51 * US + delay, Event::Counter { counter, value: request as i64 - 1 }),
        ];
        let free = (request % 2 == 0).then_some((start + 60 * US, Event::Free { address }));
        trace.write(main, events.into_iter().chain(free));
        trace.write(worker, [(start, Enter(odd)), (start + 1001, back)]);
    }
    let phase = |phase| Event::Managed(ManagedEvent::GcPhase { phase, generation: 0 });
    trace.write(main, [(15_000 * US, phase(6)), (15_001 * US, phase(7)), (15_999 * US, phase(8))]);
    trace.write(main, [(16_000 * US, phase(9)), (END_NS, back)]);
    trace.write(worker, [(17_000 * US, Enter(fetch)), (17_005 * US, Leave(Exit::Suspend))]);
    trace.write(worker, [(17_100 * US, Event::Resume(fetch)), (17_107 * US, back)]);
    if count > 0 {
        trace.write(worker, [(17_500 * US, Event::Dropped { count })]);
    }
    trace.write(worker, [(18_000 * US, Enter(wait))]);
    trace.finish();
    scratch
}

/// A folder with a `shop.rtrace` in which `down` calls itself, and each level takes 2 ns of its own.
pub fn recursion(depth: u64) -> Scratch {
    let scratch = Scratch::new();
    let mut trace = Builder::new(&scratch, |_| {});
    let (down, main) = (trace.method("down"), trace.thread(4242, "main"));
    trace.write(main, (0..depth).map(|time| (time, Event::Enter(down))));
    trace.write(main, (depth + 1..=2 * depth).map(|time| (time, Event::Leave(Exit::Return))));
    trace.finish();
    scratch
}

/// A folder with a `shop.rtrace` in which each of `width` methods calls each of them once, for 10 ns
/// and more.
pub fn many_paths(width: usize) -> Scratch {
    let scratch = Scratch::new();
    let mut trace = Builder::new(&scratch, |process| process.end_ns = 0);
    let methods: Vec<_> = (0..width).map(|index| trace.method(&format!("method{index}"))).collect();
    let main = trace.thread(4242, "main");
    let mut time = 0;
    for &outer in &methods {
        let mut events = vec![(time, Event::Enter(outer))];
        for (index, &inner) in methods.iter().enumerate() {
            events.push((time, Event::Enter(inner)));
            time += 10 + index as u64;
            events.push((time, Event::Leave(Exit::Return)));
        }
        trace.write(main, events.into_iter().chain([(time, Event::Leave(Exit::Return))]));
    }
    trace.finish();
    scratch
}
