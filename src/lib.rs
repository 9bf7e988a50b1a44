//! A lock-free tracing runtime.

mod allocator;
mod error;
mod model;
mod options;
mod rust;
mod unwind;

pub use allocator::public::*;
pub use error::{Error, ErrorKind};
pub use model::{
    ArgumentRole, Batch, Catalog, Class, ClassId, Counter, CounterId, Ending, Event, Events, Exit, Image,
    ImageId, Instance, InstanceId, Method, MethodId, MethodKind, Note, Process, ProcessId, Sink, Stack,
    StackId, Thread, ThreadId,
};
pub use options::OnFull;
pub use rust::public::*;

#[doc(hidden)]
pub mod internal;
