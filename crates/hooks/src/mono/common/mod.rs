//! What the event sources share: which events are on, the ids of names, and the runtime's start and end.

pub mod bodies;
pub mod events;
pub mod feature;
pub mod fields;
pub mod lines;
pub mod names;
pub mod places;
pub mod runtime;
pub mod shutdown;
