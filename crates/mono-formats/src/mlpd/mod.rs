//! MLPD, the format of Mono's log profiler.

mod decode;
mod layout;
mod read;
mod record;
mod write;

pub use read::{is_mlpd, read_more};
pub use write::{Writer, WriterOptions};
