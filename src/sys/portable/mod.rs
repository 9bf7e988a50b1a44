//! The back end for macOS and Windows, where a Rust program records by itself. Only `os` differs between them.

mod absent;
mod file;
pub(crate) mod images;
pub(crate) mod lifetime;
mod memory;
mod os;
pub(crate) mod process;
pub(crate) mod tasks;
mod thread;

pub(crate) use absent::{blocking, loader, perf, pool, signals, socket, switches};
pub(crate) use file::{ChildCopy, leave_the_programs_descriptors, write_error};
pub use file::{GuardedFile, warn};
pub(crate) use memory::{ANY_PAGE, discard, map, unmap};
pub(crate) use thread::{
    KeepErrno, NAME_BYTES, Uncancellable, futex_wait, futex_wake, has_owner_died, is_current_thread,
    own_until_death, thread_id, thread_name,
};
