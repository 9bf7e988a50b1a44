//! The producing side: what a traced thread does for each event.

mod guard;
mod hooks;
mod room;
mod sample;
mod site;
pub(crate) mod switches;
mod thread;

pub use guard::{Extras, Guard, MAX_EVENT_WORDS, StackSource, guard, spawn_untraced, untraced};
pub use hooks::{Frame, hook_enter, hook_leave};
pub use room::set_world_stopped;
pub(crate) use sample::forget_spare_rings;
pub use sample::{emit_sample, prepare_sampling};
pub(crate) use site::Sites;
pub use site::{Site, Span};
pub use thread::{abandon_hook, on_thread_exit};
pub(crate) use thread::{is_inside_tracer, leave_parents_ring, review_ring};
