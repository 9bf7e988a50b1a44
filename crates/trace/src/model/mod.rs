//! The one event model that hooks, files, sinks and analyses share.

mod batch;
mod catalog;
mod definitions;
mod event;
mod fields;
mod future;
mod ids;
mod linker;
mod managed;
mod sink;
pub mod wire;

pub use batch::{Batch, Events, Step};
pub use batch::{Outline, code};
pub use catalog::Catalog;
pub use definitions::{
    Class, Counter, Definition, Ending, Field, Image, Instance, Method, MethodKind, Note, Patching, Process,
    Reading, Skipped, Stack, Thread,
};
pub use event::{ArgumentRole, Event, Exit, WaitKind};
pub use fields::WordSink;
pub use future::{Awaited, EndedFuture};
pub use ids::Table;
pub use ids::{ClassId, CounterId, ImageId, InstanceId, MethodId, PatchingId, ProcessId, StackId, ThreadId};
pub use linker::{Linker, add_resolved};
pub use linker::{Resolver, Symbol};
pub use managed::{GcPhase, ManagedEvent};
pub use sink::Sink;
