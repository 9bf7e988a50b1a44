//! What a recording or a trace amounts to.

use crate::Batch;

/// The totals of a session or a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub(crate) events: u64,
    pub(crate) dropped_events: u64,
}

impl Summary {
    /// How many events were recorded. A call is two: its enter and its leave.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// How many more found no room. With `on-full=block` that is 0, but for events from signal
    /// handlers that interrupted a hook.
    pub fn dropped_events(&self) -> u64 {
        self.dropped_events
    }

    pub(crate) fn count(&mut self, batch: &Batch) {
        let (events, dropped_events) = batch.tally();
        self.add(Self { events, dropped_events });
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.events += other.events;
        self.dropped_events = self.dropped_events.saturating_add(other.dropped_events);
    }
}
