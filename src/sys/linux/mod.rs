//! The back end for 64-bit Linux, which is safe inside any program and works with `record`.

pub(crate) mod blocking;
mod file;
pub(crate) mod images;
pub(crate) mod lifetime;
pub(crate) mod loader;
mod memory;
pub(crate) mod perf;
pub(crate) mod pool;
pub(crate) mod process;
pub(crate) mod samples;
pub(crate) mod signals;
pub(crate) mod socket;
pub(crate) mod switches;
pub(crate) mod tasks;
mod thread;

pub(crate) use file::{ChildCopy, leave_the_programs_descriptors, write_error};
pub use file::{GuardedFile, warn};
pub(crate) use memory::{ANY_PAGE, discard, is_readable, map, unmap};
pub(crate) use thread::{
    KeepErrno, NAME_BYTES, Uncancellable, futex_wait, futex_wake, has_owner_died, is_current_thread,
    own_until_death, thread_id, thread_name, top_of_stack,
};
