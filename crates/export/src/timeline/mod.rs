//! What the page's timeline draws.
//!
//! A `Slicer` cuts events into slices, and a keeper chooses among them: [`Longest`] for the one-file export,
//! [`Indexer`] for the index of `view`, and those in `picture` and `search` for one question to that index.

mod index;
mod indexer;
mod kept;
mod lanes;
mod longest;
mod picture;
mod search;
mod slice;
mod slicer;

pub use index::{Index, ReadExcerpt};
pub use indexer::Indexer;
pub use lanes::{Heading, Lanes};
pub use longest::Longest;
pub use picture::Viewport;
pub use search::CallSearch;
pub use slice::Track;

/// Calls below this many others are on no timeline.
const MAX_ROWS: usize = 1000;
