//! What a recording or a trace amounts to.

use crate::Batch;

/// The totals of a session or a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    #[doc(hidden)]
    pub events: u64,
    #[doc(hidden)]
    pub dropped_events: u64,
    #[doc(hidden)]
    pub has_problems: bool,
}

impl Summary {
    /// How many events were recorded. A call is two: its enter and its leave.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// How many events were dropped. With `on-full=block` that is 0, but for events from signal
    /// handlers that interrupted a hook.
    pub fn dropped_events(&self) -> u64 {
        self.dropped_events
    }

    /// Whether nothing is lost or missing: no event was dropped, and the trace is neither cut short
    /// nor damaged. The catalog's [notes](crate::Catalog::notes) say what is.
    pub fn is_complete(&self) -> bool {
        self.dropped_events == 0 && !self.has_problems
    }

    #[doc(hidden)]
    pub fn count(&mut self, batch: &Batch) {
        let (events, dropped_events) = batch.tally();
        self.add(Self { events, dropped_events, has_problems: false });
    }

    #[doc(hidden)]
    pub fn add(&mut self, other: Self) {
        self.events += other.events;
        self.dropped_events = self.dropped_events.saturating_add(other.dropped_events);
        self.has_problems |= other.has_problems;
    }
}
