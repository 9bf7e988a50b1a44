//! What the macros and ringtrace's other crates build on. They pin this crate's exact version;
//! nothing here is stable, and neither is any other item that is hidden from the documentation.

pub use crate::allocator::internal::*;
pub use crate::model::{Definition, Field, ManagedEvent, Resolver, Symbol};
pub use crate::options::{
    Filter, Heapshot, OPTION_NAMES, Options, glob_matches, nearest, parse_duration, parse_size, quote_option,
    split_options, unknown_option,
};
pub use crate::rust::internal::*;
