//! A lock-free tracing runtime that records every call and allocation of a program for little more
//! than the cost of reading the clock, and never loses data silently.
//!
#![doc = include_str!("../docs/rust.md")]

mod allocator;
mod collector;
mod drain;
mod error;
mod format;
mod interner;
mod model;
mod options;
mod recorder;
mod rust;
mod session;
mod shared;
mod summary;
mod sync;
mod sys;
mod unwind;

pub use allocator::public::*;
pub use error::{Error, ErrorKind};
pub use format::Reader;
pub use model::{
    ArgumentRole, Batch, Catalog, Class, ClassId, Counter, CounterId, Ending, Event, Events, Exit, Image,
    ImageId, Method, MethodId, MethodKind, Note, Process, ProcessId, Sink, StackId, Thread, ThreadId,
};
#[doc(hidden)]
pub use model::{Instance, InstanceId, Stack};
pub use options::OnFull;
pub use recorder::Span;
pub use rust::public::*;
pub use session::{Session, SessionBuilder};
pub use summary::Summary;

#[doc(hidden)]
pub mod internal;
