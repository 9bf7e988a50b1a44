//! A lock-free tracing runtime that records every call and allocation of a program for little more
//! than the cost of reading the clock, and never loses data silently.
//!
#![doc = include_str!("../docs/rust.md")]
// What serves `record` and the shared library has no use in a program that records by itself.
#![cfg_attr(ringtrace_portable, allow(dead_code, unused_imports))]

mod allocator;
mod arch;
mod current;
mod drain;
mod interner;
mod recorder;
mod rust;
mod session;
mod shared;
mod stand_in;
mod sync;
mod sys;
#[cfg_attr(ringtrace_portable, path = "unwind_portably.rs")]
mod unwind;

pub use allocator::{AllocationCount, TracingAllocator, assert_allocations, count_allocations};
pub use ringtrace_macros::trace;
pub use ringtrace_trace::options::OnFull;
pub use ringtrace_trace::{
    ArgumentRole, Batch, Catalog, Class, ClassId, Counter, CounterId, Ending, Error, ErrorKind, Event,
    Events, Exit, Image, ImageId, Method, MethodId, MethodKind, Note, Process, ProcessId, Reader, Sink,
    StackId, Summary, Thread, ThreadId, WaitKind,
};
#[cfg(feature = "tracing")]
pub use rust::TracingLayer;
pub use rust::{Parent, Span};
pub use session::{Session, SessionBuilder};

#[doc(hidden)]
pub mod unstable;
