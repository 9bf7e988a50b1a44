//! Nothing is patched on Arm, where the option is refused.

pub(in crate::native) fn start() {}

pub(in crate::native) fn before_constructors(_caller: usize) {}

/// # Safety
/// As on x86-64.
pub(in crate::native) unsafe fn abandon_slow_path() {}
