//! Where a drain's batches end up.

use std::io;

use ringtrace_trace::{Batch, Catalog, ProcessId, Sink, Summary, TraceWriter};

use super::fan_out::FanOut;
use super::flight::Lane;
use super::late::Late;

pub(super) struct Outputs {
    pub(super) sinks: FanOut,
    pub(super) lane: Option<Lane>,
    /// Under `record`: the copy of the trace that goes back to the program, for sinks of its own.
    pub(super) follower: Option<Late<TraceWriter>>,
    pub(super) summary: Summary,
    /// The latest time of any event.
    pub(super) latest_ns: u64,
}

impl Outputs {
    pub(super) fn events(&mut self, catalog: &Catalog, batch: &Batch) {
        if !batch.is_empty() {
            self.summary.count(batch);
            self.latest_ns = self.latest_ns.max(batch.time_range().map_or(0, |(_, last)| last));
            self.sinks.each(|sink| sink.events(catalog, batch));
            self.lane.iter_mut().for_each(|lane| lane.keep_events(batch));
            self.tell_follower(|follower| follower.events(catalog, batch));
        }
    }

    pub(super) fn watermark(&mut self, catalog: &Catalog, process: ProcessId, time_ns: u64) {
        self.sinks.pass_watermark(catalog, process, time_ns);
        self.lane.iter().for_each(|lane| lane.keep_watermark(process, time_ns));
        self.tell_follower(|follower| follower.watermark(catalog, process, time_ns));
    }

    /// Tells the flight recorder, if a slow call `was_seen`, which it then no longer is.
    pub(super) fn note_slow_call(&self, was_seen: &mut bool) {
        self.lane.iter().filter(|_| std::mem::take(was_seen)).for_each(Lane::note_slow_call);
    }

    /// A failure only means that the program has gone.
    fn tell_follower(&mut self, tell: impl FnOnce(&mut Late<TraceWriter>) -> io::Result<()>) {
        self.follower.take_if(|follower| tell(follower).is_err());
    }

    pub(super) fn end_follower(&mut self, catalog: &Catalog) {
        self.follower.take().map(|mut follower| follower.finish(catalog));
    }

    /// Whether nothing but a flight recorder has seen the catalog, which can then lose entries.
    pub(super) fn is_only_flight(&mut self) -> bool {
        self.follower.is_none() && self.sinks.is_empty()
    }
}
