//! Who allocates, what peaks, what stays, and what holds it.
//!
//! [`HeapSink`] puts each process's heap events in time order (`order`), follows its blocks
//! (`blocks`, `collector`, `mappings`) and sums them (`ledger`). Memory follows distinct stacks and live
//! blocks, not the number of events.

mod blocks;
mod collector;
mod data;
mod history;
mod ledger;
mod lines;
mod mappings;
mod order;
mod process;
mod sink;
mod snapshot;
mod stacks;
mod summary;
mod suspects;
#[cfg(test)]
mod tests;
mod text;
mod timeline;

pub use data::{Group, Heap, Line, Origin, Point, ProcessHeap, Site, SizeClass, Suspect, ThreadUsage, Usage};
pub use ledger::sample_weight;
pub use sink::{HeapOptions, HeapSink};
pub use snapshot::{Growth, Holder, Referrer, RootPath, Snapshot, Step, TypeGrowth, TypeShare};
pub use stacks::{Frame, SiteStack};
pub(crate) use text::write_text;
