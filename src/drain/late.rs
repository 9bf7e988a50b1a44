//! For a sink that joins a recording in which calls are already open.

use std::collections::HashMap;
use std::io;

use ringtrace_trace::model::Outline;
use ringtrace_trace::{Batch, Catalog, Event, ProcessId, Sink, ThreadId};

/// Keeps from its sink the leaves of calls that began before it joined.
pub(crate) struct Late<S> {
    sink: S,
    depths: HashMap<ThreadId, u64>,
}

impl<S> Late<S> {
    pub(crate) fn new(sink: S) -> Self {
        Self { sink, depths: HashMap::new() }
    }
}

impl<S: Sink> Sink for Late<S> {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let (depth, Outline { closed, opened, .. }) =
            (self.depths.entry(batch.thread).or_default(), batch.outline());
        if closed <= *depth {
            *depth = *depth - closed + opened;
            return self.sink.events(catalog, batch);
        }
        let mut paired = Batch::default();
        paired.reset(batch.thread);
        for (time, event) in batch {
            match event {
                Event::Enter(_) | Event::Resume(_) => *depth += 1,
                Event::Leave(_) if *depth == 0 => continue,
                Event::Leave(_) => *depth -= 1,
                _ => {}
            }
            paired.push(time, &event);
        }
        if paired.is_empty() { Ok(()) } else { self.sink.events(catalog, &paired) }
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.sink.watermark(catalog, process, time_ns)
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.sink.finish(catalog)
    }
}
