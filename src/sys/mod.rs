//! Everything that depends on the operating system.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("ringtrace runs on 64-bit Linux");

pub(crate) mod clock;
mod file;
pub(crate) mod images;
pub(crate) mod lifetime;
pub(crate) mod loader;
mod memory;
pub(crate) mod output;
pub(crate) mod process;
pub(crate) mod ranges;
pub(crate) mod signals;
pub(crate) mod socket;
mod thread;

pub(crate) use file::ChildCopy;
pub use file::{GuardedFile, warn};
pub use memory::MappedVec;
pub(crate) use memory::{Mapping, address_space_allowance, is_readable};
pub(crate) use thread::{
    KeepErrno, Uncancellable, futex_wait, futex_wake, is_current_thread, is_thread_dead, thread_id,
    thread_name, top_of_stack,
};
