//! Tells the tracer's time from the program's, in this process.

use std::sync::OnceLock;

use ringtrace::unstable::define::define_method;
use ringtrace::unstable::os::image_range;
pub(crate) use ringtrace::unstable::unwind::Frames;
use ringtrace::unstable::unwind::{Owners, Registers, walk};
use ringtrace_trace::{Method, MethodId};

static KNOWN: OnceLock<(Owners, MethodId)> = OnceLock::new();

/// Before the first sample.
pub(super) fn prepare() {
    let image = |function: *const ()| image_range(function.addr()).unwrap_or_default();
    KNOWN.get_or_init(|| {
        let owners =
            Owners { library: image(prepare as _), c_library: image(libc::gnu_get_libc_version as _) };
        (owners, define_method(Method::tracer()))
    });
}

/// The innermost frame of a sample of the tracer's own time.
pub(crate) fn tracer() -> MethodId {
    KNOWN.get().map_or(MethodId::NONE, |&(_, tracer)| tracer)
}

/// Walks the stack of a thread that was interrupted at `start`, and gives whether the time is the tracer's.
/// Safe in a signal handler.
pub(crate) fn walk_program(start: Registers, was_in_tracer: bool, frames: &mut impl Frames) -> bool {
    KNOWN.get().is_some_and(|(owners, _)| owners.divide(walk(start), was_in_tracer, frames))
}
