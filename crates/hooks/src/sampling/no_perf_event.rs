//! Perf events are opened only on x86-64.

use std::ffi::c_int;

use super::sandbox::Refusal;

pub(super) fn open(_signal: c_int, _period_ns: u64) -> Result<(usize, u32), Refusal> {
    Err(Refusal::Error(libc::ENOSYS))
}

pub(super) fn close(_page: usize) {}

pub(super) fn try_in_child() -> Result<(), Refusal> {
    Err(Refusal::Error(libc::ENOSYS))
}
