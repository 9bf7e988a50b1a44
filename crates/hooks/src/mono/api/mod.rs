//! Bindings to Mono, and what can be learned of the way in which it runs. Nothing here records.

pub mod attached;
pub mod blocking;
pub mod framework;
mod functions;
mod handles;
pub mod imports;
pub mod precompiled;
pub mod profiler;

pub use functions::*;
pub(crate) use handles::*;
pub(crate) use imports::{file_holding, mono_api, symbol};
