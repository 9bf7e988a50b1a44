//! The event sources. Each turns some of Mono's callbacks into events, for whichever mode asks.

pub mod allocations;
pub mod args;
pub mod background;
pub mod calls;
pub mod counters;
pub mod exceptions;
pub mod futures;
pub mod gc;
pub mod heap;
pub mod heapshot;
pub mod jit;
pub mod metadata;
mod native_frames;
pub mod samples;
pub mod sampling;
mod signal_local;
pub mod stacks;
pub mod threads;
