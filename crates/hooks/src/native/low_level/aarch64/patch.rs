//! Nothing is patched on Arm, and a trace that was to be says so.

use ringtrace::unstable::control::{ambient, note};

pub(in crate::native) fn start() {
    ambient::on_start(|| {
        if ambient::options().is_some_and(|options| !options.patch.is_empty()) {
            note(true, "Nothing was patched: `patch` needs x86-64.");
        }
    });
}

pub(in crate::native) fn before_constructors(_caller: usize) {}

/// # Safety
/// As on x86-64.
pub(in crate::native) unsafe fn abandon_slow_path() {}
