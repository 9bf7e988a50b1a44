//! The modes: ringtrace's own recording, and a stand-in for each of Mono's profilers. A mode reads its
//! options, opens its outputs and turns event sources on.

pub mod aot;
pub mod coverage;
pub mod default;
pub mod dormant;
pub mod iomap;
pub mod log;
pub mod native;
mod output;
mod port;
mod recording;
