//! Who allocates, what peaks, what stays, and what holds it.
//!
//! [`HeapSink`] puts each process's heap events in time order (`order`), follows its blocks
//! (`blocks`, `collector`) and sums them (`ledger`). Memory follows distinct stacks and live
//! blocks, not the number of events.

mod blocks;
mod collector;
mod data;
mod ledger;
mod order;
mod process;
mod sink;
mod snapshot;
mod stacks;
mod summary;
#[cfg(test)]
mod tests;
mod text;
mod timeline;

pub use data::{Group, Heap, Point, ProcessHeap, Site, SizeClass, ThreadUsage, Usage};
pub use ledger::sample_weight;
pub use sink::{HeapOptions, HeapSink};
pub use snapshot::{Growth, Holder, Referrer, RootPath, Snapshot, Step, TypeGrowth, TypeShare};
pub use stacks::{Frame, SiteStack};
pub(crate) use text::write_text;
