//! An analysis for each process.

use std::collections::BTreeMap;
use std::io;

use ringtrace_analysis::{Analysis, Config, Report};
use ringtrace_trace::{Batch, Catalog, Event, ProcessId, Sink};

use crate::input::Trace;

pub(super) struct Apart {
    /// Its budget of paths is for all processes together.
    config: Config,
    analyses: BTreeMap<ProcessId, Analysis>,
    /// The part of a batch of no thread that goes to one process.
    part: Batch,
}

impl Apart {
    pub fn new(config: Config) -> Self {
        Self {
            config: Config { cores: Some(1), ..config },
            analyses: BTreeMap::new(),
            part: Batch::default(),
        }
    }

    fn analysis(&mut self, process: ProcessId) -> &mut Analysis {
        self.analyses.entry(process).or_insert_with(|| Analysis::new(self.config.clone()))
    }

    /// One for each selected process, also if it has no events.
    pub fn reports(mut self, trace: &Trace) -> impl Iterator<Item = Report> {
        let selected = trace.catalog.processes().filter(|(id, _)| trace.scope.has_process(*id));
        selected.map(move |(id, _)| self.analysis(id).report(&trace.catalog, &trace.scope.only_process(id)))
    }
}

impl Sink for Apart {
    fn events(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let process = catalog.thread(batch.thread()).process;
        if process != ProcessId::NONE {
            return self.analysis(process).events(catalog, batch);
        }
        let mut part = std::mem::take(&mut self.part);
        for (time, event) in batch {
            part.reset(batch.thread());
            part.push(time, &event);
            self.analysis(ringtrace_analysis::process_of(catalog, batch.thread(), &event))
                .events(catalog, &part)?;
        }
        self.part = part;
        Ok(())
    }

    fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) -> io::Result<()> {
        self.analysis(process).watermark(catalog, process, time_ns)
    }

    fn wants_earlier_events(&self) -> bool {
        true
    }

    fn earlier_events(&mut self, catalog: &Catalog, batch: &Batch, from_ns: u64) -> io::Result<()> {
        let process = ringtrace_analysis::process_of(catalog, batch.thread(), &Event::Free { address: 0 });
        self.analysis(process).earlier_events(catalog, batch, from_ns)
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.analyses.values_mut().try_for_each(|analysis| analysis.finish(catalog))
    }
}
