//! Patched code runs partly in stubs, which lie outside every image and have no unwind tables.

use std::sync::OnceLock;

/// Takes an address in a stub. Gives the place at which the stack and frame pointers are the same, and
/// whether the stub is at the tracer's work there. It must be safe in a signal handler.
pub type FindOrigin = fn(usize) -> Option<(usize, bool)>;

static FIND_ORIGIN: OnceLock<FindOrigin> = OnceLock::new();

/// Has every walk see through stubs.
pub fn map_stubs(find_origin: FindOrigin) {
    FIND_ORIGIN.get_or_init(|| find_origin);
}

/// The same for any address. One that is in no stub stands for itself.
pub(super) fn origin(address: usize) -> (usize, bool) {
    FIND_ORIGIN.get().and_then(|find| find(address)).unwrap_or((address, false))
}
