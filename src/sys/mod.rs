//! Everything that depends on the operating system.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("ringtrace runs on 64-bit Linux");

pub(crate) mod blocking;
pub(crate) mod clock;
mod file;
pub(crate) mod images;
pub(crate) mod lifetime;
pub(crate) mod loader;
mod mapped_vec;
mod memory;
pub(crate) mod output;
pub(crate) mod perf;
pub(crate) mod pool;
pub(crate) mod process;
pub(crate) mod ranges;
pub(crate) mod samples;
pub(crate) mod signals;
pub(crate) mod socket;
pub(crate) mod switches;
pub(crate) mod tasks;
mod thread;

pub(crate) use file::{ChildCopy, leave_the_programs_descriptors, write_error};
pub use file::{GuardedFile, warn};
pub use mapped_vec::MappedVec;
pub(crate) use memory::{ANY_PAGE, Bytes, Mapping, MappingCell, discard, is_readable};
pub(crate) use thread::{
    KeepErrno, Uncancellable, futex_wait, futex_wake, has_owner_died, is_current_thread, own_until_death,
    thread_id, thread_name, top_of_stack,
};
