//! The `.rtrace` format, which `docs/format.md` specifies.

mod chunks;
#[cfg_attr(target_family = "wasm", path = "no_compressor.rs")]
mod compressor;
mod events;
mod excerpt;
mod merge;
mod planes;
mod reader;
mod scanner;
mod siblings;
mod unpack;
mod window;
mod writer;

pub use chunks::is_rtrace;
pub use chunks::{Kind, TraceFile, writer_of};
pub use events::{Encoder, follow_stack};
pub use excerpt::{Chunk, Contents, Excerpt, Wanted};
pub use reader::Reader;
pub use writer::TraceWriter;
pub use writer::{Stream, watermark_payload};

/// The most events in a batch that the drain makes.
pub const BATCH_EVENTS: usize = 1 << 16;
/// Once a batch's records have this many words, the drain ends it.
pub const BATCH_WORDS: usize = 1 << 18;

/// What a reader accepts. Each is well above what a writer makes.
mod limits {
    /// Bytes in a chunk, and in one of its planes once unpacked.
    pub(super) const PAYLOAD: usize = 32 << 20;
    /// Events in a chunk.
    pub(super) const EVENTS: u64 = 1 << 20;
    /// Words of records in a chunk.
    pub(super) const WORDS: usize = 1 << 21;
    /// Calls open at once, on all threads together.
    pub(super) const OPEN_CALLS: u64 = 1 << 22;
    /// Open calls that a chunk names.
    pub(super) const NAMED_CALLS: usize = 4096;
    /// Memory for definitions: this much, and `NAMES_PER_BYTE` for each byte of input.
    pub(super) const NAMES: u64 = 32 << 20;
    pub(super) const NAMES_PER_BYTE: u64 = 128;

    /// About how much memory a definition takes, from its size in the file.
    pub(super) fn cost(table: crate::model::Table, size: usize) -> u64 {
        if table == crate::model::Table::Stack { 32 } else { 256 + 8 * size as u64 }
    }
}
