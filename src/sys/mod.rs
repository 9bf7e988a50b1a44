//! Everything that depends on the operating system. `linux` and `portable` offer the same items.

mod cell;
pub(crate) mod clock;
#[cfg(not(ringtrace_portable))]
mod linux;
mod mapped_vec;
pub(crate) mod output;
#[cfg(ringtrace_portable)]
mod portable;
pub(crate) mod ranges;
mod time;
mod waits;

pub(crate) use cell::MappingCell;
#[cfg(not(ringtrace_portable))]
pub use linux::*;
pub use mapped_vec::MappedVec;
#[cfg(ringtrace_portable)]
pub use portable::*;
