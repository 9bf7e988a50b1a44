//! A lock-free tracing runtime.

mod error;
mod model;
mod options;

pub use error::{Error, ErrorKind};
pub use model::{
    ArgumentRole, Batch, Catalog, Class, ClassId, Counter, CounterId, Ending, Event, Events, Exit, Image,
    ImageId, Instance, InstanceId, Method, MethodId, MethodKind, Note, Process, ProcessId, Sink, Stack,
    StackId, Thread, ThreadId,
};
pub use options::OnFull;

#[doc(hidden)]
pub mod internal;
