//! Everything that depends on the operating system. `linux` and `portable` offer the same items.

pub(crate) mod clock;
#[cfg(not(ringtrace_portable))]
mod linux;
mod mapped_vec;
mod mapping;
pub(crate) mod output;
#[cfg(ringtrace_portable)]
mod portable;
pub(crate) mod ranges;
mod time;
mod waits;

#[cfg(not(ringtrace_portable))]
pub use linux::*;
pub use mapped_vec::MappedVec;
pub(crate) use mapping::{Bytes, Mapping, MappingCell};
#[cfg(ringtrace_portable)]
pub use portable::*;

/// Starts to fetch a cache line that will be read once, where the processor has a hint for that.
#[inline(always)]
pub(crate) fn prefetch_once<T>(place: &T) {
    crate::arch::prefetch_once(place);
}
