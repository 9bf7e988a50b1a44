//! What every part of ringtrace agrees on: the event model, the `.rtrace` format, the recording options
//! and the error type. It is plain Rust with no system calls of its own, so a reader needs no runtime.
//!
//! Only the items that the `ringtrace` crate re-exports and documents are stable.

mod call_stack;
mod clones;
mod error;
pub mod format;
pub mod model;
pub mod options;
mod path_tree;
mod source_names;
mod summary;
mod workers;

pub use call_stack::{CallStack, CallStacks, EndedCall, Move, OpenCall, process_ends};
pub use clones::without_clone_suffix;
pub use error::{Error, ErrorKind};
pub use format::{Reader, TraceWriter, is_rtrace};
pub use model::{
    ArgumentRole, Awaited, Batch, Catalog, Class, ClassId, Counter, CounterId, Definition, EndedFuture,
    Ending, Event, Events, Exit, Field, GcPhase, Image, ImageId, Instance, InstanceId, ManagedEvent, Method,
    MethodId, MethodKind, Note, Patching, PatchingId, Process, ProcessId, Reading, Resolver, Sink, Skipped,
    Stack, StackId, Step, Symbol, Thread, ThreadId, WaitKind,
};
pub use path_tree::{PathNode, PathTree};
pub use source_names::with_source_name;
pub use summary::Summary;
pub use workers::{Ticket, Workers, cores};

/// The entry at `index` of a table that is indexed by id. Blank entries are added to reach it.
#[inline]
pub fn slot<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index >= table.len() {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}
