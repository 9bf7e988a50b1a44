//! Everything that depends on the operating system or the processor.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("ringtrace runs on 64-bit Linux");

pub(crate) mod clock;
mod file;
pub(crate) mod images;
mod memory;
pub(crate) mod process;
pub(crate) mod ranges;
mod thread;

pub(crate) use file::ChildCopy;
pub use file::{GuardedFile, warn};
pub use memory::MappedVec;
pub(crate) use memory::{Mapping, address_space_allowance};
pub(crate) use thread::{
    KeepErrno, Uncancellable, futex_wait, futex_wake, is_thread_dead, thread_id, thread_name,
    with_signals_blocked,
};
