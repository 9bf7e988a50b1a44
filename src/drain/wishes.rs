//! The flight snapshots that a process has asked for. One holds every process of the tree, so it is written
//! by whoever runs the drains, between their steps.

use std::path::PathBuf;

use super::flight::{Flight, Part};
use crate::shared::arena::Arena;
use crate::shared::text;

/// Why there is no snapshot without a flight recorder.
pub const NO_FLIGHT: &str = "a snapshot needs the option `flight=SIZE`";

/// The numbers of the requests that a step found.
#[must_use]
pub struct Wishes {
    signalled: Option<u32>,
    named: Option<u32>,
}

impl Wishes {
    /// Read them before the rings.
    pub fn pending(arena: &Arena) -> Self {
        Self { signalled: arena.header().snapshot.pending(), named: arena.header().named_snapshot.pending() }
    }

    pub(super) fn are_any(&self) -> bool {
        self.signalled.or(self.named).is_some()
    }

    /// Writes the snapshots, and one for a slow call if that waits. `parts` asks each drain for its own.
    pub fn fulfil(self, arena: &Arena, flight: Option<&Flight>, mut parts: impl FnMut() -> Vec<Part>) {
        let header = arena.header();
        if let Some(flight) = flight.filter(|flight| self.signalled.is_some() || flight.has_slow_call()) {
            flight.announced_snapshot(parts(), self.signalled.is_some());
        }
        self.signalled.inspect(|&number| header.snapshot.answer(number));
        if let Some(number) = self.named {
            let path =
                Some(text::load_string(&header.message)).filter(|path| !path.is_empty()).map(PathBuf::from);
            let reply = match flight.map(|flight| flight.snapshot(parts(), path)) {
                Some(Ok(path)) => format!("+{}", path.display()),
                Some(Err(error)) => format!("-{error}"),
                None => format!("-{NO_FLIGHT}"),
            };
            text::store(&header.message, reply.as_bytes());
            header.named_snapshot.answer(number);
        }
    }
}
